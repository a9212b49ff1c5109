"""Masks whose colours stand for the classes."""

from camn.datasets.class_lists import Legend, voc_color
from camn.datasets.codings import two_classes
from camn.datasets.codings.numbers import by_number
from camn.datasets.codings.swatches import BLACK, WHITE, Census, Coding, Swatch
from camn.images.label_maps import UNLABELLED

VOC_VOID = voc_color(UNLABELLED)


def by_listed_color(legend: Legend, swatches: list[Swatch], census: Census) -> Coding:
    """Look colours up in the list. Grey files hold ids, unless their greys fit it as well."""
    listed: dict[str | None, int] = {color: n for n, color in enumerate(legend.colors or [])}
    greys = [each for each in swatches if each.kind == "grey"]
    inner = [each for each in greys if each.number != UNLABELLED]
    fit_as_colors = sum(each.color in listed for each in inner)
    fit_as_ids = sum(each.number in range(len(legend.names)) for each in inner)
    is_two_tone = WHITE not in listed and {each.number for each in greys} == {0, UNLABELLED}
    coding = Coding(legend, {})
    if fit_as_colors < fit_as_ids or is_two_tone:
        coding = by_number(legend, greys, census)
        swatches = [each for each in swatches if each.kind != "grey"]
    for each in swatches:
        if each.color in listed or each.number == UNLABELLED or each.color == VOC_VOID:
            coding.ids[each] = listed.get(each.color, UNLABELLED)
    return coding


def with_unlisted_colors(coding: Coding, swatches: list[Swatch], is_voc: bool) -> Coding:
    """Read colour masks by a list that has no colours, where only one reading is likely."""
    legend = coding.legend
    count = len(legend.names)
    colors = {each.color for each in swatches}
    in_color = any(each.kind == "color" for each in swatches)
    if in_color and count == len(colors) == 2 and BLACK in colors:
        is_drawn = {each: each.color != BLACK for each in swatches}
        looks = "black", str(*colors - {BLACK})
        return two_classes.on_ground(legend, is_drawn, looks, "black_and_white")
    if is_voc and len(coding.ids) < len(swatches):
        known = voc_ids(count)
        ids = {s: known[s.color] for s in swatches if s.color in known and s.kind != "palette"}
        legend = legend._replace(colors=list(map(voc_color, range(count))))
        return coding._replace(legend=legend, ids=ids | coding.ids)
    return coding


def voc_ids(count: int) -> dict[str | None, int]:
    """Return the id of each colour in PASCAL VOC's colour map, for this many classes."""
    return {voc_color(each): each for each in (*range(count), UNLABELLED)}
