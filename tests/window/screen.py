"""Reading Xvfb's frame buffer, which is a file in X Window Dump (XWD) format."""

import numpy as np


def read_screen(path):
    """Return the screen as RGB bytes [height, width, 3], with the top row first."""
    header = np.fromfile(path, ">u4", 25)
    start, width, height, colours = (int(header[index]) for index in (0, 4, 5, 19))
    return np.fromfile(path, np.uint8, offset=start + 12 * colours).reshape(height, width, 4)[..., 2::-1].copy()
