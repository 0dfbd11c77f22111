"""The space, the background and up: how they are set, told and stored, and the errors when no scene can be found."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import nerfsmith
from nerfsmith.backend.core.scene_space import Contraction, Ndc
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.train import job

QUICK = {"steps": 1, "device": "cpu"}
TINY_PAPER = {"preset": "paper", "method": nerfsmith.Method(width=16, rays=16), **QUICK}
SAID = "The scene is taken to be "
CHOICES = [
    ({}, "bounded, with a transparent background, and +z up."),
    ({"up": "0,2,0"}, "bounded, with a transparent background, and +y up."),
    ({"up": "-3,0,4"}, "bounded, with a transparent background, and -0.60,0.00,0.80 up."),
    ({"space": "unbounded"}, "unbounded, with a transparent background, and +z up."),
    ({"background": "scene"}, "unbounded, with its surroundings as the background, and +z up."),
    ({"background": "#2040FF", "up": "X"}, "bounded, with a flat #2040ff background, and +x up."),
]


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "nerfsmith", *arguments], capture_output=True, text=True)


def scene_lines(text):
    return [line.removeprefix(SAID) for line in text.splitlines() if line.startswith(SAID)]


def change_poses(folder, change):
    """`change` edits the training poses [views, 4, 4] in place."""
    content = json.loads((path := folder / "transforms_train.json").read_text())
    poses = np.array([frame["transform_matrix"] for frame in content["frames"]])
    change(poses)
    for frame, pose in zip(content["frames"], poses, strict=True):
        frame["transform_matrix"] = pose.tolist()
    path.write_text(json.dumps(content))


def put_on_colour(folder, colour):
    for path in folder.rglob("*.png"):
        with Image.open(path) as image:
            Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB").save(path)


@pytest.fixture
def dataset(balls_dataset, tmp_path):
    return shutil.copytree(balls_dataset, tmp_path / "dataset")


@pytest.mark.parametrize(("options", "line"), CHOICES)
def test_train_and_inspect_say_the_same_scene(balls_dataset, tmp_path, capsys, options, line):
    report = nerfsmith.inspect(balls_dataset, quiet=True, **options)
    assert report["scene"] == line
    nerfsmith.train(balls_dataset, tmp_path, downscale=2, **QUICK, **options)
    assert scene_lines(capsys.readouterr().err) == [line]
    config = Run.open(tmp_path).config
    stored = config.scene.space, config.scene.background_option, list(config.scene.up)
    assert stored == (report["space"], report["background"], report["up"])
    assert config.space.warp == (Contraction() if line.startswith("unbounded") else None)


def test_the_train_command_takes_the_options_and_a_negative_axis(balls_dataset, tmp_path):
    options = "--up", "-y", "--space", "unbounded", "--background", "white", "--keep-bad-views"
    done = command("train", balls_dataset, "--out", tmp_path, "--steps", "1", "--device", "cpu", *options)
    assert scene_lines(done.stderr) == ["unbounded, with a flat white background, and -y up."], done.stderr
    config = Run.open(tmp_path).config
    assert (config.scene.up, config.settings.keep_bad_views) == ((0, -1, 0), True)


@pytest.mark.parametrize(("given", "said"), [("-y", "-y"), ("-1,0,0", "-x")])
def test_the_inspect_command_takes_the_options_and_a_negative_axis(balls_dataset, given, said):
    done = command("inspect", balls_dataset, "--up", given, "--space", "bounded", "--background", "scene")
    lines = [line.split(maxsplit=1)[1] for line in done.stdout.splitlines() if line.startswith("Scene")]
    assert lines == [f"bounded, with its surroundings as the background, and {said} up."], done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"up": up}, rf"up is '{up}'\. .*-y") for up in ("top", "0,0,0", "0,1", "0,1,0,0", "nan,0,1", "inf,0,0", "")),
        *(({"background": text}, rf"background is '{text}'\. .*#rrggbb") for text in ("green", "#fff", "ffffff")),
        ({"background": "masks"}, "no masks.*--background"),
        ({"space": "big"}, "space is 'big'.*unbounded"),
    ],
)
def test_a_bad_value_is_named_and_nothing_is_written(balls_dataset, tmp_path, options, message):
    with pytest.raises(nerfsmith.UserError, match=message):
        nerfsmith.inspect(balls_dataset, quiet=True, **options)
    with pytest.raises(nerfsmith.UserError, match=message):
        nerfsmith.train(balls_dataset, tmp_path / "run", quiet=True, **QUICK, **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("name", "option"), [("train", ("--up", "0,0,0")), ("inspect", ("--background", "green"))])
def test_a_command_exits_2_for_a_bad_value(balls_dataset, tmp_path, name, option):
    done = command(name, balls_dataset, *option, *(("--out", tmp_path / "run") if name == "train" else ()))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert f"{option[0][2:]} is '{option[1]}'" in done.stderr


def test_resuming_scoring_and_rendering_use_the_stored_scene(dataset, tmp_path, capsys, monkeypatch):
    """The masks are all that hides the green, so a score that forgot them would compare it with white."""
    for split in ("train", "val", "test"):
        content = json.loads((path := dataset / f"transforms_{split}.json").read_text())
        for frame in content["frames"]:
            frame["mask_path"] = f"{frame['file_path']}.mask.bmp"
            with Image.open(dataset / f"{frame['file_path']}.png") as image:
                image.getchannel("A").save(dataset / frame["mask_path"])
        path.write_text(json.dumps(content))
    put_on_colour(dataset, "green")
    run = tmp_path / "run"
    nerfsmith.train(dataset, run, steps=50, device="cpu", background="masks", up="-y", quiet=True)

    monkeypatch.setattr(job, "describe_scene", lambda *_: pytest.fail("The scene was decided again."))
    nerfsmith.train(dataset, run, steps=60, resume=True)
    assert scene_lines(capsys.readouterr().err) == ["bounded, with the background cut away by its masks, and -y up."]
    with pytest.raises(nerfsmith.UserError, match="trained with up -y"):
        nerfsmith.train(dataset, run, steps=70, resume=True, up="+z")

    assert nerfsmith.evaluate(run, quiet=True)["psnr"] > 20
    upright = np.array(nerfsmith.render(run, tmp_path / "orbit", orbit=3, quiet=True)["upright"])
    assert upright[:3, :3] @ [0, -1, 0] == pytest.approx([0, 0, 1])
    frames = json.loads((tmp_path / "orbit" / "transforms.json").read_text())["frames"]
    poses = np.array([frame["transform_matrix"] for frame in frames])
    assert np.ptp(poses[:, 1, 3]) < 1e-4 < np.ptp(poses[:, 2, 3]) and (poses[:, 1, 1] < -0.5).all()


@pytest.mark.parametrize("all_round", [False, True])
def test_paper_uses_ndc_for_llff_only_if_it_faces_forward(balls, tmp_path, capsys, all_round):
    balls.write_llff(dataset := tmp_path / "dataset")
    if all_round:
        table = np.load(dataset / "poses_bounds.npy")
        for row, angle in zip(table, np.linspace(0, 2 * np.pi, len(table), endpoint=False), strict=True):
            pose = row[:15].reshape(3, 5)[:2, :4]
            pose[:] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] @ pose
        np.save(dataset / "poses_bounds.npy", table)
    nerfsmith.train(dataset, tmp_path / "run", **TINY_PAPER)
    assert scene_lines(capsys.readouterr().err)[0].startswith("bounded" if all_round else "forward-facing")
    space = Run.open(tmp_path / "run").config.space
    assert type(space.warp) is (type(None) if all_round else Ndc)
    if all_round:  # the file's bounds are 3 and 6, which the released code scales by 1 / (0.75 × 3)
        assert (space.near, space.far) == pytest.approx((0.9 * 3 / 2.25, 6 / 2.25))


def test_a_wrong_centre_is_named_with_the_subjects_place(balls, tmp_path):
    dataset = balls.write(tmp_path / "dataset", shift=(5, 6, 7))
    with pytest.raises(nerfsmith.UserError, match=r"holds none of the subject.*--centre and --radius") as caught:
        nerfsmith.train(dataset, tmp_path / "run", centre=(0, 0, 0), radius=1, quiet=True, **QUICK)
    place = caught.value.cause.rstrip(".").split()[-3:]
    assert balls.distance(np.array([list(map(float, place))]) - (5, 6, 7)) < 0


@pytest.mark.parametrize(
    ("mode", "colour", "cause"),
    [("RGBA", (0, 0, 0, 0), "fully transparent"), ("RGB", "black", "blank"), ("RGB", "white", "blank")],
)
def test_blank_images_are_named_as_the_cause(dataset, tmp_path, mode, colour, cause):
    for path in dataset.glob("train/*.png"):
        Image.new(mode, (48, 48), colour).save(path)
    with pytest.raises(nerfsmith.UserError, match=rf"Every training image, such as .*r_0\.png, is {cause}"):
        nerfsmith.train(dataset, tmp_path / "run", quiet=True, **QUICK)


def test_a_stray_camera_does_not_change_the_bounds(balls_dataset, dataset, tmp_path):
    def move_one_away(poses):
        poses[4, :3, 3] = 3000, -2000, 500

    change_poses(dataset, move_one_away)
    spaces = []
    for name, folder in (("clean", balls_dataset), ("stray", dataset)):
        nerfsmith.train(folder, tmp_path / name, quiet=True, **QUICK)
        spaces.append(Run.open(tmp_path / name).config.space)
    clean, stray = spaces
    assert stray.warp is None and stray.centre == pytest.approx(clean.centre, abs=0.1)
    assert stray.scale == pytest.approx(clean.scale, rel=0.1)


def test_a_room_shot_outward_is_unbounded_and_is_named_as_the_cause_if_it_is_given_bounds(dataset, tmp_path):
    def look_outward(poses):
        poses[:, :3, 3] *= -0.1

    change_poses(dataset, look_outward)
    random = np.random.default_rng(0)
    for path in dataset.glob("train/*.png"):
        Image.fromarray(random.integers(256, size=(48, 48, 3), dtype=np.uint8)).save(path)
    for options in ({"space": "bounded"}, {"preset": "nerf"}):
        with pytest.raises(nerfsmith.UserError, match=r"cannot be bounded.*--space unbounded.*meant to look outward"):
            nerfsmith.train(dataset, tmp_path / "run", quiet=True, **QUICK, **options)
    nerfsmith.train(dataset, tmp_path / "run", quiet=True, **QUICK)
    assert Run.open(tmp_path / "run").config.space.warp == Contraction()
