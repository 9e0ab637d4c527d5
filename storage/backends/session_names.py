"""Names a PostgreSQL session after its process, so that a successor can tell that it is dead."""

import hashlib
import os
import re
import secrets
from pathlib import Path

NAME = re.compile(r"monitor (?P<space>\w+):(?P<pid>\d{1,9}):\w+")


def new_name() -> str:
    """A name that no other connection, in any process, is given."""
    return f"monitor {_process_space() or 'unknown'}:{os.getpid()}:{secrets.token_hex(8)}"


def has_died(name: str) -> bool:
    """Whether the process that took this name has surely ended. In doubt, it has not."""
    if not (found := NAME.fullmatch(name)) or found["space"] != _process_space():
        return False
    try:
        os.kill(int(found["pid"]), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _process_space() -> str | None:
    """Identifies where our process ids have their meaning: this boot, and this container."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return hashlib.sha256(f"{boot}{os.readlink('/proc/self/ns/pid')}".encode()).hexdigest()[:16]
    except OSError:
        return None
