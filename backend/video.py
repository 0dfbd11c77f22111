"""Joining rendered frames into a video."""

from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from ..datasets.errors import UserError
from ..datasets.files import replacing
from .events import Job, Notice, Tally
from .images import image_size, on_white, read_rgba

FRAMES_PER_SECOND = 24


def write_video(path: Path, frames: list[Path]) -> Job[None]:
    """H.264 on white. The frames are the result and the video is a convenience, so a failure is only reported."""
    sizes = {image_size(frame) for frame in frames}
    if len(sizes) > 1:
        yield Notice(f"{path} was not written, as the frames differ in size.")
        return
    tally = Tally("Encoding video", len(frames))
    try:
        with replacing(path.resolve()) as draft:
            encoder = imageio_ffmpeg.write_frames(
                draft, sizes.pop(), fps=FRAMES_PER_SECOND, quality=7, macro_block_size=2, ffmpeg_log_level="error"
            )
            with closing(encoder):
                encoder.send(None)
                for frame in frames:
                    encoder.send((on_white(read_rgba(frame)) * 255).round().astype(np.uint8))
                    yield tally.advance()
    except (RuntimeError, UserError) as error:
        yield Notice(f"The frames are saved, but {path} is not: {error}")
