"""Static checks for faults in the kernels that running them without a GPU, or with a fresh cache, would not show."""

import ast
import re
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

from nerfsmith.backend.runtime.kernel_cache import PACKAGE, kernel_sources

SOURCES = {path: path.read_text("utf-8") for path in (PACKAGE / "backend").rglob("*.py")}
ARRAY_TYPE = re.compile(r"(Floats|Ints|Bytes)\d?|I?Vec\d+s|Fours|Packets")


def test_no_kernel_asks_for_more_threads_a_block_than_cuda_can_give():
    """This reads the source, because a software Vulkan device accepts block sizes that CUDA refuses."""
    sizes = [int(size) for source in SOURCES.values() for size in re.findall(r"block_dim=(\w+)", source)]
    assert len(sizes) > 10 and max(sizes) <= 512  # CUDA allows 1024, but that leaves a thread only 64 registers


def test_every_kernel_takes_a_tensor_directly():
    """Quadrants may launch any other with the pointers of an earlier call, as `runtime/kernels.py` explains."""
    checked = 0
    for path, source in SOURCES.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef) and "qd.kernel" in "".join(map(ast.unparse, node.decorator_list)):
                kinds = [ast.unparse(argument.annotation) for argument in node.args.args]
                assert any(ARRAY_TYPE.fullmatch(kind) for kind in kinds), f"{node.name} in {path.name}"
                checked += 1
    assert checked > 10


def test_the_cache_is_named_after_every_file_whose_constants_a_kernel_reads():
    needed = set()
    for path, source in SOURCES.items():
        nodes = list(ast.walk(ast.parse(source)))
        functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
        kernels = [each for each in functions if any("qd." in ast.unparse(mark) for mark in each.decorator_list)]
        read = {node.id for kernel in kernels for node in ast.walk(kernel) if isinstance(node, ast.Name)}
        package = ".".join(("nerfsmith", *path.parent.relative_to(PACKAGE).parts))
        needed |= {path} if kernels else set()
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and any(a.name.isupper() and a.name in read for a in node.names):
                needed.add(Path(import_module(resolve_name("." * node.level + node.module, package)).__file__))
    assert len(needed) > 12 and needed <= set(kernel_sources())


def test_no_kernel_adds_to_an_array_with_an_augmented_assignment():
    """That is atomic in Quadrants 1.3 but not in 1.6, so a kernel must use `qd.atomic_add` or a plain assignment."""
    targets = [
        (path.name, node.lineno, node.target)
        for path, source in SOURCES.items()
        for function in ast.walk(ast.parse(source))
        if isinstance(function, ast.FunctionDef) and "qd." in "".join(map(ast.unparse, function.decorator_list))
        for node in ast.walk(function)
        if isinstance(node, ast.AugAssign)
    ]
    assert len(targets) > 10
    assert [(name, line) for name, line, target in targets if not isinstance(target, ast.Name)] == []
