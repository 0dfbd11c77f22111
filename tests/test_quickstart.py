import runpy
from pathlib import Path

python_version_problem = runpy.run_path(Path(__file__).parents[1] / "tools" / "quickstart.py")["python_version_problem"]


def test_a_python_without_bpy_is_told_the_ways_forward_and_can_still_train():
    assert "3.11 or 3.13" in python_version_problem("3.12", needs_blender=True)
    assert "--blender" in python_version_problem("3.12", needs_blender=True)
    assert "does not run on Python 3.14" in python_version_problem("3.14", needs_blender=False)
    assert not python_version_problem("3.12", needs_blender=False)
    assert not python_version_problem("3.11", needs_blender=True)
