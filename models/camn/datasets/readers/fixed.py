"""The layouts with fixed folder names: camn's plain one, and PASCAL VOC's, which CVAT exports."""

from collections.abc import Iterable, Iterator
from posixpath import basename, splitext

from camn.datasets import words
from camn.datasets.lists import invalid
from camn.datasets.readers.reading import Entry, Reading, Request


def read_plain(request: Request) -> Reading | None:
    """Read images/, labels/ and classes.txt or labelmap.txt."""
    tree, options, _ = request
    has_list = options.layout or not {"classes.txt", "labelmap.txt"}.isdisjoint(tree.files)
    return _read(request, "images", "labels", is_voc=False) if has_list else None


def read_voc(request: Request) -> Reading | None:
    """Read JPEGImages/ and SegmentationClass/."""
    root = request.tree.root
    if not (root / "SegmentationClass").is_dir():
        return None
    if all(each.startswith("Segmentation") for each in request.tree.pictures):
        raise invalid(
            f"{root / 'JPEGImages'} does not exist, or is empty. Put the pictures there, or export "
            'from CVAT with "Save images" on.'
        )
    pictures = "JPEGImages" if (root / "JPEGImages").exists() else "images"
    # LabelMe's older exports keep arrays in SegmentationClass/.
    masks = "SegmentationClassPNG" if (root / "SegmentationClassPNG").is_dir() else None
    return _read(request, pictures, masks or "SegmentationClass", is_voc=True)


def by_name(files: Iterable[str], folder: str) -> dict[str, list[str]]:
    """Group a folder's files by name, which is the path below it without the suffix."""
    found: dict[str, list[str]] = {}
    for each in files:
        if each.startswith(f"{folder}/"):
            found.setdefault(splitext(each[len(folder) + 1 :])[0], []).append(each)
    return found


def _read(request: Request, picture_folder: str, mask_folder: str, is_voc: bool) -> Reading | None:
    tree = request.tree
    pictures = by_name(request.pictures(), picture_folder)
    masks = by_name(request.label_files(tree.pictures), mask_folder)
    if not pictures or not masks:
        return None
    # Equal names pair first. What is left may differ by an ending, or by the form of its accents.
    spare = [each for name, files in masks.items() if name not in pictures for each in files]
    bare = [files[0] for name, files in pictures.items() if name not in masks]
    for picture, mask in request.pair(bare, spare).items():
        del masks[splitext(mask[len(mask_folder) + 1 :])[0]]
        masks[splitext(picture[len(picture_folder) + 1 :])[0]] = [mask]
    entries = list(_entries(request, pictures, masks, picture_folder, mask_folder))
    return request.with_masks(entries, [each.labels for each in entries if not each.fault], is_voc)


def _entries(
    request: Request,
    pictures: dict[str, list[str]],
    masks: dict[str, list[str]],
    picture_folder: str,
    mask_folder: str,
) -> Iterator[Entry]:
    """Yield an entry for each name. Here a file without its partner is a fault."""
    root = request.tree.root
    for name in sorted(pictures.keys() | masks.keys()):
        own = pictures.get(name, [])
        rivals = masks.get(name, [])
        rivals = [each for each in rivals if each.lower().endswith(".png")] or rivals
        fault = ""
        if len(own) != 1:
            fault = (
                f"{root / (rivals or own)[0]} is named {words.normalised(name)!r}, and "
                f"{picture_folder}/ has {len(own)} pictures of that name. Expected one."
            )
        elif not rivals:
            fault = f"{root / own[0]} has no label map. Expected {root / mask_folder / name}.png."
        elif len(rivals) > 1:
            names = ", ".join(map(basename, rivals))
            fault = f"{root / own[0]} has {len(rivals)} label maps: {names}. Keep one."
        yield Entry(name, own[0] if own else "", rivals[0] if rivals else "", fault)
