"""Letting Quadrants open paths with any characters on Windows, such as those under a user's name."""

import locale
import sys
from contextlib import suppress
from pathlib import Path

from quadrants._lib import utils as quadrants_library


def allow_unicode_paths(cache: str) -> None:
    """Make Quadrants' own folder and `cache` readable by its C++ code. Call this before it starts.

    That code opens files through the C runtime, which takes a path to be in the ANSI code page unless the C locale is
    UTF-8. Python's own files and encodings do not depend on that locale on Windows.
    """
    bitcode = str(Path(quadrants_library.package_root, "_lib", "runtime"))
    if sys.platform == "win32" and not (bitcode + cache).isascii():
        with suppress(locale.Error):  # Windows has had this locale since 2018
            locale.setlocale(locale.LC_CTYPE, ".UTF-8")
            quadrants_library.qd_python_core.set_lib_dir(bitcode.encode())
