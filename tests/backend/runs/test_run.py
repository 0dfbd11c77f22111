"""The run folder under kills, full disks, rival processes and damage."""

import json
import multiprocessing
import random
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import nerfsmith
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.core.state import section
from nerfsmith.backend.io import checkpoint_files
from nerfsmith.backend.protocol.requests import Train
from nerfsmith.backend.runs.run import FIELD, RESUME, Run
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.backend.train import job as training
from nerfsmith.datasets import files

STORED = Path(__file__).parents[2] / "fixtures" / "version_1"
DATASET = STORED / "dataset"
ENTRIES = {"cameras", "config.json", "history.jsonl", FIELD, RESUME}
TINY = {"preset": "paper", "device": "cpu", "quiet": True, "seed": 1}
TINY["method"] = nerfsmith.Method(width=16, layers=2, rays=128, coarse_samples=12, fine_samples=12, rate=5e-3)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def entries(folder):
    return {path.name for path in folder.iterdir()}


def step_of_whole_run(folder):
    """Fails unless the config, the field, the resume file and the history are of one checkpoint."""
    run = Run.open(folder)
    run.read_field(select_hardware("cpu"))
    weights, resumable = (
        section("model", state) for state in (run.read_state(FIELD), section("field", run.read_state(RESUME)))
    )
    torch.testing.assert_close(weights, resumable, rtol=0, atol=0)
    step, history = run.read_position().step, (folder / "history.jsonl")
    if step and run.config.id:  # format 1 did not record the last step
        assert json.loads(history.read_text().splitlines()[-1])["step"] == step
    return step


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    nerfsmith.train(DATASET, folder, steps=30, **TINY)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def test_at_every_moment_of_an_overwrite_the_folder_holds_the_old_run_or_the_new(tmp_path, monkeypatch):
    run, dataset = shutil.copytree(STORED / "nerf", tmp_path / "run"), shutil.copytree(DATASET, tmp_path / "data")
    (dataset / "transforms_val.json").unlink()
    moments = []

    def snapshot_before(operation):
        def watched(path, *arguments, **options):
            moments.append(shutil.copytree(run, tmp_path / str(len(moments))))
            return operation(path, *arguments, **options)

        return watched

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "touch"):
            patch.setattr(Path, name, snapshot_before(getattr(Path, name)))
        nerfsmith.train(dataset, run, overwrite=True, steps=30, **TINY)
    assert any(checkpoint_files.PARTIAL in entries(each) for each in moments)
    assert any(checkpoint_files.READY in entries(each) for each in moments)
    found = set()
    for each in moments:
        step, opened = step_of_whole_run(each), Run.open(each)
        found.add((opened.config.settings.preset, step, "val" in opened.read_cameras().splits))
        nerfsmith.train(DATASET if step == 400 else dataset, each, resume=True, quiet=True)
        assert entries(each) == ENTRIES
    assert found == {("nerf", 400, True), ("paper", 30, False)}


@posix
@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_training_survives_twenty_kills(tmp_path, preset):
    context, chance, run = multiprocessing.get_context("forkserver"), random.Random(0), tmp_path / "run"
    context.set_forkserver_preload(["nerfsmith.backend.api", "nerfsmith.backend.train.job"])
    settings = (TINY if preset == "paper" else {"device": "cpu", "quiet": True}) | {"steps": 500}
    steps, inside_saves = [0], 0
    for _ in range(20):
        options = settings | {"checkpoint_seconds": 0.002, "resume": run.exists()}
        process = context.Process(target=nerfsmith.train, args=(DATASET, run), kwargs=options)
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        last_save = (run / RESUME).stat().st_mtime_ns if run.exists() else 0
        process.start()
        while process.is_alive() and not ((run / RESUME).exists() and (run / RESUME).stat().st_mtime_ns != last_save):
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.15))
        process.kill()
        process.join()
        assert process.exitcode == -9
        inside_saves += bool({checkpoint_files.PARTIAL, checkpoint_files.READY} & entries(run))
        steps.append(step_of_whole_run(shutil.copytree(run, tmp_path / "copy")))
    print(f"{inside_saves} kills fell inside a save; steps {steps}")
    assert inside_saves and steps == sorted(steps) and steps[-1] > 10
    assert nerfsmith.train(DATASET, run, resume=True, checkpoint_seconds=10, quiet=True)["finished"]
    assert entries(run) == ENTRIES
    if preset == "paper":
        nerfsmith.train(DATASET, tmp_path / "unbroken", **settings)
        torch.testing.assert_close(load_file(run / FIELD), load_file(tmp_path / "unbroken" / FIELD), rtol=0, atol=0)


