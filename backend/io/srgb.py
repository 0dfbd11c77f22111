"""The linear light of each byte of display sRGB. Only numpy: the add-on imports this."""

import numpy as np

_SRGB = np.arange(256) / 255
LINEAR = np.where(_SRGB <= 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4).astype(np.float32)
