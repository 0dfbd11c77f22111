"""Copying an image without its metadata, such as a phone's GPS position, its owner's name or a .blend file's path.

The pixels are never changed. Colour profiles are kept, and so is a JPEG's EXIF orientation.
"""

import io
import re
import struct
from pathlib import Path

import OpenEXR
import tifffile
from PIL import ExifTags, Image

from .image_decode import explain_read_errors

PNG_SIGNATURE, JPEG_START, JPEG_END = b"\x89PNG\r\n\x1a\n", b"\xff\xd8", b"\xff\xd9"
PNG_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"sBIT"}
JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # The markers that are skipped have no segment.
JPEG_COLOUR_SEGMENTS = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")  # Decoders need these to interpret the colours.
EXR_ATTRIBUTES = ("type", "name", "dataWindow", "displayWindow")


def copy_without_metadata(source: Path, target: Path) -> None:
    """Copy a PNG, JPEG, TIFF or OpenEXR file without its metadata, and any other file as it is."""
    suffix = source.suffix.lower()
    with explain_read_errors(source):
        content = source.read_bytes()
        if content.startswith(PNG_SIGNATURE):
            content = _bare_png(content)
        elif content.startswith(JPEG_START):
            content = _bare_jpeg(content)
        elif suffix in (".tif", ".tiff"):
            tifffile.imwrite(buffer := io.BytesIO(), tifffile.imread(source, key=0), compression="zlib", metadata=None)
            content = buffer.getvalue()
        parts = OpenEXR.File(str(source), separate_channels=True).parts if suffix == ".exr" else []
    if parts:
        OpenEXR.File([_bare_exr_part(part) for part in parts]).write(str(target))
    else:
        target.write_bytes(content)


def _bare_png(content: bytes) -> bytes:
    kept, start, kind = [PNG_SIGNATURE], len(PNG_SIGNATURE), b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", content, start)
        end = start + length + 12  # the length, the kind and the checksum take four bytes each
        if kind in PNG_CHUNKS:
            kept.append(content[start:end])
        start = end
    return b"".join(kept)


def _bare_jpeg(content: bytes) -> bytes:
    """Drop the comments, the application segments, and whatever follows the picture, such as a motion photo's video."""
    kept, end, in_scan = [JPEG_START], len(JPEG_START), False
    while marker := JPEG_MARKER.search(content, end):
        start, code = marker.start(), marker[0][1]
        if in_scan:
            kept.append(content[end:start])
        if marker[0] == JPEG_END:
            return b"".join([*kept, JPEG_END])
        end, in_scan = marker.end() + struct.unpack_from(">H", content, marker.end())[0], code == 0xDA
        payload = content[start + 4 : end]
        if code < 0xE0 or payload.startswith(JPEG_COLOUR_SEGMENTS):
            kept.append(content[start:end])
        elif payload.startswith(b"Exif\0"):
            kept.append(_orientation_segment(payload))
    raise ValueError("it is truncated")


def _orientation_segment(payload: bytes) -> bytes:
    """Return an EXIF segment that holds only the orientation, or nothing if the photo is stored upright."""
    whole, bare = Image.Exif(), Image.Exif()
    whole.load(payload)
    if (orientation := whole.get(ExifTags.Base.Orientation)) not in range(2, 9):
        return b""
    bare[ExifTags.Base.Orientation] = orientation
    payload = bare.tobytes()
    return b"\xff\xe1" + struct.pack(">H", len(payload) + 2) + payload


def _bare_exr_part(part: "OpenEXR.Part") -> "OpenEXR.Part":
    header = {name: part.header[name] for name in EXR_ATTRIBUTES if name in part.header}
    header |= {"type": OpenEXR.scanlineimage, "compression": OpenEXR.ZIP_COMPRESSION}
    return OpenEXR.Part(header, {name: channel.pixels for name, channel in part.channels.items()}, part.name())
