import pytest

from bench_ci.worker.devices import processor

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
