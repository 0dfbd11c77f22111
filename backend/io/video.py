"""Joining rendered frames into a video."""

from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
from PIL import Image

from ...datasets.errors import Message, UserError
from ...datasets.files import atomic_write
from ..core.scene_space import Vector
from ..runtime.events import Job, Notice, ProgressCounter
from .image_decode import image_size
from .images import read_rgba


def write_video(path: Path, frames: list[Path], fps: float, background: Vector) -> Job[None]:
    """Encode frames as H.264 with ffmpeg. A failure yields a notice and no error, as the frames are the main result."""
    size, *other_sizes = {image_size(frame) for frame in frames}
    if other_sizes:
        yield Notice(f"{path} was not written, as the frames differ in size.")
        return
    counter = ProgressCounter("Encoding video", len(frames))
    try:
        with atomic_write(path.resolve()) as temp_file:
            options = {"quality": 7, "macro_block_size": 2, "ffmpeg_log_level": "error"}
            encoder = imageio_ffmpeg.write_frames(temp_file, size, fps=fps, codec="libx264", **options)
            try:
                with closing(encoder):
                    encoder.send(None)
                    for frame in frames:
                        encoder.send(_opaque_rgb_bytes(frame, background))
                        yield counter.advance()
            except OSError as error:
                raise RuntimeError("ffmpeg stopped early. It needs H.264, and space on the disk.") from error
            # A few small frames fit in the pipe's buffer, so sending them succeeds even if ffmpeg has died.
            if not temp_file.is_file() or not temp_file.stat().st_size:
                raise RuntimeError("ffmpeg wrote nothing. It needs H.264, and space on the disk.")
    except (RuntimeError, UserError) as error:
        cause, *hints = (error.cause, *error.hints) if isinstance(error, UserError) else (str(error),)
        yield Notice(Message(f"The frames are saved, but {path} is not: {cause}", *hints))


def _opaque_rgb_bytes(frame: Path, background: Vector) -> bytes:
    image = Image.fromarray(read_rgba(frame))
    opaque = Image.new("RGB", image.size, tuple(round(255 * channel) for channel in background))
    opaque.paste(image, mask=image)
    return opaque.tobytes()
