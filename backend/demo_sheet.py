"""The demo's picture: held-out views above the field's renders of them."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from ..datasets.files import replacing
from .decoding import image_size
from .images import read_rgba

CAPTION_HEIGHT, FONT_SIZE, INK = 30, 16, "#333"


def write_sheet(path: Path, rows: dict[str, list[Path]]) -> None:
    """Each row is a caption and its RGBA images, all of one size. They are shown on white."""
    first = next(iter(rows.values()))
    width, height = image_size(first[0])
    sheet = Image.new("RGBA", (width * len(first), (height + CAPTION_HEIGHT) * len(rows)), "white")
    for row, (caption, images) in enumerate(rows.items()):
        top = row * (height + CAPTION_HEIGHT)
        ImageDraw.Draw(sheet).text((12, top + 10), caption, INK, ImageFont.load_default(FONT_SIZE))
        for column, image in enumerate(images):
            sheet.alpha_composite(Image.fromarray(read_rgba(image)), (column * width, top + CAPTION_HEIGHT))
    with replacing(path) as draft:
        sheet.convert("RGB").save(draft)
