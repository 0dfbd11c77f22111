import errno
import subprocess
import sys

import pytest

from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.files import MAX_JSON_BYTES, atomic_write, lock_folder, read_json, remove_temp_files


def test_a_failed_write_leaves_the_old_file_and_no_temp_file(tmp_path):
    target = tmp_path / "field.bin"
    target.write_text("good")
    with pytest.raises(UserError, match="No space left"), atomic_write(target) as temp_file:
        temp_file.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "good"


HOLD_LOCK_SCRIPT = """
import sys
from pathlib import Path
from nerfsmith.datasets.files import atomic_write, lock_folder
folder = Path(sys.argv[1])
with lock_folder(folder), atomic_write(folder / "a [1].b.png") as one, atomic_write(folder / "plain") as other:
    one.touch(), other.touch()
    print(flush=True)
    input()
"""


def test_a_lock_keeps_others_out_until_its_process_is_killed_and_its_temp_files_can_be_cleared(tmp_path):
    mine = tmp_path / ".mine.partial.png"
    mine.touch()
    with subprocess.Popen([sys.executable, "-c", HOLD_LOCK_SCRIPT, tmp_path], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        with pytest.raises(UserError, match="Another process"), lock_folder(tmp_path):
            pass
        with lock_folder(tmp_path, "shard-2"):
            pass
        holder.kill()
    with lock_folder(tmp_path):
        remove_temp_files(tmp_path, of={"a [1].b.png"})
        assert {path.name for path in tmp_path.glob("*.partial*")} == {mine.name, f".plain.{holder.pid}.partial"}
        remove_temp_files(tmp_path)
    assert list(tmp_path.iterdir()) == [mine]


def test_a_lock_removes_the_empty_folders_that_it_created(tmp_path):
    with lock_folder(tmp_path / "new" / "run"):
        assert (tmp_path / "new" / "run").is_dir()
    assert tmp_path.is_dir() and not list(tmp_path.iterdir())


def test_json_that_is_too_deep_or_too_large_is_refused(tmp_path):
    path = tmp_path / "transforms.json"
    path.write_text("[" * 200_000)
    with pytest.raises(UserError, match="not valid JSON"):
        read_json(path)
    with path.open("wb") as file:
        file.truncate(MAX_JSON_BYTES + 1)
    with pytest.raises(UserError, match="over the limit"):
        read_json(path)
