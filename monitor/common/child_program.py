"""The program of a `ChildProcess`: it runs the calls that its parent sends, until that exits.

A call sets its own time limit. The alarm has no handler, so it ends a hang in C code too.
"""

import fcntl
import os
import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from monitor.common.allocator import reuse_freed_memory

YIELDED, RETURNED, RAISED = range(3)


def limit_time(seconds: float) -> None:
    """Ends this process unless the call answers, or sets a new limit, in this time. 0 is never."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


@contextmanager
def untimed() -> Iterator[None]:
    """Stops the clock, for a wait that is not the fault of what is being decoded."""
    left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        limit_time(left)


def main() -> None:
    # These signals reach the whole process group, and the parent needs us to finish its work.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGALRM, signal.SIGIO):
        signal.signal(number, signal.SIG_DFL)
    # Our input closes when the parent dies. Linux then ends us with SIGIO, even in a hang.
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    reuse_freed_memory()
    with suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as parent:
        parent.send((RETURNED, None))
        while True:
            _answer(parent)


def _answer(parent: Connection) -> None:
    function, arguments, expected = parent.recv()
    try:
        result = function(*arguments)
        if isinstance(result, Generator):
            for each in result:
                with untimed():
                    parent.send((YIELDED, each))
            result = None
        answer = (RETURNED, result)
    except expected as error:
        answer = (RAISED, error)
    limit_time(0)
    parent.send(answer)


if __name__ == "__main__":
    main()
