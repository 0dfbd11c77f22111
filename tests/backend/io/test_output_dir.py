from pathlib import Path

from nerfsmith.backend.io.output_dir import folder_names


def test_scenes_of_one_name_get_folders_of_their_own():
    names = {"a/x.glb": "a-x.glb", "b/X.glb": "b-X.glb", "b/x.obj": "x.obj", "b/y.obj": "y", "b/...glb": "...glb"}
    assert folder_names([*map(Path, names), Path("a/x.glb")], "scenes", lambda path: path.stem) == {
        Path(key): names[key] for key in names
    }
