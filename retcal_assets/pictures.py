"""A task's pictures, which it holds as data URLs."""

import base64
import io
from typing import Any


def as_data_url(content: bytes, image_format: str) -> str:
    """`image_format` is Pillow's name for it."""
    return f"data:image/{image_format.lower()};base64,{base64.b64encode(content).decode()}"


def content_of(url: str) -> bytes:
    return base64.b64decode(url.partition(",")[2])


def open_picture(url: str) -> Any:
    """Upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content_of(url)))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
