"""The MP4 file, as a player decodes it."""

import subprocess

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.io.video import write_video


def test_a_video_is_bt709_and_says_so_and_an_odd_size_is_padded_silently(tmp_path, caplog):
    Image.new("RGBA", (33, 17), (0, 255, 0, 255)).save(tmp_path / "green.png")
    events = list(write_video(tmp_path / "video.mp4", [tmp_path / "green.png"] * 2, 24, (1, 1, 1)))
    assert [event.fraction for event in events] == [0.5, 1] and not caplog.records
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-i", tmp_path / "video.mp4", "-f", "rawvideo", "-frames:v", "1", "-"]
    decoded = subprocess.run(command, capture_output=True, check=True)
    assert b"yuv420p(tv, bt709, progressive), 34x18" in decoded.stderr
    luma = np.frombuffer(decoded.stdout, np.uint8, 34 * 18)
    assert luma == pytest.approx(16 + 219 * 0.7152, abs=2)  # BT.601 would give 145
