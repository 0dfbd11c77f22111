"""Joining rendered frames into a video."""

from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
from PIL import Image

from ...datasets.errors import UserError
from ...datasets.files import atomic_write
from ..core.scene_space import Vector
from ..runtime.events import Job, Notice, ProgressCounter
from .image_decode import image_size
from .images import read_rgba


def write_video(path: Path, frames: list[Path], fps: float, background: Vector) -> Job[None]:
    """H.264. The frames are the result and the video is a convenience, so a failure is only reported."""
    size, *other_sizes = {image_size(frame) for frame in frames}
    if other_sizes:
        yield Notice(f"{path} was not written, as the frames differ in size.")
        return
    counter = ProgressCounter("Encoding video", len(frames))
    try:
        with atomic_write(path.resolve()) as draft:
            options = {"quality": 7, "macro_block_size": 2, "ffmpeg_log_level": "error"}
            encoder = imageio_ffmpeg.write_frames(draft, size, fps=fps, codec="libx264", **options)
            try:
                with closing(encoder):
                    encoder.send(None)
                    for frame in frames:
                        encoder.send(_flattened(frame, background))
                        yield counter.advance()
            except OSError as error:
                raise RuntimeError("ffmpeg stopped early. It needs H.264, and space on the disk.") from error
            if not draft.is_file() or not draft.stat().st_size:  # a few small frames fit in the pipe to a dead encoder
                raise RuntimeError("ffmpeg wrote nothing. It needs H.264, and space on the disk.")
    except (RuntimeError, UserError) as error:
        yield Notice(f"The frames are saved, but {path} is not: {error}")


def _flattened(frame: Path, background: Vector) -> bytes:
    image = Image.fromarray(read_rgba(frame))
    flat = Image.new("RGB", image.size, tuple(round(255 * channel) for channel in background))
    flat.paste(image, mask=image)
    return flat.tobytes()
