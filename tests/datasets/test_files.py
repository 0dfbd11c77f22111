import errno

import pytest

from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.files import replacing


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    target = tmp_path / "field.bin"
    target.write_text("good")
    with pytest.raises(UserError, match="No space left"), replacing(target) as draft:
        draft.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "good"
