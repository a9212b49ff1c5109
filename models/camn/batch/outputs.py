"""Output PNGs that say what they were made from, so that a rerun knows which are finished."""

import io
from pathlib import Path
from typing import Literal

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from camn.files import write_atomically

_KEYWORD = "camn"
_END = b"IEND\xaeB`\x82"


def write_marked(path: Path, image: Image.Image, mark: str) -> None:
    text, buffer = PngInfo(), io.BytesIO()
    text.add_text(_KEYWORD, mark)
    image.save(buffer, "PNG", pnginfo=text, compress_level=3)
    write_atomically(path, buffer.getvalue())


def standing(path: Path, mark: str) -> Literal["due", "finished", "foreign"]:
    """A file with no mark is the user's: a corrected label map, perhaps, or another picture."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return "due"
    label = b"tEXt" + _KEYWORD.encode() + b"\0"
    if label + mark.encode() in data and data.endswith(_END):
        return "finished"
    return "due" if label in data or not data else "foreign"
