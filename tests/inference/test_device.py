"""Which device is picked, how many cores are used, and that float32 is not TF32."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import torch

from monitor.common.cores import usable_cores
from monitor.common.errors import MonitorError
from monitor.imaging.views import ViewSettings
from monitor.inference.passes import Models, Passes
from monitor.models import device
from monitor.models.device import pick_device
from tests.helpers import ROOT, program
from tests.inference.test_fast_path import CPU, noisy, random_pixels

needs_no_card = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's card works")
COUNT_THREADS = """
import sys, pathlib, threadpoolctl, torch
from monitor.bundle.bundle import load_bundle
from monitor.imaging.loading import usable_cores
from monitor.windows.scorer import Scorer
lanes = Scorer(load_bundle(pathlib.Path(sys.argv[1])), "cpu").measurer.lanes.plan.lanes
pools = max(each["num_threads"] for each in threadpoolctl.threadpool_info())
print(len(lanes), torch.get_num_threads(), pools, usable_cores())
"""


@needs_no_card
@pytest.mark.parametrize("mps", [False, True])
def test_auto_passes_over_a_card_that_runs_no_kernel_and_says_why(monkeypatch, caplog, mps):
    # This is all that PyTorch says of a card that is too old, until a kernel is run.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device().type == ("mps" if mps else "cpu")
    assert "NVIDIA card cannot be used: PyTorch" in caplog.text
    for name in ("cuda", "cuda:0"):
        with pytest.raises(MonitorError, match=rf"'{name}' is not available: .* a kernel: \w+"):
            pick_device(name)


@needs_no_card
@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="this PyTorch is for the CPU")
def test_auto_warns_only_where_a_driver_is_loaded(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(device, "NVIDIA_DRIVER", tmp_path / "nvidia")
    assert (pick_device(), caplog.text) == (CPU, "")
    (tmp_path / "nvidia").mkdir()
    assert pick_device() == CPU
    assert "NVIDIA card cannot be used" in caplog.text


@pytest.mark.skipif(usable_cores() < 2, reason="a quota of one core would change nothing")
@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000"},
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_lanes_threads_and_decoders_follow_a_containers_quota(bundle, tmp_path, files):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    container = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*container, "true"]).returncode:
        pytest.skip("this user cannot make namespaces")
    mounted = ["sh", "-c", 'mount --bind "$0" /sys/fs/cgroup && exec "$@"', tmp_path]
    unlimited = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
    counts = subprocess.check_output(
        [*container, *mounted, sys.executable, "-c", COUNT_THREADS, bundle], cwd=ROOT, env=unlimited
    )
    assert counts.split() == [b"1"] * 4


def precisions():
    backends = torch.backends
    kinds = (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul)
    return [each.fp32_precision for each in kinds]


@pytest.mark.parametrize("callers_choice", ["none", "tf32"])
def test_tf32_is_off_while_any_lane_runs_and_the_callers_setting_comes_back(callers_choice):
    seen, entered, other_is_done = [], Event(), Event()

    def slow_model(images):
        entered.set()
        assert other_is_done.wait(60)
        seen.append(precisions())
        # PyTorch's older switch raises an error once it disagrees with the newer ones.
        assert not torch.backends.cudnn.allow_tf32
        return noisy().model(images)

    with torch.backends.flags(fp32_precision=callers_choice), ThreadPoolExecutor() as pool:
        before = precisions()
        assert "tf32" in before
        slow = pool.submit(Passes(Models(slow_model), CPU, ViewSettings()), random_pixels(2))
        assert entered.wait(60)
        Passes(noisy(), CPU, ViewSettings())(random_pixels(2))
        other_is_done.set()
        slow.result()
        assert seen == [["ieee"] * 3] * 2
        assert precisions() == before
    assert torch.backends.cudnn.allow_tf32
