"""Where compiled kernels are kept between processes."""

import functools
import hashlib
import warnings
from pathlib import Path

from quadrants.lang.impl import default_cfg

# Quadrants warns that it does not notice when a constant changes. Here a changed file means another folder.
warnings.filterwarnings("ignore", r".*\[PURE\.VIOLATION\]")

_ROOT = Path(default_cfg().offline_cache_file_path).parent / "nerfsmith"


@functools.cache
def kernel_cache() -> Path:
    """A folder named after the source of the kernels and of the constants that they read."""
    backend, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted(backend.glob("*.py")) + sorted(backend.glob("grid/*.py")):
        source = path.read_bytes()
        if path.parent.name == "grid" or b"@qd." in source:
            digest.update(source)
    return _ROOT / digest.hexdigest()[:16]
