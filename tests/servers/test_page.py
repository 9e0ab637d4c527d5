"""The status page, in a real Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import insert

from monitor.daemon.outbox import Outbox
from storage import history, labels, retention, tables
from storage.records import AlertState, LabelResult
from tests.helpers import program, window_result, write_digits
from tests.web import by_class
from tests.web.by_class import DEFECT, GOOD

TOKEN = "0123456789abcdef"
HOSTILE = "<img src=x onerror=alert(1)>"
REBOUND = "--host-resolver-rules=MAP site.test 127.0.0.1"
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=[REBOUND])
        page = browser.new_page(http_credentials={"username": "", "password": TOKEN})
        page.faults, page.hosts = [], set()
        page.on("pageerror", lambda error: page.faults.append(error))
        page.on(
            "request",
            lambda request: page.hosts.update(re.findall("//([^/]+)", request.url[:40])[:1]),
        )
        yield page
        assert page.faults == []
        browser.close()


def test_from_the_list_to_the_images_behind_an_alert(page, watch, incoming):
    daemon = watch("--window", 200, "--stream", HOSTILE, environment={"MONITOR_TOKEN": TOKEN})
    for path in ("/", "/app.js", "/api/v1/histories", "/api/v1/windows/1"):
        assert daemon.get(path).status_code == 401
    write_digits(incoming, 200)
    daemon.wait_for_scored(200)
    write_digits(incoming / HOSTILE, 200, severity=1)
    daemon.wait_for_scored(400)

    page.goto(f"http://{daemon.address}/")
    expect(page.locator("h2")).to_have_text(f"default / {HOSTILE}")
    expect(page.locator(".figure")).to_have_text(f"{daemon.metric('estimated_accuracy_ratio'):.1%}")
    expect(page).to_have_title("(1 firing) monitor")
    page.locator("h2 a").click()
    page.get_by_role("link", name="accuracy_drop").click()
    expect(page.locator("figure")).to_have_count(12)
    expect(page.locator("figcaption").first).to_contain_text(HOSTILE)
    assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True] * 12
    expect(page.get_by_text("Against the last healthy window")).to_be_visible()
    expect(page.locator("figcaption").first).to_contain_text(re.compile(r"Predicted \d, likely "))
    expect(page.locator(".matrix a.wrong").first).to_be_visible()
    counts = page.locator(".matrix a.wrong").all_inner_texts()
    page.locator(".matrix a.wrong").nth(counts.index(max(counts, key=float))).click()
    expect(page.locator("#opened figure img").first).to_be_visible()
    assert page.hosts == {daemon.address}

    daemon.stop()
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("the daemon does not answer")


def test_one_bad_window_in_100_000_shows_and_opens(page, watch, database):
    start, bad = time.time() - 60 * 100_000, 61_234
    with database.writing() as connection:
        stream = history.ensure_stream(connection, "default", "default", "abc")
        usual = vars(window_result()) | {"stream_id": stream.id}
        rows = [usual | {"last_image_at": start + 60 * at} for at in range(100_000)]
        rows[bad]["estimated_accuracy"] = 0.31
        connection.execute(insert(tables.windows), rows)
    daemon = watch()
    page.goto(f"http://{daemon.address}/")
    dip = page.locator(".backfill .dips")
    expect(dip).to_have_attribute("d", re.compile(r"^M[^M]+$"))
    assert page.evaluate("document.querySelector('main').innerHTML.length") < 200_000
    box = dip.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 20
    page.mouse.move(x - 40, y)
    page.mouse.down()
    page.mouse.move(x + 10, y)
    page.mouse.up()
    expect(page.locator("[aria-pressed=true]")).to_have_count(0)
    box = dip.bounding_box()
    assert box["x"] > x + 100
    page.mouse.click(box["x"] + box["width"] / 2, y)
    expect(page.locator(".figure")).to_have_text("31.0%")
    assert page.url.endswith(f"#/windows/{bad + 1}")

    for path, status in (("windows/0", 404), (f"histories/{10**30}/series", 404)):
        assert daemon.get(f"/api/v1/{path}").status_code == status
    for query in ("series?points=0", "series?since=nan", "windows?order=x", "alerts?limit=1e9"):
        assert daemon.get(f"/api/v1/histories/1/{query}").status_code == 400


def test_a_warning_has_its_own_colour_and_a_frozen_window_no_figure(page, watch, database):
    now = time.time()
    stuck = {"estimate": 0.987, "lower": 0, "upper": 1, "distinct_images": 1}
    with database.writing() as connection:
        for name, rule in (("a", "unverified"), ("b", "frozen_feed")):
            stream = history.ensure_stream(connection, "m", name)
            for age, changes in ((240, {}), (180, stuck), (120, {}), (60, stuck)):
                window = window_result(last_image_at=now - age, **changes)
                history.add_window(connection, stream, window, [])
            states = {rule: AlertState(True, now - 100)}
            Outbox(["log"], "").store(connection, stream, states, catching_up=False)
    page.goto(f"http://{watch().address}/")
    expect(page.locator("h2")).to_have_text(["m / b", "m / a", "default / default"])
    expect(page.locator(".firing .badge.bad")).to_have_text("frozen_feed")
    expect(page.locator(".warned .badge.warning")).to_have_text("unverified")
    fills = page.locator("rect.alert").evaluate_all("all => all.map(r => getComputedStyle(r).fill)")
    assert len(set(fills)) == 2
    expect(page.locator(".figure")).to_have_text(["Unknown", "Unknown"])
    # The line breaks at each frozen window, which is a cross that opens it.
    expect(page.locator(".firing .estimate")).to_have_attribute("d", re.compile(r"^(M[^ML]+){2}$"))
    box = page.locator(".firing .unknown").bounding_box()
    page.mouse.click(box["x"] + 3, box["y"] + 3)
    expect(page.locator("h1")).to_have_text("m / b")
    expect(page.locator(".figure")).to_have_text("Unknown")
    assert "98.7" not in page.locator("main").inner_text()


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title))


def test_from_a_dropped_class_to_its_images_by_keyboard(page, watch, database):
    with database.writing() as connection:
        old = by_class.add_inspection(connection, "old")
        retention.prune(connection, old, tables.images, time.time())
        stream = by_class.add_inspection(connection, estimate=0.85, reference_at_mix=0.86)
        measured, combined, of_all = map(by_class.label_figures, (0.4, 0.44, 0.2))
        sample = LabelResult(
            *(30, 0.8, 0, 18, 0.8, 0.85, 0.82, 0.7, 0.9, time.time() - 60, time.time()),
            measured_figures=measured,
            combined_figures=combined,
            labelled_figures=of_all,
        )
        labels.save_result(connection, stream.id, sample)
        many = by_class.add_many_classes(connection)
    address = f"http://{watch().address}/"
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(address)
    expect(card(page, "line / a").locator(".weakest")).to_contain_text(
        f"{DEFECT}, with a recall of 45.0% (30.0% to 60.0%) over 3 h (6 windows"
    )
    expect(page.locator(".mix")).to_contain_text("explains the lower accuracy")
    expect(card(page, "line / a")).to_contain_text("Combined balanced accuracy 72.0%")

    page.get_by_role("link", name="line / a").click()
    estimated = card(page, "in the latest window")
    expect(estimated).to_contain_text("balanced accuracy 67.5%, macro F1 70.0%")
    expect(estimated.locator("bdi")).to_have_text([DEFECT, GOOD, "7"])
    expect(estimated.locator("div.dropped")).to_contain_text("45.0% 30.0% to 60.0%reference 90.0%")
    expect(estimated.locator("tr").nth(1)).to_contain_text(re.compile("over 3 h.*2.0%.*usually 5"))
    for title, text in (("random sample of 18", "40.0%.*44.0%"), ("all 30 labels", "20.0%")):
        expect(card(page, title).locator("tr").nth(1)).to_contain_text(re.compile(text))
    expect(page.locator(".matrix th[scope=col]")).to_have_text([GOOD, "7", DEFECT])

    page.locator(".matrix a[tabindex='0']").focus()
    for key in ("ArrowUp", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    opened = page.locator("#opened")
    expect(opened.locator("h3")).to_have_text(f"True {DEFECT}, predicted {GOOD}")
    expect(opened.locator("h3")).to_be_in_viewport()
    expect(page.locator(".matrix a:focus")).to_have_text("11")
    expect(opened.locator("figure").first).to_contain_text(f"Predicted {GOOD}, likely {DEFECT} (7")
    expect(opened.locator("figure").last).to_contain_text(re.compile("possibly.*15%.*pass-6"))
    expect(opened.locator("img")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(opened).to_contain_text("25 to 30 of 30")

    page.goto(page.url.replace("/windows/2", "/windows/1").partition("&offset")[0])
    expect(opened).to_contain_text("has been pruned")
    expect(opened.locator("figure")).to_have_count(2)

    page.goto(f"{address}#/histories/{many.id}")
    names = page.locator(".classes bdi")
    expect(names).to_have_text(["900", *map(str, range(19))])
    assert page.evaluate("document.querySelector('main').innerHTML.length") < 30_000
    page.get_by_label("Find a class").press("7")
    expect(names.first).to_have_text("7")
    page.keyboard.type("78")
    expect(names).to_have_text(["778"])
    card(page, "The largest confusions").get_by_role("link").first.click()
    expect(opened.locator("h3")).to_have_text("True 900, predicted 5")


def test_figures_that_would_mislead_are_left_out_or_marked(page, watch, database):
    with database.writing() as connection:
        blind = {"top1_tracks_accuracy": False, "contrastive_accuracy": 0.031}
        stream = by_class.add_inspection(connection, **blind)
        by_class.add_inspection(connection, late=True, **blind)
        by_class.add_inspection(connection, "frozen", distinct_images=1)
        classes = {DEFECT: {"images": 500, "estimated_accuracy": 0.777}}
        older = by_class.add_window(connection, "older", classes)
    address, main = f"http://{watch().address}/#", page.locator("main")
    page.goto(f"{address}/histories/{older.id}")
    expect(page.locator(".classes td")).to_have_text([DEFECT, "77.7%", "100.0% 500 images"])
    assert main.text_content().count("top-1") == 3

    page.goto(f"{address}/histories/{stream.id}")
    expect(page.locator("td .badge")).to_have_text(["late"])
    page.locator(".chart svg").hover()
    expect(page.locator(".tip")).to_contain_text("95.0%")
    assert not re.search(r"top-1|3\.1%", main.text_content())
    expect(page.locator("path.top1")).to_have_attribute("d", "")
    page.locator("td:has(.badge) a").click()
    expect(main).to_contain_text("top-1 is left out")
    expect(page.locator(".badge")).to_have_text("late")
    assert "3.1%" not in main.text_content()

    page.goto(f"{address}/windows/3")
    expect(main).to_contain_text("frozen, so recall and precision are unknown")
    expect(page.locator(".classes th")).to_have_text(["Class", "Predicted share"])
    expect(page.locator(".matrix")).to_have_count(0)


def test_another_site_can_neither_post_nor_read(page, start_daemon, bundle, db, database, receiver):
    daemon = start_daemon("--bundle", bundle, "--http", "--db", db)
    ours = f"http://{daemon.address}"
    page.goto(receiver.url)
    outcomes = page.evaluate(
        """async (ours) => {
            const images = `${ours}/api/v1/streams/default/images`;
            const text = (...request) =>
                fetch(...request).then((reply) => reply.text(), () => "");
            const script = (src) => new Promise((done) => document.body.append(Object.assign(
                document.createElement("script"),
                { src, onload: () => done("loaded"), onerror: () => done("") },
            )));
            return [
                await text(images, { method: "POST", body: "x", mode: "no-cors" }),
                await text(`${ours}/api/v1/histories`),
                await text(`${ours}/metrics`),
                await script(`${ours}/healthz`),
            ];
        }""",
        ours,
    )
    assert outcomes == [""] * 4
    for path in ("/metrics", "/api/v1/histories"):
        assert page.goto(ours.replace("127.0.0.1", "site.test") + path).status == 403
    with database.reading() as connection:
        assert connection.execute(tables.spool.select()).all() == []
