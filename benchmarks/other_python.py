"""Runs a script in another virtual environment, for a library that cannot share ours."""

import json
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def run_script(python: Path, script: Path, arrays: Mapping[str, Any]) -> Any:
    """The script is given an .npz file of the arrays, and writes its answer as JSON."""
    with tempfile.TemporaryDirectory() as folder:
        source, destination = Path(folder, "in.npz"), Path(folder, "out.json")
        np.savez(source, **arrays)
        # -P keeps our modules beside the script from hiding the library's own.
        subprocess.run([python, "-P", "-W", "ignore", script, source, destination], check=True)
        return json.loads(destination.read_text())
