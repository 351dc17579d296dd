"""What is particular to NVIDIA's and AMD's GPUs, with stand-ins for the answers of torch and of the driver."""

import types

import pynvml
import pytest
import torch

from bench_ci.execute.noise_advice import gpu_advice
from bench_ci.worker.devices import accelerator, gpus, nvml, open_device
from bench_ci.worker.errors import CaseError

TOO_OLD = "The NVIDIA driver on your system is too old (found version 12040)."


@pytest.fixture
def cuda_build(monkeypatch, tmp_path):
    """Of torch, on a machine with no GPU."""
    monkeypatch.setattr(gpus, "DEVICE_FILES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)

    def refuse():
        raise RuntimeError(TOO_OLD)

    monkeypatch.setattr(torch.cuda, "init", refuse)


def opened(kind):
    return open_device(kind, xla=False, threads=torch.get_num_threads())


def test_a_gpu_that_cannot_be_used_is_an_error_with_its_cause(cuda_build, tmp_path, monkeypatch):
    gpus.require_none_unused()
    (tmp_path / "nvidia3").touch()
    for refused in (gpus.require_none_unused, lambda: opened("cuda")):
        with pytest.raises(CaseError, match="driver on your system is too old"):
            refused()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    gpus.require_none_unused()
    with pytest.raises(CaseError, match="CUDA_VISIBLE_DEVICES= hides every GPU"):
        opened("cuda")


def test_a_torch_without_cuda_is_named_as_the_cause(cuda_build, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: None)
    (tmp_path / "kfd").touch()  # a laptop's own graphics
    gpus.require_none_unused()
    (tmp_path / "nvidia0").touch()
    with pytest.raises(CaseError, match="is built for the CPU, not for cuda"):
        gpus.require_none_unused()


@pytest.fixture
def four_gpus(cuda_build, monkeypatch):
    """The process runs on the third, and has also touched the first. Gives those that were waited for."""

    def properties(device):
        index = getattr(device, "index", device)
        fields = {"total_memory": 2**30, "major": 9, "minor": 0, "gcnArchName": "gfx942:sramecc+:xnack-"}
        return types.SimpleNamespace(name=f"Card {index}", uuid=f"u{index}", **fields)

    waited = []
    for name, answer in {"is_available": True, "device_count": 4, "current_device_index": 2}.items():
        monkeypatch.setattr(torch.accelerator, name, lambda answer=answer: answer)
    monkeypatch.setattr(torch.accelerator, "synchronize", waited.append)
    monkeypatch.setattr(torch._C, "_cuda_hasPrimaryContext", lambda index: index == 0, raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1, 2))
    return waited


@pytest.fixture
def driver(monkeypatch):
    """NVML's answers for the GPU with the UUID u2. It has no function that sets anything."""
    answers = {"ClockInfo": 1980, "MaxClockInfo": 1980, "CurrentClocksThrottleReasons": 0, "Temperature": 60}
    answers |= {"ComputeRunningProcesses": [], "UtilizationRates": types.SimpleNamespace(gpu=0)}
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", str)

    def answer(name, handle):
        if handle != "GPU-u2":
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return answers[name]

    for name in answers:
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", lambda handle, *_, name=name: answer(name, handle))
    return answers


def test_every_reading_is_of_the_gpu_in_use_and_no_other_is_started(four_gpus, driver):
    device = opened("auto")
    device.synchronize()
    described = device.describe()
    assert (four_gpus, described.device["name"], described.machine["gpu"]["sm_clock_mhz"]) == ([0, 2], "Card 2", 1980)


def test_an_amd_gpu_shares_no_identity_with_nvidia_s(four_gpus, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert opened("auto").describe().device == {"kind": "rocm", "arch": "gfx942", "name": "Card 2"}
    with pytest.raises(CaseError, match="built for rocm, not for cuda"):
        opened("cuda")


@pytest.mark.parametrize(
    ("bits", "clock", "causes"),
    [(0x1, 345, []), (0x2, 1200, []), (0x4, 1700, []), (0x4, 1200, ["power cap"]), (0x24, 1900, ["temperature"])],
)
def test_throttling_is_neither_idling_nor_a_locked_clock_nor_the_usual_power_cap(driver, bits, clock, causes):
    driver.update(CurrentClocksThrottleReasons=bits, ClockInfo=clock)
    assert nvml.Nvml("u2").throttled_by() == causes


def test_an_empty_list_of_processes_is_not_an_idle_gpu(driver):
    assert "cannot be seen" in gpu_advice(nvml.Nvml("u2").state())[0]
    driver["UtilizationRates"].gpu = 90
    assert "90% busy" in gpu_advice(nvml.Nvml("u2").state())[0]


def test_the_real_library_without_this_gpu_gives_a_warning():
    reader = nvml.Nvml("of-no-gpu")
    assert (reader.throttled_by(), "NVML says" in reader.state()["warnings"][0]) == ([], True)


@pytest.fixture
def allocator(four_gpus, monkeypatch):
    """A segment of the default pool and one of a graph's, each with a live block and a free one."""
    memory = torch.zeros(2, 16, dtype=torch.uint8)
    blocks = [{"size": 4, "state": "active_allocated"}, {"size": 12, "state": "inactive"}]
    segments = [
        {"device": 0, "address": row.data_ptr(), "segment_pool_id": pool, "blocks": blocks}
        for row, pool in zip(memory, [(0, 0), (0, 1)], strict=True)
    ]
    monkeypatch.setattr(torch.cuda, "memory_snapshot", lambda: segments)
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: "native", raising=False)
    return memory


def test_only_free_blocks_outside_graphs_are_overwritten(allocator):
    device = opened("cuda")
    device.torch = torch.device("cpu", 0)
    device.mark_free_memory()
    assert allocator.tolist() == [[0] * 4 + [0x3F] * 12, [0] * 16]


def test_a_graph_s_pool_counts_as_memory(allocator, monkeypatch):
    monkeypatch.setattr(accelerator.Accelerator, "peak_growth", lambda self, call: 100)
    assert opened("cuda").peak_growth(lambda: None) == 112
