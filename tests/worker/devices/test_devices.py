import os
import types

import pytest
import torch
from helpers import write

from bench_ci.worker.devices import cuda, nvidia_smi, processor

XEON = """processor : 0
cpu family : 6
model : 143
model name : Intel(R) Xeon(R) Platinum 8488C CPU @ 2.40GHz
flags : fpu sse4_2 avx2 avx512f amx_bf16 hypervisor
"""
GRAVITON = """processor : 0
BogoMIPS : 2100.00
Features : fp asimd aes fphp asimdhp sve i8mm bf16
CPU implementer : 0x41
CPU part : 0xd40
"""


@pytest.mark.parametrize(
    ("cpuinfo", "name", "features"),
    [
        (XEON, "Intel Xeon Platinum 8488C", "amx_bf16 avx2 avx512f sse4_2"),
        (GRAVITON, "Neoverse-V1", "asimd asimdhp bf16 fphp i8mm sve"),
        ("CPU implementer : 0x99\nCPU part : 0x001", "Arm 0x99 part 0x001", ""),
        ("cpu family : 25\nmodel : 17\nmodel name : AMD EPYC", "AMD EPYC (family 25 model 17)", ""),
    ],
)
def test_processors_are_named_without_a_clock(cpuinfo, name, features):
    assert processor.identify(cpuinfo) == (name, features.split())


@pytest.mark.parametrize(("machine", "arch"), [("aarch64", "arm64"), ("arm64", "arm64"), ("AMD64", "x86_64")])
def test_an_arch_has_one_spelling(monkeypatch, machine, arch):
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert processor.arch() == arch


def test_throttling_and_other_users_are_read(tmp_path, monkeypatch):
    script = """\
        #!/bin/sh
        case "$2" in
          --query-gpu=*) echo "580.1, Default, 1200, 1410, 1215, 83, 0x0000000000000025";;
          *) printf '11\\n12\\n';;
        esac
    """
    write(tmp_path / "nvidia-smi", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    reading = nvidia_smi.read("GPU-0")
    assert (reading["sm_clock_mhz"], reading["processes"]) == ("1200", 2)
    assert reading["throttled_by"] == ["power cap", "temperature"]


def test_a_missing_nvidia_smi_is_said(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "not recorded" in nvidia_smi.read("GPU-0")["warnings"][0]


@pytest.mark.parametrize(
    ("cold_cache", "order", "seconds"),
    [
        (False, "sync event call call event sync", 0.003),
        (True, "sync flush event call event flush event call event sync", 0.006),
    ],
)
def test_cuda_events_surround_the_calls_but_not_the_flush(monkeypatch, cold_cache, order, seconds):
    log = []
    event = types.SimpleNamespace(record=lambda: log.append("event"), elapsed_time=lambda end: 3.0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: None)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device: log.append("sync"))
    monkeypatch.setattr(torch.cuda, "Event", lambda enable_timing: event)
    device = cuda.Cuda()
    device._flush = types.SimpleNamespace(zero_=lambda: log.append("flush"))
    assert device.time(lambda: log.append("call"), 2, cold_cache) == seconds
    assert log == order.split()
