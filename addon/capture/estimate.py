"""How long a capture will take: a guess from the processor, until a capture in this session has been timed."""

import os

from ...backend.config.capture import CaptureSettings

START_SECONDS = 2.0
CORE_SECONDS_PER_SAMPLE = 1e-6  # Cycles, with a simple subject that fills the frame
SHORTEST_TIMED = 1.0  # seconds; a shorter capture is mostly its first view's set-up

_timed: dict[tuple[str, str, bool], float] = {}  # seconds for each sample


def estimated_seconds(settings: CaptureSettings, counts: dict[str, int], width: int, height: int) -> float:
    samples = width * height * sum(count * settings.samples_of(split) for split, count in counts.items())
    guess = CORE_SECONDS_PER_SAMPLE / (os.cpu_count() or 1)
    return START_SECONDS + samples * _timed.get(_renderer(settings), guess)


def note_speed(settings: CaptureSettings, samples: int, seconds: float) -> None:
    if samples and seconds >= SHORTEST_TIMED:
        _timed[_renderer(settings)] = seconds / samples


def _renderer(settings: CaptureSettings) -> tuple[str, str, bool]:
    return settings.engine, settings.device, settings.denoise
