"""Backends that misbehave, and .blend files that cannot be trusted."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are scripts")

PRELUDE = """
import json, pathlib, sys
pathlib.Path(__file__).with_name("started").touch()
events = open(sys.argv[-1], "a", buffering=1)
def answer(event, **content):
    print(json.dumps({"id": json.loads(input())["id"], "event": event, **content}), file=events)
"""
RESULT = {"finished": True, "saved": True, "steps": 7, "seconds": 1, "psnr": None, "held_out_psnr": None}
RESULT |= {"left_out": [], "warnings": []}
STAND_INS = {
    "dies": "answer('Finished'); input(); sys.exit('Illegal instruction')",
    "hangs": "answer('Finished'); answer('Progress', stage='Training', fraction=0.5); input()",
    "older": "answer('Failed', message='The add-on speaks protocol 2 and this backend speaks 1.'); sys.stdin.read()",
    "chatters": f"""
print("Loading", flush=True)
events.write('warning\\n[1]\\n{{"id": 1}}\\n')
answer('Finished'); answer('Finished', result={RESULT}); sys.stdin.read()
""",
}


def environment_with(folder, source):
    """Create an environment whose `nerfsmith` program is a stand-in script with this source."""
    program = folder / "bin" / "nerfsmith"
    program.parent.mkdir(parents=True)
    program.write_text(f"#!{sys.executable}{PRELUDE}{source}")
    program.chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def seen(in_blender, archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backends")
    environments = {name: environment_with(folder / name, source) for name, source in STAND_INS.items()}
    return in_blender("robustness.py", "bad_backends", archive, environments, folder)


def test_a_backend_that_dies_is_reported_with_its_stderr(seen):
    assert "ended early with exit code 1" in seen["dies"]["error"]
    assert "Illegal instruction" in seen["dies"]["error"]


def test_a_backend_that_hangs_is_noticed_and_can_be_ended(seen):
    assert seen["stuck"]
    assert seen["hangs"]["error"].startswith("The backend was ended.")


def test_a_backend_of_another_version_is_named(seen):
    assert "this backend speaks 1" in seen["older"]["error"]


def test_a_backend_works_after_earlier_failures_and_its_stray_output_is_ignored(seen):
    assert seen["chatters"] == {"error": "", "notices": ["Trained run-001-fast: 7 steps in 1 s."], "log": "Loading\n"}


def test_a_file_cannot_choose_the_program(in_blender, archive, tmp_path):
    environment = environment_with(tmp_path / ".venv", "")
    seen = in_blender("robustness.py", "hostile_file", archive, environment, tmp_path)
    assert all(seen["refusals"])
    assert not seen["started"]
    assert not (environment / "bin" / "started").exists()
