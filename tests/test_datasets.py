import shutil

import pytest
from PIL import Image

from camn import InputError
from camn.datasets import Dataset

FAULTS = {
    r"1\.png has no label map": lambda root: (root / "labels/1.png").unlink(),
    r"lists '1'.* 0 pictures": lambda root: (root / "images/1.png").unlink(),
    r"1\.png is 5x4.*96x64": lambda root: Image.new("L", (5, 4)).save(root / "labels/1.png"),
    r"1\.png has the id 7": lambda root: Image.new("L", (96, 64), 7).save(root / "labels/1.png"),
    r"1\.png has colours": lambda root: Image.new("RGB", (96, 64), "red").save(
        root / "labels/1.png"
    ),
    r"1\.png is not a picture": lambda root: (root / "images/1.png").write_text("words"),
    r"Line 2 .* is blank": lambda root: (root / "classes.txt").write_text("a\n\nb\nc"),
    r"'a' 2 times": lambda root: (root / "classes.txt").write_text("a\nb\na"),
    r"not UTF-8": lambda root: (root / "classes.txt").write_text("a\nb", "utf-16"),
    r"no split 'train'; it has val": lambda root: (root / "splits/train.txt").unlink(),
    r"labels does not exist": lambda root: shutil.rmtree(root / "labels"),
}


@pytest.fixture
def root(dataset, tmp_path):
    return shutil.copytree(dataset.root, tmp_path / "data")


def read_all(root):
    dataset = Dataset(root)
    return [dataset.read(sample) for sample in dataset.split("train")]


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_file(message, root):
    FAULTS[message](root)
    with pytest.raises(InputError, match=message):
        read_all(root)


def test_class_lists_read_the_same_from_windows(root):
    (root / "classes.txt").write_bytes("\ufeffciel \r\nherbe sèche\r\nball\r\n\r\n".encode())
    assert Dataset(root).classes == ["ciel", "herbe sèche", "ball"]
