"""Decoding JPEG and PNG files to RGB arrays."""

import io

import numpy as np
lazy from PIL import Image, ImageOps

from zb3d.exceptions import FormatError
from zb3d.formats.files import get_source_name

RGB_SUFFIXES = (".jpg", ".jpeg", ".png")
#: Maximum pixel count of an image, which limits the decoded array to 192 MB.
MAX_PIXELS = 8192**2


def is_rgb_file(source: object) -> bool:
    """Return whether a path or file object has a JPEG or PNG suffix."""
    return get_source_name(source).lower().endswith(RGB_SUFFIXES)


def to_rgb(image: Image.Image) -> np.ndarray:
    """Return uint8 RGB with row 0 at the bottom, as in FITS. Transparent pixels are black."""
    if image.mode.startswith("I"):  # 16-bit grayscale, which `convert` would saturate
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))[::-1]


def decode_rgb(content: bytes, name: str) -> np.ndarray:
    """Decode a JPEG or PNG file to the array that `to_rgb` returns. ``name`` is for messages."""
    try:
        image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"size {image.size} exceeds the limit of {MAX_PIXELS} pixels")
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image)
    except Image.UnidentifiedImageError:
        raise FormatError(f"{name}: not a FITS, JPEG or PNG file") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FormatError(f"{name}: cannot decode the image: {error}") from None
