"""The `doctor` job, and how its trial decides whether a GPU is used."""

import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

import nerfsmith
from nerfsmith.backend.config.grid import GridConfig
from nerfsmith.backend.fields import ray_field
from nerfsmith.backend.fields.splats import field as splat_field
from nerfsmith.backend.fields.splats import gpu_rasteriser
from nerfsmith.backend.jobs.doctor import findings, trial
from nerfsmith.backend.runtime import devices, gpu_check
from nerfsmith.backend.runtime.gpu_check import TrialResult
from nerfsmith.backend.runtime.nvidia import GpuInfo


def test_the_command_passes_the_kernels_and_exits_1_for_a_blender_that_is_not_there(tmp_path):
    command = [sys.executable, "-m", "nerfsmith", "doctor", "--json", "--device", "cpu", "--blender", tmp_path / "no"]
    process = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(process.stdout)
    verdicts = {finding["topic"]: finding["verdict"] for finding in report["findings"]}
    assert (process.returncode, report["ok"], report["can_train"]) == (1, False, True)
    assert (verdicts["CPU"], verdicts["Packages"], verdicts["Blender"]) == ("ok", "ok", "problem")
    assert "quadrants 1." in process.stdout  # its requirement depends on the version of Python


def test_the_trial_catches_a_kernel_that_casts_wrong_rays(monkeypatch):
    rays = ray_field.image_rays
    monkeypatch.setattr(ray_field, "image_rays", lambda camera, *rest: rays(replace(camera, centre_x=10), *rest))
    assert "did not learn" in trial.train_and_check("cpu").fault


@pytest.mark.gpu
def test_each_gpu_passes_the_trial(hardware, monkeypatch):
    if not hardware.is_gpu:
        pytest.skip("the command's own test covers the CPU")
    if hardware.arch == "vulkan":  # no setting can choose Vulkan
        monkeypatch.setattr("nerfsmith.backend.train.job.select_hardware", lambda choice: hardware)
        small_batches = GridConfig(cuda=GridConfig.cuda.at_most(2048, 10**7))  # software is slow with a GPU's
        monkeypatch.setattr("nerfsmith.backend.train.job.GridConfig", lambda: small_batches)
    assert trial.train_and_check(hardware.arch) == TrialResult(hardware.description)


@pytest.mark.gpu
def test_the_trial_catches_wrong_splat_kernels(hardware, monkeypatch):
    if not hardware.is_gpu:
        pytest.skip("only a GPU's trial has splats")
    with monkeypatch.context() as patch:
        patch.setattr(gpu_rasteriser, "blend_buckets_backward", lambda *arguments: None)
        assert "did not learn" in trial.splats_fault(hardware)
    table = splat_field.splat_camera
    monkeypatch.setattr(
        splat_field, "splat_camera", lambda camera, *rest: table(replace(camera, centre_x=16.15), *rest)
    )
    assert "off plain torch's" in trial.splats_fault(hardware)


@pytest.fixture
def gpu_trials(monkeypatch, tmp_path):
    """A list that a test fills with the result of each coming GPU trial: an Outcome, or the exit code of a crash."""
    queued = []

    def fake_run_briefly(command, _):
        outcome = queued.pop(0)
        if isinstance(outcome, int):
            return subprocess.CompletedProcess(command, outcome, "", "")
        return subprocess.CompletedProcess(command, 0, json.dumps(asdict(outcome)), "")

    monkeypatch.setattr(gpu_check, "run_with_timeout", fake_run_briefly)
    monkeypatch.setattr(gpu_check, "cache_dir", lambda _: tmp_path)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: (8, 9))
    monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr(devices, "gpu_fault", gpu_check.gpu_fault.__wrapped__)
    devices.select_hardware("cpu")
    return queued


def test_a_gpu_that_fails_or_crashes_is_not_used_and_the_user_is_told(gpu_trials):
    gpu_trials += [TrialResult("CUDA", "its picture is off"), -11]
    hardware = devices.select_hardware("auto")
    assert hardware.arch == "cpu" and "its picture is off" in hardware.description
    with pytest.raises(nerfsmith.UserError, match="exit code -11"):
        devices.select_hardware("cuda")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("torch.cuda.get_device_capability", lambda: (5, 2), "capability 5.2, and the kernels need 6.0"),
        ("torch.cuda.get_device_capability", lambda: (6, 1), "this build of torch is for newer GPUs"),
        ("torch.version.hip", "6.4", "ROCm"),
    ],
)
def test_a_gpu_that_can_never_work_is_named_and_gets_no_trial(gpu_trials, monkeypatch, name, value, cause):
    gpu_trials.append(TrialResult("CUDA", "a crash"))
    monkeypatch.setattr(name, value)
    hardware = devices.select_hardware("auto")
    assert hardware.arch == "cpu" and cause in hardware.description and len(gpu_trials) == 1
    assert cause in trial.train_and_check("cuda").absent


def test_a_card_that_is_too_old_is_not_told_to_get_another_driver(monkeypatch):
    monkeypatch.setattr(findings, "run_trial", lambda _: TrialResult(absent="torch is installed for the CPU only"))
    monkeypatch.setattr(findings, "newest_gpu", lambda: GpuInfo("GTX 970", 5.2, "560.1"))
    text = findings._check_gpu(required=False).text
    assert "GTX 970 is not used, as the GPU has compute capability 5.2" in text and "driver" not in text


def test_a_passed_trial_is_cached_until_the_driver_changes_or_a_trial_fails(gpu_trials, monkeypatch):
    gpu_trials += [
        TrialResult("CUDA"),
        TrialResult("CUDA", "worn"),
        TrialResult("CUDA"),
        TrialResult("CUDA", "bad driver"),
    ]
    assert [devices.gpu_fault(), devices.gpu_fault(), len(gpu_trials)] == ["", "", 3]
    assert gpu_check.run_trial("cuda").fault == "worn"
    assert [devices.gpu_fault(), len(gpu_trials)] == ["", 1]
    monkeypatch.setattr(gpu_check, "newest_gpu", lambda: GpuInfo("other", 9.0, "1.0"))
    assert devices.gpu_fault() == "bad driver"


def test_an_unused_card_a_broken_torch_and_a_missing_library_are_each_named(monkeypatch):
    outcomes = {
        "cpu": TrialResult(fault="DLL load failed"),
        "cuda": TrialResult(absent="this torch is built without CUDA"),
    }
    monkeypatch.setattr(findings, "run_trial", outcomes.get)
    monkeypatch.setattr(findings, "newest_gpu", lambda: GpuInfo("RTX 4090", 8.9, "581.15"))
    monkeypatch.setattr(findings, "LIBRARIES", {"libnowhere.so.1": "libnowhere1"})
    report = nerfsmith.doctor(quiet=True)
    texts = {finding["topic"]: finding["text"] for finding in report["findings"]}
    assert not report["can_train"] and "Visual C++" in texts["CPU"]
    assert "RTX 4090 with driver 581.15 is not used" in texts["GPU"]
    assert ("apt-get install libnowhere1" in texts.get("Libraries", "")) == (sys.platform == "linux")
