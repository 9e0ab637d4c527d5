"""The entry point of `monitor` and of `python -m monitor`."""

import signal
import sys


def main() -> None:
    # The imports take a moment, in which a reload would kill the daemon. It waits for the handler.
    if sys.argv[1:2] == ["run"]:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from monitor import cli

    cli.main()


if __name__ == "__main__":
    main()
