"""The folder in which Quadrants caches compiled kernels, and its repair.

Quadrants trusts its cache. A damaged index makes it run out of memory or crash. A damaged kernel, or a lock that a
killed process left, makes it compile again in every command. The file layouts here are those of the pinned version.
"""

import functools
import hashlib
import struct
import time
import warnings
from contextlib import suppress
from pathlib import Path

from .cache_dir import cache_dir

PACKAGE = Path(__file__).parents[2]
# These have no kernels, but kernels read their constants. A test finds any that is missing here.
CONSTANT_SOURCES = (
    "backend/fields/grid/bitsets.py",
    "backend/fields/splats/gaussians.py",
    "backend/fields/splats/harmonics.py",
)
STALE_LOCK_SECONDS = 60  # Quadrants holds a lock only while it reads or writes the cache

INDEX_HEADER = struct.Struct("<Q6x8xQ")  # the file's size, a version, the kernels' total size, and their number
KEY_LENGTH = struct.Struct("<Q")
INDEX_ENTRY_END = struct.Struct("<Q16x")  # after two copies of the key: the kernel's size, and two dates
KERNEL_HEADER = struct.Struct("<8xQQ")  # a signature, the architecture, and the sizes of the two parts that follow

# Quadrants warns that its cache does not notice when a constant changes. The folder's name does change.
warnings.filterwarnings("ignore", r".*\[PURE\.VIOLATION\]")
# Kernels share some plain arithmetic with torch code, which needs none of what Quadrants does to its own functions.
warnings.filterwarnings("ignore", r".*Calling non-quadrants function .(sh_basis|rotation_matrix)")
# It also warns about the damaged entries that it replaces by itself.
warnings.filterwarnings("ignore", "Failed to (parse|read from)( L1)? cache", module="quadrants")


def kernel_cache() -> Path:
    """Return the cache folder, once it is safe for Quadrants to read and write."""
    folder = cache_dir(f"kernels/{_sources_hash()}")
    repair_cache(folder)
    return folder


def kernel_sources() -> list[Path]:
    """Every file that a compiled kernel depends on."""
    with_kernels = (path for path in (PACKAGE / "backend").rglob("*.py") if b"\nimport quadrants" in path.read_bytes())
    return sorted([*with_kernels, *(PACKAGE / name for name in CONSTANT_SOURCES)])


def repair_cache(folder: Path) -> None:
    """Remove stale locks, and any index that is damaged or lists a damaged kernel. Its kernels are compiled again."""
    for lock in folder.glob("*/*.lock"):
        with suppress(OSError):
            if abs(time.time() - lock.stat().st_mtime) > STALE_LOCK_SECONDS:
                lock.unlink()
    for index in folder.glob("*/*.qdb"):
        with suppress(OSError):
            # An index may only seem damaged while another process writes it, so it is read again before it is removed.
            if not _is_intact(index) and not index.with_suffix(".lock").exists() and not _is_intact(index):
                index.unlink()


@functools.cache
def _sources_hash() -> str:
    """The folder is named after this, so that an edit never loads a stale kernel."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in kernel_sources())).hexdigest()[:16]


def _is_intact(index: Path) -> bool:
    try:
        sizes = _read_index(index.read_bytes())
        if index.stem == "ptxcache":  # CUDA's assembly has no checksum
            return all(index.with_name(f"{key}.ptx").stat().st_size == size for key, size in sizes.items())
        return all(_matches_checksum(index.with_name(f"{key}.qdc").read_bytes()) for key in sizes)
    except (OSError, OverflowError, ValueError, struct.error):
        return False


def _read_index(content: bytes) -> dict[str, int]:
    """Return the size of each kernel's file by its key. Damage raises a ValueError, OverflowError or struct.error."""
    (total, count), offset, sizes = INDEX_HEADER.unpack_from(content), INDEX_HEADER.size, {}
    for _ in range(count):
        end = offset + KEY_LENGTH.size + KEY_LENGTH.unpack_from(content, offset)[0]
        key = content[offset:end]
        if not content.startswith(key, end):
            raise ValueError("a key differs from its copy")
        (sizes[key[KEY_LENGTH.size :].decode()],) = INDEX_ENTRY_END.unpack_from(content, end + len(key))
        offset = end + len(key) + INDEX_ENTRY_END.size
    if not offset == total == len(content):
        raise ValueError("the index has the wrong size")
    return sizes


def _matches_checksum(kernel: bytes) -> bool:
    end = KERNEL_HEADER.size + sum(KERNEL_HEADER.unpack_from(kernel))
    return hashlib.sha256(kernel[KERNEL_HEADER.size : end]).hexdigest().encode() == kernel[end:]
