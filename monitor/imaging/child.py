"""The program that a decoder process runs: it calls what its parent sends, until that is gone."""

import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from monitor.common.allocator import reuse_freed_memory
from monitor.sources.item import UnreadableImage

PATIENCE_SECONDS = 10
"""For one image. The alarm has no handler, so it ends a hang in C code too."""


def main() -> None:
    # These reach a whole process group, while the parent still finishes its turn.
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
