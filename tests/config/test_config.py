import re
from pathlib import Path

import pytest

from monitor.common.errors import MonitorError
from monitor.config.alert_rules import policy_for
from monitor.config.loading import Flags, load_settings
from monitor.config.settings import WindowSettings
from tests.helpers import ROOT

MODEL = '\n[models.m]\nbundle = "b"\n[models.m.streams.s]\nwatch = "in"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "monitor.toml").write_text(text, encoding="utf-8", newline="")
        return load_settings(Flags(config=tmp_path / "monitor.toml", **flags))

    return load


def test_flags_alone_are_enough_and_the_defaults_are_safe():
    settings = load_settings(Flags(bundle=Path("b"), watch=Path("in")))
    stream = settings.models["default"].streams["default"]
    assert settings.listen.host == "127.0.0.1"
    assert (stream.watch, stream.window.size, stream.window.timeout) == (
        Path("in").absolute(),
        500,
        900,
    )
    rules = {rule.name for rule in policy_for(stream).rules}
    assert rules == {
        "accuracy_drop",
        "recall_drop",
        "precision_drop",
        "unverified",
        "out_of_range",
        "frozen_feed",
        "unreadable",
        "no_data",
    }


def test_unverified_can_be_turned_off(load):
    stream = load("alerts.unverified = false" + MODEL).models["m"].streams["s"]
    assert "unverified" not in {rule.name for rule in policy_for(stream).rules}


def test_paths_in_the_file_are_relative_to_it(load, tmp_path):
    settings = load('db = "sqlite:///data/x.db"' + MODEL)
    assert settings.db == str(tmp_path / "data/x.db")
    assert settings.models["m"].bundle == tmp_path / "b"
    assert settings.models["m"].streams["s"].watch == tmp_path / "in"


def test_a_stream_inherits_the_top_level_and_flags_win(load):
    text = '[window]\nsize = 100\ntimeout = "1m"\n[alerts]\naccuracy_drop = 0.1' + MODEL
    text += 'alerts.accuracy_below = "80%"\n[models.m.streams.t]\nwindow.by = "time"'
    streams = load(text).models["m"].streams
    assert streams["s"].window == WindowSettings(size=100, timeout=60)
    assert (streams["s"].alerts.accuracy_drop, streams["s"].alerts.accuracy_below) == (0.1, 0.8)
    assert streams["t"].window.by == "time"
    chosen = load(text, window=40, stream="s").models["m"].streams
    assert {name: (s.window.size, s.window.timeout) for name, s in chosen.items()} == {
        "s": (40, 60)
    }


def test_a_stream_inherits_the_kind_of_window(load):
    settings = load('window.by = "time"' + MODEL + 'window.every = "5m"')
    assert settings.models["m"].streams["s"].window == WindowSettings(by="time", every=300)


def test_the_folder_may_come_from_a_flag(load):
    settings = load('models.m.bundle = "b"', watch=Path("/in"))
    assert settings.models["m"].streams["default"].watch == Path("/in")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [({"stream": "typo"}, "no stream 'typo'"), ({"window_timeout": "1m"}, "timeout applies to")],
)
def test_a_flag_that_fits_nothing_in_the_file_is_refused(load, flags, complaint):
    with pytest.raises(MonitorError, match=complaint):
        load('window.by = "time"' + MODEL, **flags)


def test_another_bundle_on_the_command_line_keeps_the_models_name(load):
    assert load(MODEL, bundle=Path("/v2")).models["m"].bundle == Path("/v2")


@pytest.mark.parametrize(
    "spelling", ["90", '"90s"', '"1.5m"', '"1.5 Minutes"', '" 90 secs"', '"0.025H"']
)
def test_durations_as_people_type_them(load, spelling):
    assert load(f"window.timeout = {spelling}").window.timeout == 90


def test_a_number_may_be_in_quotes(load):
    assert load('window.size = "1500"' + MODEL).models["m"].streams["s"].window.size == 1500


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load("\ufeff" + MODEL.replace("\n", "\r\n")) == load(MODEL)


