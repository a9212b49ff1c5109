import shutil

import pytest

from camn import Dataset, InputError, map_classes

CLASSES = ["sky", "lawn", "toy car", "toy ball"]


@pytest.fixture
def targets(dataset, tmp_path):
    """Map `scenes`, which has sky, grass and `red <ball>`, by a file with this text."""

    def of(text, encoding="utf-8"):
        (tmp_path / "map.toml").write_bytes(text.encode(encoding))
        return map_classes(CLASSES, [dataset], tmp_path / "map.toml")[0].targets

    return of


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ('"toy ball"', (3,)),
        ('["toy ball", "toy car"]', (2, 3)),
        ('{ not = ["sky"] }', (1, 2, 3)),
        ("[]", ()),
    ],
)
def test_each_form_and_a_name_that_needs_none(entry, expected, targets):
    text = f'[scenes]\r\ngrass = "lawn"\r\n"red <ball>" = {entry}\r\n'
    assert targets(text, "utf-8-sig") == [(0,), (1,), expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the model lacks: grass, red <ball>"),
        ('grass = "lawn"', r"'grass' at its top.*\[scenes\]"),
        ("[scenery]", r"'scenery' at its top.*\[scenes\]"),
        ('[scenes]\ngras = "lawn"', r"lists gras under \[scenes\]"),
        ("[scenes]\ngrass = lawn", "not valid TOML.*line 2"),
        ('[scenes]\ngrass = "lawn"\ngrass = "sky"\n', "not valid TOML.*line 3"),
        ('[scenes]\n"red <ball>" = []\ngrass = "Lawn"', "gives 'Lawn' for grass of scenes"),
        ('[scenes]\n"red <ball>" = []\ngrass = 1', "gives 1 for grass"),
        ('[scenes]\n"red <ball>" = []\ngrass = { but = [] }', "gives {'but': "),
        ('[scenes]\n"red <ball>" = []\ngrass = []\nsky = []', "ignores every class"),
    ],
)
def test_a_mistake_is_named(text, cause, targets):
    with pytest.raises(InputError, match=cause):
        targets(text)


def test_a_zip_is_named_without_its_suffix(dataset, tmp_path):
    assert Dataset(shutil.make_archive(tmp_path / "day 2", "zip", dataset.root)).name == "day 2"
