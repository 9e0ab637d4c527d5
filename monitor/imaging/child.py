"""The program of a decoder process: it runs the calls that its parent sends, until that exits."""

import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from monitor.common.allocator import reuse_freed_memory
from monitor.sources.item import UnreadableImage

PATIENCE_SECONDS = 10
"""The time limit for one image. The alarm has no handler, so it ends a hang in C code too."""


def main() -> None:
    # These signals reach the whole process group, and the parent needs us to finish its work.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    reuse_freed_memory()
    with suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as parent:
        parent.send("ready")
        while True:
            function, arguments = parent.recv()
            signal.alarm(PATIENCE_SECONDS)
            try:
                answer = function(*arguments)
            except UnreadableImage as error:
                answer = UnreadableImage(str(error))
            signal.alarm(0)
            parent.send(answer)


if __name__ == "__main__":
    main()
