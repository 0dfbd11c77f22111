"""Jobs under a real torchrun, with two processes on gloo, give the same results as one process."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import nerfsmith
from nerfsmith.backend.runtime import torchrun

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torchrun has been tried only on Linux")

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}  # this makes the proposal grid of `nerf` repeatable
# With all ten octaves, the encoding multiplies a position's rounding error by 512, which would hide a small fault.
PAPER = ["--preset", "paper", "--width", "32", "--rays", "33", "--position-octaves", "3", "--density-noise", "0.5"]

# This script runs both with torchrun and without. Its 33 rays and 3 views cannot be split evenly between two processes.
SCRIPT = """
import json, os, sys
import nerfsmith

data, run, out = sys.argv[1:]
options = dict(torchrun=True, quiet=True, device="cpu")
method, found = nerfsmith.Method(width=32, rays=33, position_octaves=3, rate=1e-4), {}
for preset, steps in (("paper", 8), ("nerf", 12)):
    training = dict(preset=preset, steps=steps, method=method, precision="float32", downscale=2)
    found[preset] = nerfsmith.train(data, f"{out}/{preset}", **training, **options)["steps"]
found["eval"] = nerfsmith.evaluate(run, errors=f"{out}/errors", **options)
found["render"] = nerfsmith.render(run, f"{out}/views", split="test", compare=True, **options)["psnr"]
found["suite"] = nerfsmith.suite([data, f"{out}/../other", f"{out}/../empty"], f"{out}/suite", steps=30, **options)
mistakes = {
    "fast": lambda: nerfsmith.train(data, f"{out}/fast", steps=1, **options),
    "taken": lambda: nerfsmith.render(run, f"{out}/views", orbit=1, **options),
    "unlike": lambda: nerfsmith.evaluate(run, every=1 + int(os.getenv("RANK", 0)), **options),
}
for name, mistake in mistakes.items():
    try:
        mistake()
    except nerfsmith.UserError as error:
        found[name] = str(error)
json.dump(found, open(f"{out}/{os.getenv('RANK', 0)}.json", "w"))
"""
CRASHING_SCRIPT = """
import itertools, os, signal
from nerfsmith.backend.cli import main
from nerfsmith.backend.fields.nerf.parallel import DataParallelStep

calls, summed = itertools.count(), DataParallelStep.sum_gradients
DataParallelStep.sum_gradients = lambda *given: (
    os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 5 else summed(*given)
)
main(as_module=True)
"""


@pytest.fixture(scope="module")
def output_folders(balls, balls_dataset, balls_run, tmp_path_factory):
    """Run SCRIPT in one process and then in two, and return the folder that each wrote."""
    root = tmp_path_factory.mktemp("torchrun")
    (root / "script.py").write_text(SCRIPT)
    balls.write(root / "other", size=(24, 24))
    (root / "empty").mkdir()
    for name, launcher in (("one", [sys.executable]), ("two", [*TORCHRUN, "--standalone", "--nproc-per-node", "2"])):
        (root / name).mkdir()
        command = [*launcher, root / "script.py", balls_dataset, balls_run, root / name]
        subprocess.run(command, env=ONE_THREAD, check=True, timeout=400)
    return root / "one", root / "two"


def read_results(folder, rank=0):
    return json.loads((folder / f"{rank}.json").read_text())


def assert_same_weights(first, second):
    """Compare Adam's moments as well as the weights, since only the moments reveal a gradient of the wrong scale."""
    first, second = (load_file(run / "resume.safetensors") for run in (first, second))
    names = [name for name in first if name.startswith(("field.model.", "field.optimiser."))]
    assert len(names) > 40
    for name in names:
        assert (first[name] - second[name]).norm() <= 1e-4 * first[name].norm() + 1e-12, name


@pytest.mark.parametrize("preset", ["paper", "nerf"])
def test_two_processes_train_as_one_does(output_folders, preset):
    one, two = output_folders
    assert read_results(two, 0)[preset] == read_results(two, 1)[preset] == read_results(one)[preset]
    assert_same_weights(*(folder / preset for folder in output_folders))


def test_two_processes_render_and_score_as_one_does(output_folders):
    one, two = output_folders
    assert read_results(two, 0)["eval"] == read_results(two, 1)["eval"] == read_results(one)["eval"]
    assert read_results(two)["render"] == pytest.approx(read_results(one)["render"])
    images = sorted(path.relative_to(one) for path in one.glob("*/*/*.png"))
    assert len(images) == 12
    assert all((one / name).read_bytes() == (two / name).read_bytes() for name in images)


def test_a_suite_splits_its_datasets_between_processes_and_writes_one_table(output_folders):
    single, distributed = (json.loads((folder / "suite" / "suite.json").read_text()) for folder in output_folders)
    assert distributed == read_results(output_folders[1], 1)["suite"]
    assert [row["dataset"] for row in distributed] == [row["dataset"] for row in single]
    assert [row["psnr"] for row in distributed[:2]] == pytest.approx([row["psnr"] for row in single[:2]])
    assert "has no transforms_train.json" in distributed[2]["error"]


@pytest.mark.parametrize(("name", "cause"), [("fast", "`suite`"), ("taken", "--overwrite"), ("unlike", "different")])
def test_a_mistake_ends_every_process_with_its_cause(output_folders, name, cause):
    first, second = (read_results(output_folders[1], rank)[name] for rank in (0, 1))
    assert cause in first and first == second


def run_on_two_nodes(arguments, second=("-m", "nerfsmith")):
    with socket.create_server(("127.0.0.1", 0)) as free:
        rendezvous = ["--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    commands = [
        [*TORCHRUN, *rendezvous, "--node-rank", str(rank), *program, *arguments]
        for rank, program in enumerate((("-m", "nerfsmith"), second))
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    nodes = [subprocess.Popen(command, env=ONE_THREAD, **pipes) for command in commands]
    try:
        return [(node.communicate(timeout=200)[0], node.returncode) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()


def test_two_nodes_resume_after_one_is_killed_and_end_as_one_process_does(balls_dataset, tmp_path):
    (tmp_path / "crashing.py").write_text(CRASHING_SCRIPT)
    arguments = ["train", balls_dataset, "--out", tmp_path / "shared", *PAPER, "--steps", "10", "--device", "cpu"]
    (output, status), _ = run_on_two_nodes(arguments, [tmp_path / "crashing.py"])
    assert status != 0 and "has ended" in output and "keeps its checkpoint of step 5" in output
    (output, status), (other_output, other_status) = run_on_two_nodes([*arguments, "--resume"])
    assert (status, other_status) == (0, 0)
    assert "paper: 10 steps" in output and "paper:" not in other_output

    method = nerfsmith.Method(width=32, rays=33, position_octaves=3, density_noise=0.5)
    nerfsmith.train(
        balls_dataset, tmp_path / "alone", preset="paper", steps=10, method=method, device="cpu", quiet=True
    )
    assert_same_weights(tmp_path / "alone", tmp_path / "shared")


@pytest.mark.parametrize(("visible", "rank", "own"), [(None, 2, "2"), ("4,GPU-a,7", 1, "GPU-a"), ("4,5,7", 3, "4")])
def test_each_process_keeps_one_of_the_gpus_that_it_was_given(monkeypatch, visible, rank, own):
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 1, raising=False)
    monkeypatch.setattr(
        os, "environ", {"LOCAL_RANK": str(rank)} | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    )
    torchrun._hide_other_gpus(3)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == own
