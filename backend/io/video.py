"""Joining rendered frames into a video."""

from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from ...datasets.errors import Message, UserError
from ...datasets.files import atomic_write
from ..core.scene_space import Vector
from ..runtime.events import Job, Notice, ProgressCounter
from .image_decode import image_size
from .images import read_rgba

# ffmpeg converts by BT.601 unless it is told otherwise, and players take a large video with no tags to be BT.709.
BT709_OPTIONS = (
    *("-vf", "scale=out_color_matrix=bt709:out_range=tv:flags=accurate_rnd+full_chroma_int"),
    *("-x264-params", "colormatrix=bt709:colorprim=bt709:transfer=bt709"),
    *("-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "bt709", "-color_range", "tv"),
)


def write_video(path: Path, frames: list[Path], fps: float, background: Vector) -> Job[None]:
    """Encode frames as H.264 with ffmpeg. A failure yields a notice and no error, as the frames are the main result."""
    size, *other_sizes = {image_size(frame) for frame in frames}
    if other_sizes:
        yield Notice(f"{path} was not written, as the frames differ in size.")
        return
    even_size = [side + side % 2 for side in size]  # H.264 stores one colour for each 2×2 pixels
    counter = ProgressCounter("Encoding video", len(frames))
    try:
        with atomic_write(path.resolve()) as temp_file:
            options = {"quality": 7, "macro_block_size": 2, "ffmpeg_log_level": "error"}
            encoder = imageio_ffmpeg.write_frames(
                temp_file, even_size, fps=fps, codec="libx264", output_params=list(BT709_OPTIONS), **options
            )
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
    """Composite a frame over `background`. If a side is odd, its last row or column is repeated."""
    image = Image.fromarray(read_rgba(frame))
    opaque = Image.new("RGB", image.size, tuple(round(255 * channel) for channel in background))
    opaque.paste(image, mask=image)
    return np.pad(np.asarray(opaque), [(0, image.height % 2), (0, image.width % 2), (0, 0)], "edge").tobytes()