def test_a_folder_left_before_the_first_checkpoint_resumes_from_the_start(run, tmp_path):
    for name in (FIELD, RESUME):
        (run / name).unlink()
    assert nerfsmith.train(DATASET, run, resume=True, quiet=True)["steps"] == step_of_whole_run(run) == 30
    with pytest.raises(nerfsmith.UserError, match="nothing to resume"):
        nerfsmith.train(DATASET, tmp_path / "new", resume=True)
    (tmp_path / "new" / checkpoint_files.PARTIAL).mkdir(parents=True)
    assert nerfsmith.train(DATASET, tmp_path / "new", resume=True, steps=2, **TINY)["finished"]
    assert entries(tmp_path / "new") == ENTRIES


@posix
def test_a_write_that_fails_halfway_leaves_the_last_checkpoint(run):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    job = training.train(Train(DATASET, run, TrainSettings(steps=32), resume=True))
    resource.setrlimit(resource.RLIMIT_FSIZE, ((run / FIELD).stat().st_size + 1000, limits[1]))
    try:
        with pytest.raises(nerfsmith.UserError, match=r"Cannot write .*run: File too large"):
            list(job)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert step_of_whole_run(run) == 30 and entries(run) == ENTRIES


ON_A_SMALL_DISK = """
mount -t tmpfs -o size=1m none "$1" && cp -r "$2" "$1/run" || exit 1
cat /dev/zero > "$1/filler" 2> /dev/null
"$3" -m nerfsmith train "$4" --out "$1/run" --resume --steps 32; echo "exit $?"
mount -o remount,ro "$1"
"$3" -m nerfsmith train "$4" --out "$1/run" --overwrite; echo "exit $?"
"$3" -m nerfsmith eval "$1/run" --json > /dev/null; echo "exit $?"
diff -r "$2" "$1/run" && echo whole
"""


