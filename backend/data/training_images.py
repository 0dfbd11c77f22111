"""The training images and their cameras, held in the device's memory.

Images are divided into tiles of 4×4 pixels. The silhouette, the masks and the training error are kept for each tile.
All the tiles are in one list, view by view and row by row, so images of any sizes take only the memory of their own
pixels.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import quadrants as qd
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...datasets.cameras import Array, Camera, focus_point
from ...datasets.dataset import PointCloud, View
from ...datasets.errors import UserError
from ..core.projection import camera_table
from ..core.scene_space import SceneSpace, Vector
from ..io.images import Pixels, on_background, read_mask, read_view
from ..runtime.events import Job, ProgressCounter
from ..runtime.kernels import Bytes, Floats, Ints, Ints2
from .image_evidence import KEY_TOLERANCE, MIN_WIDE_VIEWS, edge_pixels, is_blank
from .scene_description import SceneDescription

TILE = 4  # the side of a tile, in pixels
TRANSPARENT, UNKNOWN, OPAQUE = 0, 128, 255  # the alpha values that keying writes
CLOSE_UP_DETAIL = 1.2  # a close-up keeps about this many times the resolution of the wide views
MIN_CLOSE_UP_SIDE = 16  # in pixels
FIRST_TILE, TILE_ROWS, TILE_COLUMNS = range(3)  # the columns of `TrainingImages.tile_layout`


@dataclass(frozen=True)
class TrainingImages:
    cameras: list[Camera]
    names: list[str]  # of the images' files, for messages
    pixels: Tensor  # [tiles, TILE²] int32: one RGBA word for each pixel, with red in its lowest byte. Padding is 0
    foreground: Tensor  # [tiles] bool: the tile may show some of the subject
    unmasked: Tensor  # [tiles] bool: no mask hides any of the tile
    # [views] bool: the view disagrees with the others, and must not be trained on. The trainer sets these as it goes.
    left_out: Tensor
    has_alpha: bool  # alpha tells the subject from the background, whether it came from the files or from keying
    key_colour: Vector | None = None  # the flat background colour that was keyed out
    points: PointCloud | None = (
        None  # on the scene's surfaces, in the dataset's coordinates. Gaussians start from these
    )

    def in_field_coordinates(self, space: SceneSpace) -> Self:
        return replace(self, cameras=[space.to_field(camera) for camera in self.cameras])

    @cached_property
    def camera_table(self) -> Tensor:
        return camera_table(self.cameras, self.pixels.device)

    @cached_property
    def tile_layout(self) -> Tensor:
        """For each view, the index of its first tile and its numbers of rows and columns of tiles, as int32."""
        return torch.tensor(_tile_layout(self.cameras), dtype=torch.int32, device=self.pixels.device)

    @property
    def subject_pixels(self) -> float:
        """The number of pixels in the foreground tiles of all the views."""
        return float(self.foreground.sum()) * TILE**2

    def by_view(self, tile_values: Tensor) -> list[Tensor]:
        """Split a value for each tile into one [tile rows, tile columns] tensor for each view, without a copy."""
        layout = _tile_layout(self.cameras).tolist()
        return [tile_values[first : first + rows * columns].view(rows, columns) for first, rows, columns in layout]

    def tile_coordinates(self, tiles: Tensor) -> Tensor:
        """Return the view, tile row and tile column [n, 3] of the tiles with these indices, as int32."""
        views = torch.searchsorted(self.tile_layout[:, FIRST_TILE].contiguous(), tiles.int(), right=True) - 1
        within, columns = tiles - self.tile_layout[views, FIRST_TILE], self.tile_layout[views, TILE_COLUMNS]
        return torch.stack([views, within // columns, within % columns], 1).int()

    def random_pixels(self, tiles: Tensor, generator: torch.Generator) -> Tensor:
        """Return the view, column and row [3, n] of a random pixel in each of these tiles."""
        views, tile_rows, tile_columns = self.tile_coordinates(tiles).unbind(1)
        offsets = torch.randint(TILE, (2, len(views)), device=tiles.device, generator=generator, dtype=torch.int32)
        last = views.new_tensor([(camera.width - 1, camera.height - 1) for camera in self.cameras])[views].T
        return torch.cat([views[None], (torch.stack([tile_columns, tile_rows]) * TILE + offsets).minimum(last)])

    def tile_indices(self, views: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
        """Return the index of the tile that holds each pixel."""
        layout = self.tile_layout.index_select(0, views)
        return (layout[:, FIRST_TILE] + (rows >> 2) * layout[:, TILE_COLUMNS] + (columns >> 2)).long()

    def pixel_sizes_at(self, point: Array) -> Array:
        """Return the width of a pixel's footprint at `point`, for each camera."""
        return np.array(
            [(1 if c.orthographic else np.linalg.norm(c.position - point)) / c.focal_x for c in self.cameras]
        )

    def pixel_size_at(self, point: Array) -> float:
        return float(np.median(self.pixel_sizes_at(point)))

    def close_up_downscales(self) -> NDArray[np.int64]:
        """Return the factor that brings each close-up of a lone subject near to the wide views' resolution, or 1.

        A close-up is a view that crops the subject. At full size, the part that close-ups show would take most of the
        rays, and would ask for finer voxels than the wide views can fill.
        """
        is_whole = np.array([not edge_pixels(tiles.numpy()).any() for tiles in self.by_view(self.foreground.cpu())])
        is_whole &= ~self.left_out.cpu().numpy()
        if is_whole.all() or is_whole.mean() < MIN_WIDE_VIEWS:
            return np.ones(len(self.cameras), np.int64)
        sizes = self.pixel_sizes_at(focus_point([self.cameras[view] for view in np.flatnonzero(is_whole)]))
        factors = np.round(np.median(sizes[is_whole]) / sizes.clip(1e-30) / CLOSE_UP_DETAIL)
        largest = [min(camera.width, camera.height) // MIN_CLOSE_UP_SIDE for camera in self.cameras]
        return np.where(is_whole, 1, np.minimum(factors, largest).clip(1)).astype(np.int64)

    def targets(self, views: Tensor, columns: Tensor, rows: Tensor, background: Vector) -> Tensor:
        """Return [pixels, 4]: each pixel's colour over `background`, and its alpha, or -1 where that is unknown."""
        rgba = self.pixels.take(self.tile_indices(views, columns, rows) * TILE**2 + ((rows & 3) * TILE + (columns & 3)))
        targets = torch.empty(len(rgba), 4, device=rgba.device)
        _composite(rgba, *background, self.key_colour is not None, targets.view(-1))
        return targets


def load_training_images(
    views: list[View], downscales: list[int], scene: SceneDescription, device: torch.device
) -> Job[TrainingImages]:
    """Decode each view at its own downscale, mark blank images as left out, and key out a flat background."""
    cameras = [view.camera.downscaled(downscale) for view, downscale in zip(views, downscales, strict=True)]
    if (smallest := min(min(camera.width, camera.height) for camera in cameras)) < TILE:
        raise UserError(
            f"At 1/{min(downscales)} of their size, images are {smallest} pixels a side.", f"Give at least {TILE}."
        )
    layout, has_alpha = _tile_layout(cameras), scene.background in ("transparent", "masks")
    num_tiles = int(layout[:, 1:].prod(1).sum())
    pixels = torch.empty(num_tiles, TILE**2, dtype=torch.int32, device="cpu")
    foreground, masked = np.zeros((2, num_tiles), bool)

    def load(index: int) -> bool:
        """Fill in one view's tiles, and return whether its image is blank."""
        image, mask = read_view(views[index], downscales[index]), read_mask(views[index], downscales[index])
        if scene.key_colour and image[..., 3].min() < 255:  # what is transparent shows the background
            flat = np.round(255 * on_background(image, scene.key_colour)).astype(np.uint8)
            image = np.dstack([flat, np.full_like(image[..., 3], 255)])
        first, rows, columns = layout[index]
        tiles = slice(first, first + rows * columns)
        words = _store_tiles(image, pixels[tiles], foreground[tiles])
        if mask is not None:
            masked[tiles] = _any_in_tile(~mask)
        if not has_alpha:  # a transparent pixel among opaque images is a hole, which shows nothing of the scene
            masked[tiles] |= _any_in_tile(words < 128 << 24)
        return is_blank(image)

    blank, counter = [], ProgressCounter("Loading images", len(views))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for result in pool.map(load, range(len(views))):
            blank.append(result)
            yield counter.advance()
    if not foreground.any():
        raise UserError(f"Every training image, such as {views[0].image}, is fully transparent.", "Capture them again.")
    if all(blank):
        raise UserError(
            f"Every training image, such as {views[0].image}, is blank: it has only one colour.", "Capture them again."
        )
    if not (foreground & ~masked).any():
        raise UserError(f"The masks, such as {views[0].mask}, hide everything.", "Black marks what is to be ignored.")

    pixels = pixels.to(device)
    foreground_tiles, masked_tiles = torch.from_numpy(foreground).to(device), torch.from_numpy(masked).to(device)
    if scene.key_colour:
        red, green, blue = (round(channel * 255) for channel in scene.key_colour)
        _key_out(pixels, red, green, blue, KEY_TOLERANCE, foreground_tiles.view(torch.uint8))
    return TrainingImages(
        cameras,
        [view.image.name for view in views],
        pixels,
        foreground=foreground_tiles | masked_tiles,  # the subject may be behind a mask
        unmasked=~masked_tiles,
        left_out=torch.tensor(blank, device=device),
        has_alpha=has_alpha or scene.key_colour is not None,
        key_colour=scene.key_colour,
    )


def images_from_renders(cameras: list[Camera], renders: list[Pixels], device: torch.device) -> TrainingImages:
    """Pack a field's renders as training images. The list is emptied on the way, so that only one copy is held."""
    layout = _tile_layout(cameras)
    pixels = torch.empty(int(layout[:, 1:].prod(1).sum()), TILE**2, dtype=torch.int32, device="cpu")
    foreground = np.zeros(len(pixels), bool)
    for first, rows, columns in layout:
        tiles = slice(first, first + rows * columns)
        _store_tiles(renders.pop(0), pixels[tiles], foreground[tiles])
    flags = torch.from_numpy(foreground).to(device)
    names = [str(number) for number in range(len(cameras))]
    return TrainingImages(
        cameras, names, pixels.to(device), flags, torch.ones_like(flags), flags.new_zeros(len(cameras)), True
    )


def _store_tiles(image: Pixels, pixels: Tensor, foreground: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """Fill in one image's part of the tables, and return the image as one word for each pixel."""
    words = np.ascontiguousarray(image).view(np.uint32)[..., 0]
    # The four words in a row of a tile are copied as one 16-byte number, which is several times as fast.
    by_tile = _padded(words).view(np.complex128).reshape(-(-len(words) // TILE), TILE, -1).swapaxes(1, 2)
    pixels.numpy().view(np.complex128).reshape(by_tile.shape)[:] = by_tile
    foreground[:] = _any_in_tile(words >= 1 << 24)  # alpha is the top byte
    return words


def _tile_layout(cameras: list[Camera]) -> NDArray[np.int64]:
    shapes = -(-np.array([(camera.height, camera.width) for camera in cameras]) // TILE)
    return np.column_stack([shapes.prod(1).cumsum() - shapes.prod(1), shapes])


def _padded(values: NDArray) -> NDArray:
    """Pad an image with zeros to whole tiles."""
    padding = [(0, -size % TILE) for size in values.shape]
    return np.pad(values, padding) if np.any(padding) else np.ascontiguousarray(values)


def _any_in_tile(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    tile_rows = _padded(flags).view(np.uint32)  # four flags, which are one row of a tile, make one word
    return np.bitwise_or.reduce(tile_rows.reshape(-1, TILE, tile_rows.shape[1]), 1).ravel() != 0


@qd.kernel(fastcache=True)
def _key_out(pixels: Ints2, red: int, green: int, blue: int, tolerance: int, foreground: Bytes) -> None:
    """Overwrite alpha by colour keying, and set `foreground` for the tiles that are not wholly of the key colour.

    A pixel of the key colour becomes TRANSPARENT. Any other becomes OPAQUE, unless its tile also has the key colour:
    then it may lie on the subject's soft edge, and becomes UNKNOWN. This is only a guess, as the subject may have that
    colour.
    """
    qd.loop_config(block_dim=512)
    for tile in range(pixels.shape[0]):
        subject_bits = 0  # one bit for each pixel, set where it differs from the key colour
        for pixel in range(TILE * TILE):
            rgba = pixels[tile, pixel]
            error = qd.max(abs((rgba & 255) - red), abs((rgba >> 8 & 255) - green), abs((rgba >> 16 & 255) - blue))
            subject_bits |= int(error > tolerance and rgba != 0) << pixel  # a word of zeros is padding
        foreground[tile] = qd.u8(subject_bits != 0)
        alpha = qd.select(subject_bits == (1 << TILE * TILE) - 1, OPAQUE, UNKNOWN)
        for pixel in range(TILE * TILE):
            rgb = pixels[tile, pixel] & 0xFFFFFF
            pixels[tile, pixel] = rgb | qd.select(subject_bits >> pixel & 1, alpha, TRANSPARENT) << 24


@qd.kernel(fastcache=True)
def _composite(rgba: Ints, red: float, green: float, blue: float, keyed: int, targets: Floats) -> None:
    """A keyed image already shows its background, so its colours are used as they are."""
    qd.loop_config(block_dim=512)
    for ray in range(rgba.shape[0]):
        alpha, background = (rgba[ray] >> 24 & 255) / 255, qd.Vector([red, green, blue])
        for channel in qd.static(range(3)):
            colour = (rgba[ray] >> 8 * channel & 255) / 255
            targets[4 * ray + channel] = qd.select(keyed, colour, colour * alpha + background[channel] * (1 - alpha))
        targets[4 * ray + 3] = qd.select(keyed and 0.1 < alpha < 0.9, -1.0, alpha)
