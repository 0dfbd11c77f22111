import pytest

import nerfsmith
from nerfsmith.backend.runs.run import Run


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (lambda out: nerfsmith.export("run", out / "mesh.ply"), ["--resolution"]),
        (lambda out: nerfsmith.render("run", out, orbit=1), ["--downscale"]),
        (lambda out: nerfsmith.evaluate("run"), []),
    ],
)
@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory")])
def test_out_of_memory_names_only_options_that_the_command_has(tmp_path, monkeypatch, command, options, error):
    def fail(folder):
        raise error

    monkeypatch.setattr(Run, "open", fail)
    with pytest.raises(nerfsmith.UserError, match="Out of memory") as raised:
        command(tmp_path)
    named = [word.rstrip(".") for word in str(raised.value).split() if word.startswith("--")]
    assert named == options + ["--device"] * isinstance(error, RuntimeError)
