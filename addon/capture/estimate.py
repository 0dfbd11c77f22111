"""Estimating how long a capture will take.

The estimate comes from the number of CPU cores until a capture has been timed since Blender started.
"""

import os

from ...backend.config.capture import CaptureSettings

START_SECONDS = 2.0
CORE_SECONDS_PER_SAMPLE = 1e-6  # for Cycles, with a simple subject that fills the frame
MIN_MEASURED_SECONDS = 1.0  # a shorter capture mostly measures the set-up of its first render

_measured_seconds_per_sample: dict[tuple[str, str, bool], float] = {}


def estimated_seconds(settings: CaptureSettings, counts: dict[str, int], width: int, height: int) -> float:
    samples = width * height * sum(count * settings.samples_of(split) for split, count in counts.items())
    guess = CORE_SECONDS_PER_SAMPLE / (os.cpu_count() or 1)
    return START_SECONDS + samples * _measured_seconds_per_sample.get(_renderer_key(settings), guess)


def remember_capture_speed(settings: CaptureSettings, samples: int, seconds: float) -> None:
    """Remember a finished capture's speed, for later estimates with the same engine, device and denoising."""
    if samples and seconds >= MIN_MEASURED_SECONDS:
        _measured_seconds_per_sample[_renderer_key(settings)] = seconds / samples


def _renderer_key(settings: CaptureSettings) -> tuple[str, str, bool]:
    return settings.engine, settings.device, settings.denoise
