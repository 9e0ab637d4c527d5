"""Measures an idle daemon with many watched folders: its threads, handles and share of a core."""

import tempfile
from pathlib import Path

import click
import psutil
from PIL import Image

from benchmarks.interfaces.processes import ready_daemon
from monitor.reporting.tables import table

SETTLE_SECONDS, WATCHED_SECONDS = 15, 45


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--streams", default=1000, show_default=True)
def main(bundle: Path, streams: int) -> None:
    configs = {
        "one by one": [f"streams.{number}.watch = 'in/{number}'" for number in range(streams)],
        "subfolders": [
            f"streams.s = {{ watch = 'in', subfolders = true, max_streams = {streams} }}"
        ],
    }
    rows = [(name, *_idle(bundle, streams, "\n".join(each))) for name, each in configs.items()]
    click.echo(table(("streams", "threads", "file handles", "share of a core"), rows))


def _idle(bundle: Path, streams: int, config: str) -> tuple[int, int, str]:
    """Each stream has one image, which waits in an open window."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(streams):
            (own := Path(folder, "in", str(number))).mkdir(parents=True)
            Image.radial_gradient("L").save(own / "a.png")
        with ready_daemon(Path(folder), bundle, config) as daemon:
            daemon.share_of_a_core(SETTLE_SECONDS)
            share, process = daemon.share_of_a_core(WATCHED_SECONDS), psutil.Process(daemon.pid)
            return process.num_threads(), process.num_fds(), f"{share:.1%}"


if __name__ == "__main__":
    main()
