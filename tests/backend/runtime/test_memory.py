"""The cap on torch's GPU memory, on mock cards, and the memory of the machine."""

from types import SimpleNamespace

import pytest
import torch

from nerfsmith.backend.runtime import memory
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.datasets.errors import UserError

GB = 1e9


@pytest.fixture
def card(monkeypatch):
    """An H100, on which this process has a context and nothing else."""
    card = SimpleNamespace(total=80 * GB, context=0.8 * GB, others=0, reserved=0, allocated=0, fraction=1.0)
    mocks = {
        "mem_get_info": lambda: (card.total - card.context - card.others - card.reserved, card.total),
        "memory_reserved": lambda: card.reserved,
        "memory_allocated": lambda: card.allocated,
        "current_device": lambda: 0,
        "get_device_properties": lambda _: SimpleNamespace(
            multi_processor_count=132, max_threads_per_multi_processor=2048
        ),
        "get_per_process_memory_fraction": lambda: card.fraction,
        "set_per_process_memory_fraction": lambda fraction: setattr(card, "fraction", fraction),
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    monkeypatch.delenv("NERFSMITH_GPU_GB", raising=False)
    memory._callers_fraction.cache_clear()
    yield card
    memory._callers_fraction.cache_clear()


@pytest.mark.parametrize("others", [0, 40 * GB])
def test_the_limit_includes_the_context_but_not_other_programs(card, monkeypatch, others):
    monkeypatch.setenv("NERFSMITH_GPU_GB", "4")
    card.others = others
    assert memory.free_cuda_memory() == pytest.approx(card.fraction * card.total)
    assert 2.6 * GB < card.fraction * card.total + card.context < 3.7 * GB


def test_the_cap_follows_the_free_memory_from_job_to_job(card):
    first = memory.free_cuda_memory()
    assert 78 * GB < first < 79 * GB
    card.others = 79.1 * GB
    assert memory.free_cuda_memory() == 0 and isinstance(card.fraction, float)
    card.others, card.reserved, card.allocated = 0, 30 * GB, 2 * GB  # torch's cache is free for the next job
    assert memory.free_cuda_memory() == pytest.approx(first - 2 * GB)


def test_a_callers_own_cap_is_never_raised(card):
    card.fraction = 0.1
    assert memory.free_cuda_memory() == pytest.approx(8 * GB) and card.fraction == 0.1


@pytest.mark.parametrize("text", ["4GB", "nan", "0", "-4", "1.5"])
def test_an_invalid_limit_is_refused(monkeypatch, text):
    monkeypatch.setenv("NERFSMITH_GPU_GB", text)
    with pytest.raises(UserError, match=f"NERFSMITH_GPU_GB is '{text}'"):
        select_hardware("auto")


def test_a_containers_limit_counts_as_the_machines_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "CONTAINER_LIMIT", tmp_path / "memory.max")
    memory.CONTAINER_LIMIT.write_text("max\n")
    assert memory.host_memory() > GB
    memory.CONTAINER_LIMIT.write_text("1000000000\n")
    assert memory.host_memory() == 0.75 * GB or memory.sys.platform == "win32"


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_torch_fails_beyond_the_limit(monkeypatch):
    with monkeypatch.context() as limited:
        limited.setenv("NERFSMITH_GPU_GB", "3")
        free = int(memory.free_cuda_memory())
    try:
        torch.empty(free // 2, dtype=torch.uint8, device="cuda")
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(3 * 10**9, dtype=torch.uint8, device="cuda")
    finally:
        memory.cap_cuda_memory()
