"""Stopping, killing and sharding a capture, and protecting the user's files in its folder."""

import json
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from nerfsmith.backend.jobs.capture import start_blender
from nerfsmith.backend.runtime.events import Progress
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.files import lock_folder
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

TINY = {"views": "4,1,2", "resolution": "16", "samples": 2}
RECORD = "capture.nerfsmith"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def image_stamps(folder):
    """Return each image's inode and modification time, which change if it is rendered again."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob("*/r_*.png")}


@pytest.fixture(scope="module")
def scene(models):
    return models / "cube.blend"


@pytest.fixture(scope="module")
def reference(blender, scene, tmp_path_factory):
    """The folder of an uninterrupted capture."""
    out = tmp_path_factory.mktemp("whole")
    blender.capture(scene, out, **TINY)
    return out


def test_a_stopped_capture_resumes_to_the_same_files_and_renders_no_view_twice(blender, scene, reference, tmp_path):
    blender.capture(scene, tmp_path, stop_after=2, **TINY)
    assert sorted(contents(tmp_path)) == [RECORD, "train/r_0.png", "train/r_1.png"]
    early = image_stamps(tmp_path)
    blender.capture(scene, tmp_path, stop_after=5, **TINY)
    assert list(read_synthetic(tmp_path).splits) == ["train"]
    (tmp_path / "val" / "r_0.png").write_bytes(
        contents(reference)["val/r_0.png"][:-20]
    )  # truncated, as after a power cut
    assert "4 of 7 views were rendered earlier" in blender.capture(scene, tmp_path, **TINY)[-1]
    assert contents(tmp_path) == contents(reference) and early.items() <= image_stamps(tmp_path).items()


def test_passes_and_formats_are_added_to_a_finished_capture_without_rendering_it_again(
    blender, scene, reference, tmp_path
):
    shutil.copytree(reference, tmp_path, dirs_exist_ok=True)
    before = image_stamps(tmp_path)
    blender.capture(scene, tmp_path, passes=["depth"], formats=["nerfstudio"], **TINY)
    assert image_stamps(tmp_path) == before and (tmp_path / "nerfstudio" / "transforms.json").exists()
    assert all(view.depth.exists() for view in read_synthetic(tmp_path).views)
    blender.capture(scene, tmp_path, overwrite=True, **TINY)
    assert contents(tmp_path) == contents(reference) and not (tmp_path / "nerfstudio").exists()


@pytest.mark.parametrize("numbers", [(2, 1, 3), (0, 1, 2)])
def test_shards_add_up_to_the_whole_and_the_last_writes_the_transforms(blender, scene, reference, tmp_path, numbers):
    for number in numbers:
        assert not (tmp_path / "transforms_test.json").exists()
        before = image_stamps(tmp_path)
        blender.capture(scene, tmp_path, shard=f"{number}/3", overwrite=True, **TINY)
        assert before.items() < image_stamps(tmp_path).items() and len(image_stamps(tmp_path)) - len(before) <= 3
    assert contents(tmp_path) == contents(reference)


def test_a_changed_setting_scene_or_texture_is_not_mixed_in(blender, tmp_path):
    scene, image, out = tmp_path / "scene.blend", tmp_path / "wood.png", tmp_path / "out"
    blender.textured(scene, image, [1, 0, 0])
    blender.capture(scene, out, stop_after=1, **TINY)
    before = contents(out)
    with pytest.raises(UserError, match=r"with samples 2, not 3.*--overwrite"):
        blender.capture(scene, out, **TINY | {"samples": 3})
    blender.image_file(image, [0, 1, 0])
    with pytest.raises(UserError, match="before a change"):
        blender.capture(scene, out, **TINY)
    blender.image_file(image, [1, 0, 0])
    blender.capture(scene, out, stop_after=1, **TINY)
    blender.scripted(scene)
    with pytest.raises(UserError, match="before a change"):
        blender.capture(scene, out, **TINY)
    assert contents(out) == before


@pytest.mark.parametrize(("name", "companion"), [("cube.gltf", "cube.bin"), ("cube.obj", "cube.mtl")])
def test_a_model_may_move_but_its_other_files_may_not_change(blender, models, tmp_path, name, companion):
    moved = shutil.copytree(models, tmp_path / "moved")
    blender.capture(models / name, tmp_path / "out", stop_after=1, **TINY)
    blender.capture(moved / name, tmp_path / "out", stop_after=2, **TINY)
    with (moved / companion).open("ab") as file:
        file.write(b"\n\n\n\n")
    with pytest.raises(UserError, match="before a change"):
        blender.capture(moved / name, tmp_path / "out", **TINY)


def test_only_its_own_files_are_replaced(blender, scene, reference, tmp_path):
    shutil.copytree(reference, tmp_path, dirs_exist_ok=True)
    (tmp_path / "train" / "r_4.png").write_text("mine")
    with pytest.raises(UserError, match=r"r_4\.png is in the way"):
        blender.capture(scene, tmp_path, overwrite=True, **TINY | {"views": "5,0,0"})
    blender.capture(scene, tmp_path, overwrite=True, **TINY | {"views": "1,0,0"})
    assert sorted(contents(tmp_path)) == [RECORD, "train/r_0.png", "train/r_4.png", "transforms_train.json"]
    assert contents(tmp_path)["train/r_4.png"] == b"mine"


def test_a_folder_of_other_files_is_refused(blender, scene, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not a capture"):
        blender.capture(scene, tmp_path, overwrite=True, **TINY)


def test_a_record_of_format_1_still_says_which_files_are_its_own(blender, scene, reference, tmp_path):
    shutil.copytree(reference, tmp_path, dirs_exist_ok=True)
    settings = TINY | {"held_out_samples": None, "denoise": False, "layout": "hemisphere", "subject": [], "seed": 0}
    (tmp_path / RECORD).write_text(json.dumps({"version": 1, "settings": settings}))
    with pytest.raises(UserError, match=r"older nerfsmith.*--overwrite"):
        blender.capture(scene, tmp_path, **TINY)
    blender.capture(scene, tmp_path, overwrite=True, **TINY | {"views": "1,0,0"})
    assert sorted(contents(tmp_path)) == [RECORD, "train/r_0.png", "transforms_train.json"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 3}, "format version 3"), ({"files": ["../notes.txt"]}, "lead out"), ({"files": 7}, "damaged")],
)
def test_a_record_that_cannot_be_trusted_is_refused_by_name(blender, scene, reference, tmp_path, change, cause):
    out = shutil.copytree(reference, tmp_path / "out")
    (tmp_path / "notes.txt").write_text("mine")
    (out / RECORD).write_text(json.dumps(json.loads((out / RECORD).read_text()) | change))
    before = contents(tmp_path)
    with pytest.raises(UserError, match=rf"{RECORD} .*{cause}"):
        blender.capture(scene, out, overwrite=True, **TINY)
    assert contents(tmp_path) == before


def test_a_link_does_not_lead_writes_out_of_the_folder(blender, scene, reference, tmp_path):
    out, elsewhere = shutil.copytree(reference, tmp_path / "out"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    (out / "depth").symlink_to(elsewhere)
    with pytest.raises(UserError, match="lead out"):
        blender.capture(scene, out, passes=["depth"], **TINY)
    assert not list(elsewhere.iterdir())


@pytest.mark.parametrize(
    ("running", "second"), [("1-of-1", None), ("2-of-3", "2/3"), ("2-of-3", None), ("1-of-1", "1/2")]
)
def test_two_processes_never_render_the_same_views(blender, scene, tmp_path, running, second):
    with lock_folder(tmp_path, f"shard-{running}"), pytest.raises(UserError, match="Another process"):
        blender.capture(scene, tmp_path, shard=second, **TINY)
    assert not contents(tmp_path)


def test_a_shard_works_beside_another_but_does_not_replace_its_capture(blender, scene, tmp_path):
    with lock_folder(tmp_path, "shard-1-of-2"):
        blender.capture(scene, tmp_path, shard="2/2", **TINY)
        with pytest.raises(UserError, match="Another process"):
            blender.capture(scene, tmp_path, shard="2/2", overwrite=True, **TINY | {"seed": 1})
    assert len(image_stamps(tmp_path)) == 3


def test_a_folder_that_cannot_be_written_is_named_before_rendering(blender, scene, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"Cannot write .*file/out"):
        blender.capture(scene, tmp_path / "file" / "out", **TINY)


def test_a_full_disk_is_named_and_costs_nothing_that_was_rendered(blender, scene, reference, tmp_path):
    blender.capture(scene, tmp_path, stop_after=2, **TINY)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"r_2\.png: No space left"):
        blender.capture_on_a_full_disk(scene, tmp_path, **TINY)
    assert contents(tmp_path) == before
    blender.capture(scene, tmp_path, **TINY)
    assert contents(tmp_path) == contents(reference)


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_a_killed_capture_loses_at_most_the_view_being_rendered(blender, scene, tmp_path, kills):
    """Kills come at random times: while the scene loads, and while images, passes or points are rendered."""
    views, out, rng = f"{2 * kills + 6},2,2", tmp_path / "out", random.Random(0)
    settings = {"views": views, "resolution": "96", "samples": 4, "passes": ["depth"], "formats": ["colmap"]}
    task = {"task": "capture", "scene": scene, "out": out, "settings": settings, "overwrite": False, "shard": {}}
    for _ in range(kills):
        before, worker = image_stamps(out), start_blender(task, None, tmp_path)
        wanted, events = rng.randint(1, 8), []
        while len(events) < wanted and worker.alive:
            events += worker.poll(0)
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.03))
        worker.process.send_signal(signal.SIGKILL)
        worker.kill()
        progress = [event for event in events + worker.poll(0) if isinstance(event, Progress) and event.fraction]
        reported = sum(event.stage == "Capturing" for event in progress)
        assert before.items() <= image_stamps(out).items() and len(image_stamps(out)) - len(before) >= reported
    assert image_stamps(out)
    blender.capture(scene, out, **settings)
    blender.capture(scene, tmp_path / "unbroken", **settings)
    assert contents(out) == contents(tmp_path / "unbroken")


def test_many_scenes_with_odd_names_share_their_poses_and_survive_a_failure(blender, models, tmp_path):
    names = ["-a 'b' \"c\" $(d) [立方].glb", "broken.glb", "second.obj"]
    shutil.copy(models / "cube.glb", tmp_path / names[0])
    (tmp_path / names[1]).write_text("not a model")
    shutil.copy(models / "cube.obj", tmp_path / names[2])
    options = ["--out=-ü ;&", "--views", "2,0,1", "--resolution", "8", "--samples", "1", "--subject=Cube"]
    command = [sys.executable, "-P", "-m", "nerfsmith", "capture", *(f"./{name}" for name in names), *options]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert "broken.glb" in ended.stderr.partition("1 of 3 scenes failed")[2]
    first, second = (read_synthetic(folder) for folder in sorted((tmp_path / "-ü ;&").iterdir()))
    assert [view.camera.position.tolist() for view in first.views] == [v.camera.position.tolist() for v in second.views]
