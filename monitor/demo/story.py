"""The demo: train, start the daemon, and feed it a camera that fails and is repaired."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
from sqlalchemy import select

from monitor.common.errors import MonitorError
from monitor.demo.digits import Digit, degraded, split_digits, write_labelled
from monitor.reporting.snapshot import Snapshot, take_snapshot
from monitor.reporting.tables import WINDOW_HEADERS, percent, window_cells
from storage.database import Database
from storage.history import list_streams
from storage.tables import images

MONITOR = (sys.executable, "-m", "monitor")
WINDOW = 400
SEVERITIES = (0, 0, 0.2, 0.4, 0.6, 0.8, 1, 0, 0)
PATIENCE_SECONDS = 120
ROW = "{:<15}{:<15}{:<24}{:<17}{:<14}{}"


def run_demo(folder: Path) -> None:
    started = time.monotonic()
    labelled, production = split_digits()
    write_labelled(labelled, folder / "labelled")
    (folder / "incoming").mkdir()
    train = _command("train --data labelled --out bundle --epochs 60 --sets 204 --offline")
    if subprocess.run(train, cwd=folder, check=False).returncode:
        raise MonitorError("the demo's training failed")

    with _daemon(folder) as wait_for, Database(str(folder / "monitor.db")) as database:
        click.echo(f"\nFeeding it windows of {WINDOW} images. It never sees their labels.\n")
        click.echo(ROW.format("camera", "true accuracy", *WINDOW_HEADERS, "alerts"))
        random = np.random.default_rng(0)
        firing: set[str] = set()
        for number, severity in enumerate(SEVERITIES, 1):
            chosen = [production[i] for i in random.choice(len(production), WINDOW, replace=False)]
            labels = _drop(chosen, severity, folder / "incoming", number, random)
            wait_for(lambda: _snapshot(database).stream.windows == number)  # noqa: B023
            snapshot = _snapshot(database)
            before, firing = firing, {rule for rule, s in snapshot.alerts.items() if s.announced}
            news = _news(before, firing, time.monotonic() - started)
            camera = f"{severity:.0%} degraded" if severity else "clean"
            truth = percent(_true_accuracy(database, labels))
            cells = window_cells(snapshot.last_window)
            click.echo(ROW.format(camera, truth, *cells, news).rstrip())
        click.pause("\nThe status page shows why the alert fired. Press any key to stop it.")


def _news(before: set[str], firing: set[str], seconds: float) -> str:
    """One fault fires several rules, so those that change together are named together."""
    began, ended = (", ".join(sorted(rules)) for rules in (firing - before, before - firing))
    news = (
        began and f"FIRING {began} ({seconds:.0f} s in)",
        ended and f"RESOLVED {ended}",
        f"{len(firing & before)} still firing" if firing & before else "",
    )
    return "; ".join(filter(None, news))


def _command(arguments: str) -> list[str]:
    click.echo(f"\n$ monitor {arguments}")
    return [*MONITOR, *arguments.split()]


@contextmanager
def _daemon(folder: Path) -> Iterator[Callable[[Callable[[], object]], None]]:
    """Yields a function that waits for a condition, for as long as the daemon lives."""
    log = folder / "daemon.log"
    run = _command(f"run --bundle bundle --watch incoming --window {WINDOW} --listen 127.0.0.1:0")

    def wait_for(condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise MonitorError(f"the demo's daemon stalled: {log.read_text()[-300:]}")
            time.sleep(0.1)

    def announcement() -> list[str]:
        return re.findall(r"Serving (\S+)metrics", log.read_text())

    with log.open("w") as output, subprocess.Popen(run, cwd=folder, stderr=output) as daemon:
        try:
            wait_for(announcement)
            click.echo(f"Its status page is at {announcement()[0]}")
            yield wait_for
        finally:
            daemon.terminate()


def _drop(
    digits: list[Digit], severity: float, folder: Path, number: int, random: np.random.Generator
) -> dict[str, str]:
    """Writes degraded digits into the watched folder. Returns each file's label."""
    labels = {}
    for index, digit in enumerate(digits):
        name = f"{number}-{index:03}.png"
        degraded(digit.image, severity, random).save(folder / name)
        labels[name] = digit.label
    return labels


def _snapshot(database: Database) -> Snapshot:
    with database.reading() as connection:
        return take_snapshot(connection, list_streams(connection)[0])


def _true_accuracy(database: Database, labels: dict[str, str]) -> float:
    query = select(images.c.key, images.c.predicted).where(images.c.key.in_(labels))
    with database.reading() as connection:
        return float(np.mean([labels[key] == guess for key, guess in connection.execute(query)]))
