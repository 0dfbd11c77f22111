"""What CUDA would refuse, and a software Vulkan device lets pass."""

import re
from pathlib import Path

import nerfsmith


def test_no_kernel_asks_for_more_threads_a_block_than_cuda_can_give():
    sources = (path.read_text("utf-8") for path in (Path(nerfsmith.__file__).parent / "backend").rglob("*.py"))
    sizes = [int(size) for source in sources for size in re.findall(r"block_dim=(\w+)", source)]
    assert len(sizes) > 10 and max(sizes) <= 512  # of CUDA's 1024, which would leave a thread only 64 registers
