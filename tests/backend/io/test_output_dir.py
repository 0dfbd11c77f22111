from pathlib import Path

from nerfsmith.backend.io.output_dir import folder_names


def test_scenes_with_the_same_name_get_different_folders():
    names = {"a/x.glb": "a-x.glb", "b/X.glb": "b-X.glb", "b/x.obj": "x.obj", "b/y.obj": "y", "b/...glb": "...glb"}
    assert folder_names([*map(Path, names), Path("a/x.glb")], "scenes", lambda path: path.stem) == {
        Path(key): names[key] for key in names
    }
