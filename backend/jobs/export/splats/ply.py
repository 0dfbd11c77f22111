"""Splats as the PLY file of 3D Gaussian splatting."""

import torch

from ....fields.splats.gaussians import Gaussians
from ....fields.splats.harmonics import NUM_COEFFICIENTS

PROPERTIES = (
    *("x", "y", "z"),
    *(f"f_dc_{channel}" for channel in range(3)),
    *(f"f_rest_{number}" for number in range(3 * (NUM_COEFFICIENTS - 1))),
    "opacity",
    *(f"scale_{axis}" for axis in range(3)),
    *(f"rot_{number}" for number in range(4)),
)
ANTIALIASED = "comment SplatRenderMode: mip"  # Brush's mark for antialiased splats, which other programs read too
SMALLEST = 1e-30  # this stands for a scale or an opacity of zero, whose logarithm is not finite


def encode_ply(gaussians: Gaussians) -> bytes:
    header = ["ply", "format binary_little_endian 1.0", ANTIALIASED, f"element vertex {len(gaussians)}"]
    header += [f"property float {name}" for name in PROPERTIES]
    columns = [
        gaussians.positions,
        gaussians.harmonics[:, 0],
        gaussians.harmonics[:, 1:].mT.flatten(1),  # all the red coefficients come first
        gaussians.opacities.clamp_min(SMALLEST).logit()[:, None],
        gaussians.scales.clamp_min(SMALLEST).log(),
        gaussians.rotations,
    ]
    rows = torch.cat(columns, 1).numpy().astype("<f4", copy=False)
    return "\n".join([*header, "end_header\n"]).encode() + rows.data
