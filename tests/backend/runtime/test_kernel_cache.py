"""The kernel cache: where it is, and that no damage to it stops a kernel or makes it compile for ever."""

import os
import sys
from types import SimpleNamespace

import pytest
import torch

from nerfsmith.backend.core.projection import project_points
from nerfsmith.backend.runtime import cache_dir, kernel_cache, windows_paths
from nerfsmith.backend.runtime.devices import start_kernels
from nerfsmith.datasets.cameras import Camera
from nerfsmith.datasets.errors import UserError


@pytest.fixture
def roots(tmp_path):
    """The user's cache folder and the system's temporary folder, both empty."""
    user, temporary = tmp_path / "home" / "Жанна", tmp_path / "tmp"
    temporary.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache_dir, "user_cache_path", lambda *_, **__: user)
        patch.setattr(cache_dir.tempfile, "gettempdir", lambda: str(temporary))
        patch.setattr(cache_dir, "_process_root", cache_dir._process_root.__wrapped__)
        yield user, temporary
    start_kernels("cpu")


def run_a_kernel():
    """Start the kernels, check one, and start them again, which writes the cache."""
    start_kernels("cpu")
    camera = Camera(torch.eye(4).double().numpy(), 40, 40, 10, 10, 20, 20)
    assert project_points(camera, torch.tensor([[1.0], [0.0], [-2.0]])).flatten().tolist() == [25, 20, 2]
    start_kernels("cpu")


def overwrite(path, offset):
    content = bytearray(path.read_bytes())
    content[offset : offset + 6] = b"\xff" * 6
    path.write_bytes(content)


def test_a_damaged_cache_is_rebuilt_and_an_intact_one_is_kept(roots):
    run_a_kernel()
    (index,), (kernel,) = (list(roots[0].rglob(pattern)) for pattern in ("*.qdb", "*.qdc"))
    size, lock = kernel.stat().st_size, index.with_suffix(".lock")
    os.utime(kernel, (1, 1))
    run_a_kernel()
    assert kernel.stat().st_mtime == 1  # it was loaded, and not compiled again
    damages = [
        lambda: overwrite(index, 30),  # the length of a key
        lambda: index.write_bytes(b""),
        lambda: overwrite(kernel, 200),
        kernel.unlink,
        lambda: (lock.touch(), os.utime(lock, (1, 1)), kernel.unlink()),
    ]
    for damage in damages:
        damage()
        run_a_kernel()
        assert kernel.stat().st_size == size and b"\xff" * 6 not in kernel.read_bytes()[200:206]
        assert kernel.stem.encode() in index.read_bytes() and not lock.exists()


def test_an_index_that_another_process_is_writing_is_left_alone(tmp_path):
    (tmp_path / "manager").mkdir()
    for name in ("qdcache.qdb", "qdcache.lock"):
        (tmp_path / "manager" / name).touch()
    kernel_cache.repair_cache(tmp_path)
    assert len(list(tmp_path.glob("*/*"))) == 2


def test_kernels_run_with_no_home_to_write_to(roots):
    user, temporary = roots
    user.parent.touch()  # a file in the way stops even root, which ignores a folder's rights
    run_a_kernel()
    assert len(list(temporary.rglob("*.qdc"))) == 1


def test_having_nowhere_to_write_is_explained(roots):
    roots[0].parent.touch()
    roots[1].rmdir()
    roots[1].touch()
    with pytest.raises(UserError, match="set the environment variable TMPDIR"):
        cache_dir.cache_dir("kernels")


def test_a_cache_with_a_read_only_file_is_not_used(roots, monkeypatch):
    (cache_dir.cache_dir("kernels") / "theirs").touch()
    monkeypatch.setattr(os, "access", lambda path, _: path.name != "theirs")
    assert cache_dir.cache_dir("kernels").is_relative_to(roots[1])


@pytest.mark.skipif(sys.platform == "win32", reason="each user has a temporary folder of their own there")
def test_a_temporary_folder_that_others_can_write_to_is_not_used(roots):
    roots[0].parent.touch()
    shared = cache_dir.cache_dir("kernels").parent
    shared.chmod(0o777)
    private = cache_dir.cache_dir("kernels").parent
    assert private != shared and private.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("user", "needs_utf8"), [("Jane", False), ("Жанна", True)])
def test_on_windows_a_name_outside_ascii_reaches_quadrants_as_utf8(monkeypatch, user, needs_utf8):
    calls = []
    library = SimpleNamespace(package_root=f"C:/Users/{user}", qd_python_core=SimpleNamespace(set_lib_dir=calls.append))
    monkeypatch.setattr(windows_paths, "quadrants_library", library)
    monkeypatch.setattr(windows_paths, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(windows_paths.locale, "setlocale", lambda _, name: calls.append(name))
    windows_paths.allow_unicode_paths(f"C:/Users/{user}/cache")
    bitcode = os.path.normpath(f"C:/Users/{user}/_lib/runtime").encode("utf-8")
    assert calls == ([".UTF-8", bitcode] if needs_utf8 else [])