@pytest.mark.slow
def test_a_full_disk_and_a_read_only_one_are_named_and_harm_nothing(run, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a private mount namespace")
    (tmp_path / "disk").mkdir()
    command = [*private, "sh", "-c", ON_A_SMALL_DISK, "sh", tmp_path / "disk", run, sys.executable, DATASET]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["exit 2", "exit 2", "exit 0", "whole"], result.stderr
    assert "No space left" in result.stderr and "Read-only file system" in result.stderr


def test_a_second_writer_is_refused_until_the_first_has_ended(run):
    with closing(training.train(Train(DATASET, run, TrainSettings(steps=40), resume=True))) as first:
        next(first)
        for option in ("resume", "overwrite"):
            with pytest.raises(nerfsmith.UserError, match="Another process is writing"):
                nerfsmith.train(DATASET, run, **{option: True})
        assert step_of_whole_run(run) == 30
    assert nerfsmith.train(DATASET, run, resume=True, steps=31, quiet=True)["steps"] == 31


def with_tensors(change):
    def damage(path):
        state = {name: change(name, tensor.clone()) for name, tensor in load_file(path).items()}
        save_file({name: tensor for name, tensor in state.items() if tensor is not None}, path)

    return damage


@pytest.mark.parametrize("name", [FIELD, RESUME])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: torch.save({"position": torch.zeros(4)}, path), "cut short or damaged"),
        (lambda path: save_file(load_file(STORED / "paper" / path.name), path, {"run": "other"}), "another run"),
        (with_tensors(lambda name, tensor: None if "recipe" in name else tensor), "has no 'recipe'"),
        (with_tensors(lambda name, tensor: tensor[:1] if name.endswith("weight") else tensor), "size mismatch"),
        (with_tensors(lambda name, tensor: tensor / 0 if name.endswith("bias") else tensor), "not finite"),
    ],
)
def test_a_damaged_checkpoint_is_refused_with_the_file_and_the_cause(run, name, damage, cause):
    damage(run / name)
    with pytest.raises(nerfsmith.UserError, match=f"{name}.*{cause}"):
        if name == FIELD:
            nerfsmith.evaluate(run, quiet=True)
        else:
            nerfsmith.train(DATASET, run, resume=True, steps=40, quiet=True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 3', '"version": 4', "format version 4.*up to version 3"),
        ('"space"', '"place"', "damaged at space"),
        ('"scale": 1.0', '"scale": NaN', "damaged at space"),
        ('"downscale": 1', '"downscale": 0', "damaged: downscale"),
        ("}", "", "not valid JSON"),
    ],
)
def test_a_damaged_or_newer_config_is_refused_by_name(run, old, new, cause):
    path = run / "config.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(nerfsmith.UserError, match=rf"config\.json.*{cause}"):
        nerfsmith.train(DATASET, run, resume=True, steps=40)


@posix
def test_a_link_in_a_downloaded_run_leads_no_write_out_of_it(run, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (run / "link").symlink_to(tmp_path / "elsewhere")
    (run / checkpoint_files.READY / "link").mkdir(parents=True)
    (run / checkpoint_files.READY / "link" / "planted").write_text("text")
    with pytest.raises(nerfsmith.UserError, match="out of the folder"):
        Run.open(run)
    assert not entries(tmp_path / "elsewhere")


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are bytes")
def test_a_path_that_could_be_written_but_never_read_is_refused_before_training(tmp_path):
    with pytest.raises(nerfsmith.UserError, match="not valid UTF-8"):
        nerfsmith.train(DATASET, tmp_path / "caf\udce9", steps=1, **TINY)
    assert not entries(tmp_path)


def refuse(monkeypatch, name, times):
    """Make a method of Path fail at first, as it does on Windows while a virus scanner has the file open."""
    operation, refusals = getattr(Path, name), iter(range(times))

    def held(path, *arguments):
        if next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied")
        return operation(path, *arguments)

    monkeypatch.setattr(Path, name, held)
    monkeypatch.setattr(files, "RETRY_PAUSES", (0, 0, 0))


@pytest.mark.parametrize(("name", "times"), [("rename", 3), ("replace", 3), ("rename", 4), ("replace", 4)])
def test_a_file_that_is_held_for_a_while_does_not_end_training(run, monkeypatch, capsys, name, times):
    refuse(monkeypatch, name, times)
    assert nerfsmith.train(DATASET, run, resume=True, steps=34, checkpoint_seconds=1e-9)["saved"]
    assert ("Access is denied" in capsys.readouterr().err) == ((name, times) == ("rename", 4))
    assert step_of_whole_run(run) == 34 and entries(run) == ENTRIES
    steps = [json.loads(line)["step"] for line in (run / "history.jsonl").read_text().splitlines()]
    assert steps[-4:] == [32, 33, 34, 34] and steps[-5] == 30


def test_one_changed_byte_of_a_weight_is_noticed(run):
    content = bytearray((run / FIELD).read_bytes())
    content[content.index(load_file(run / FIELD)["model.fine.colour.bias"].numpy().tobytes())] ^= 1
    (run / FIELD).write_bytes(content)
    with pytest.raises(nerfsmith.UserError, match=f"{FIELD} is damaged.*checksum"):
        nerfsmith.load_run(run)
