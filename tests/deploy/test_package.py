import os
import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("system", "machine", "required"),
    [("linux", "x86_64", True), ("darwin", "arm64", True), ("linux", "aarch64", False)],
)
def test_openvino_is_required_only_where_it_always_has_a_wheel(system, machine, required):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (openvino,) = (Requirement(each) for each in project["dependencies"] if "openvino" in each)
    platform = {"sys_platform": system, "platform_machine": machine}
    assert (not openvino.marker or openvino.marker.evaluate(platform)) == required


def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        site,
        ROOT,
    ]
    subprocess.run(install, check=True, capture_output=True)
    environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert str(site) in run(sys.executable, "-c", "import storage; print(storage.__file__)")
    run(site / "bin/monitor", "init")
    assert (site / "monitor/web/page/index.html").exists()
    story = run(site / "bin/monitor", "demo")
    assert "status page is at http://127.0.0.1:" in story
    rows = re.findall(r"^(?:clean|\d+% degraded) .*", story, re.M)
    assert not any("FIRING" in row for row in rows[:2])
    assert any("FIRING accuracy_drop" in row for row in rows[2:-2])
    assert "RESOLVED accuracy_drop" in rows[-2] + rows[-1]
