import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from camn import InputError
from camn.errors import UnsupportedFormatError
from camn.images.decoding.codecs import PICTURE_FORMATS
from camn.images.pictures import read_picture
from camn.images.rasters import read_raster
from tests.images.files import any_png, saved, tiff
from tests.tiny import encode, scene

PICTURE = scene(0, 64, 48)[0]
FLOATS = tiff(np.asarray(PICTURE, np.float32))
READ = "import sys; from camn.images.pictures import read_picture as read\n"


def python(script, *arguments):
    """In a process of its own, so that a crash fails one test and not the whole run."""
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_heic_with_a_damaged_item_type_is_read(tmp_path):
    data = saved(np.asarray(PICTURE), kind="HEIF")
    assert data.index(b"infe") < data.index(b"Exif") < data.index(b"mdat")
    (tmp_path / "a.heic").write_bytes(data.replace(b"Exif", b"\xffxif", 1))
    done = python(READ + "print(read(sys.argv[1]).image.size)", tmp_path / "a.heic")
    assert (done.returncode, done.stdout) == (0, "(64, 48)\n")


def test_without_pillow_heif_only_heic_is_refused(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    PICTURE.save(tmp_path / "a.heic")
    script = f"""import sys; sys.modules["pillow_heif"] = None
{READ}
from camn_service.settings import Settings
Settings().apply_thread_limit()
for path in sys.argv[1:]:
    print(read(path).width)"""
    done = python(script, tmp_path / "a.png", tmp_path / "a.heic")
    assert done.stdout == "64\n"
    assert "needs the package pillow-heif. Expected JPEG, PNG, WebP, AVIF, TIFF" in done.stderr


@pytest.mark.parametrize("reader", [read_picture, read_raster])
@pytest.mark.parametrize("kind", PICTURE_FORMATS)
def test_only_the_listed_formats_are_read(kind, reader, monkeypatch):
    data = encode(PICTURE, kind)
    monkeypatch.setenv("CAMN_FORMATS", kind.lower())
    reader(data)
    monkeypatch.setenv("CAMN_FORMATS", ",".join(set(PICTURE_FORMATS) - {kind}))
    with pytest.raises(UnsupportedFormatError, match="CAMN_FORMATS does not allow"):
        reader(data)


def test_a_refused_format_reaches_no_parser(monkeypatch):
    deep_png = any_png(np.asarray(PICTURE, np.uint16))
    monkeypatch.setenv("CAMN_FORMATS", "JPG, heic")
    monkeypatch.setattr(tifffile, "TiffFile", lambda *_: pytest.fail("tifffile ran"))
    for name in ("PNG", "TIFF"):
        spy = (lambda *_: pytest.fail("Pillow's parser ran"), Image.OPEN[name][1])
        monkeypatch.setitem(Image.OPEN, name, spy)
    for data in (FLOATS, deep_png):
        with pytest.raises(UnsupportedFormatError, match="Expected JPEG or HEIC"):
            read_picture(data)


@pytest.mark.parametrize("text", ["jpeg,psd", ","])
def test_an_unknown_format_is_named(text, monkeypatch):
    monkeypatch.setenv("CAMN_FORMATS", text)
    with pytest.raises(InputError, match=f"CAMN_FORMATS is '{text}'. Expected some of jpeg"):
        read_picture(encode(PICTURE))
