"""EXIF orientation."""

from PIL import ExifTags, Image

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def turn_for(orientation: object) -> Image.Transpose | None:
    """What an EXIF orientation asks for. Like a viewer, it passes over a value that is none."""
    return _UPRIGHT.get(orientation) if isinstance(orientation, int) else None


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """What shows a loaded image as it is displayed. A TIFF turns itself while it loads."""
    try:
        return turn_for(image.getexif().get(ExifTags.Base.Orientation))
    except Exception:  # damaged EXIF data leaves the pixels usable
        return None


def upright(image: Image.Image) -> Image.Image:
    image.load()
    turn = upright_turn(image)
    return image if turn is None else image.transpose(turn)
