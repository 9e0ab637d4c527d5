"""Times the commands that should answer at once: `--help` and `status`."""

import statistics
import subprocess
from collections.abc import Iterator
from functools import partial

from benchmarks.ceiling import timed
from benchmarks.interfaces.bench import Bench, Figure
from benchmarks.interfaces.history import long_history
from benchmarks.interfaces.processes import MONITOR

TARGET_SECONDS, ROUNDS = 0.5, 5


def figures(bench: Bench) -> Iterator[Figure]:
    status = f"status, {bench.sizes.windows:,} windows in {bench.sizes.streams} streams"
    commands = {"--help": ["--help"], status: ["status", "--db", str(long_history(bench))]}
    for name, arguments in commands.items():
        run = partial(subprocess.run, [*MONITOR, *arguments], check=True, capture_output=True)
        took = statistics.median(timed(run) for _ in range(ROUNDS))
        yield Figure(name, f"{TARGET_SECONDS} s", f"{took:.2f} s", took <= TARGET_SECONDS)