def test_a_rule_is_turned_off_with_false(load):
    stream = (
        load("[alerts]\naccuracy_drop = false\nno_data = false" + MODEL).models["m"].streams["s"]
    )
    assert not {"accuracy_drop", "no_data"} & {rule.name for rule in policy_for(stream).rules}


def test_daily_windows_do_not_look_like_silence(load):
    stream = load('window = { by = "time", every = "1d" }' + MODEL).models["m"].streams["s"]
    assert policy_for(stream).rules[-1].seconds == 2 * 86400


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (MODEL + "wach = 1", "unknown key models.m.streams.s.wach"),
        ("alerts.accuracy_drop = 5", "alerts.accuracy_drop: 5 is not a ratio"),
        ("alerts.recall_drop = 10", "alerts.recall_drop: 10 is not a ratio"),
        ("alerts.classes = []", "alerts.classes: [] is not a list of class names"),
        ("alerts.classes = true", "is not a list of class names"),
        ("alerts.class_share = true", "alerts.class_share: give limits by class"),
        ("alerts.class_share = [0.1, 0.2]", "give limits by class"),
        ("alerts.class_share = 15", "alerts.class_share: 15 is not a ratio"),
        ("alerts.class_share.dent = 15", "'dent' needs an upper limit"),
        ("alerts.class_share.dent = [0.2, 0.1]", "'dent' needs an upper limit"),
        ("alerts.class_share.dent = [0.2]", "'dent' needs an upper limit"),
        ("alerts.class_share.dent = [0, 1]", "'dent' needs an upper limit"),
        ('window.timeout = "5ms"', "'5ms' is not a duration"),
        ('window.every = "5m"' + MODEL, 'every applies to by = "time"'),
        ("window.size = true", "window.size"),
        ('listen = "localhost"', "not HOST:PORT"),
        ("[models.m]", "models.m.bundle: Field required"),
        ("db = ", "not valid TOML"),
        ('\r\ndb\u00a0= "a"', "line 2, column 3); retype the no-break space"),
        ("db = \u201ca\u201d", "retype the left double quotation mark"),
    ],
)
def test_a_bad_file_is_named_with_its_key(load, text, complaint):
    with pytest.raises(MonitorError, match=f"monitor.toml.*{re.escape(complaint)}"):
        load(text)


def test_a_bad_webhook_url_is_not_repeated(load):
    with pytest.raises(MonitorError) as caught:
        load('webhooks.x.url = "htps://example.com/s3cret"')
    assert "s3cret" not in str(caught.value)


def test_the_examples_are_valid(load):
    documented = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S
    )
    for text in (*documented, (ROOT / "deploy/monitor.toml").read_text()):
        assert load(text).models


def test_empty_and_foreign_variables_are_ignored(load, monkeypatch):
    without = load(MODEL)
    for name in ("MONITOR_DB", "MONITOR_WINDOW__SIZE"):
        monkeypatch.setenv(name, "")
    for name in ("MONITOR_SERVICE_HOST", "MONITOR_WINDOWS__SIZE", "monitor_device"):
        monkeypatch.setenv(name, "1")
    assert load(MODEL) == without


def test_variables_can_switch_a_table_on_and_fill_it(load, monkeypatch):
    monkeypatch.setenv("MONITOR_MODELS__M__STREAMS__T__HTTP__SPOOL", "1000")
    monkeypatch.setenv("MONITOR_MODELS__M__STREAMS__T__HTTP", "true")
    monkeypatch.setenv("MONITOR_MODELS__M__BUNDLE", "2024")
    monkeypatch.setenv("MONITOR_LISTEN", "[::1]:80")
    settings = load(MODEL)
    model = settings.models["m"]
    assert (model.streams["t"].http.spool, model.bundle.name) == (1000, "2024")
    assert settings.listen == ("::1", 80)


@pytest.mark.parametrize(
    "name", ["MONITOR_WINDOW", "MONITOR_WINDOW__SIZE", "MONITOR_WINDOW__SISE", "MONITOR_DB__URL"]
)
def test_a_bad_variable_is_named(load, monkeypatch, name):
    monkeypatch.setenv(name, "many")
    with pytest.raises(MonitorError, match=f"{name}: "):
        load('db = "x.db"' + MODEL)
