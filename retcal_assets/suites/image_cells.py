"""The pictures of a task file's `image` column: paths beside the file, data URLs, or the bytes themselves."""

import binascii
import io
from pathlib import Path

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.pictures import as_data_url, content_of
from retcal_assets.suites.answers import decoded, listed

MAX_IMAGE_BYTES = 20 << 20
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")


def read_images(value: object, folder: Path, where: str) -> tuple[str, ...]:
    """As data URLs, so that a screen holds all that it asks."""
    items = listed(decoded(value)) if str(value)[:1] == "[" else [value]
    return tuple(_data_url(_content(item, folder, where), where) for item in items)


def _content(item: object, folder: Path, where: str) -> bytes:
    # Hugging Face's datasets keep a picture as its bytes and its path.
    if isinstance(item, dict):
        item = item.get("bytes") or item.get("path") or item.get("url")
    if isinstance(item, bytes):
        return item
    name = files.cell_text(item).strip()
    if name.startswith("data:"):
        try:
            return content_of(name)
        except (binascii.Error, ValueError) as error:
            raise RetcalError(f"{where}: the image's data URL is not base64.") from error
    if "://" in name:
        raise RetcalError(
            f"{where}: retcal fetches no image. Save {name[:80]} beside the file, and give its path."
        )
    path = folder / name.replace("\\", "/")
    try:
        return files.check_file(path, MAX_IMAGE_BYTES, MAX_IMAGE_BYTES)
    except RetcalError as error:
        raise RetcalError(f"{where}: the image cannot be read. {error}") from error


def _data_url(content: bytes, where: str) -> str:
    from PIL import Image

    if len(content) > MAX_IMAGE_BYTES:
        raise RetcalError(f"{where}: the image is over the limit of {MAX_IMAGE_BYTES >> 20} MiB.")
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as picture:
            picture.load()
            # Pillow has a name of its own for a camera's JPEG with a second frame.
            return as_data_url(content, "JPEG" if picture.format == "MPO" else str(picture.format))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise RetcalError(
            f"{where}: the image is damaged, too large, or none of {', '.join(_FORMATS)}."
        ) from error
