from camn.images.classes import class_colors


def test_the_largest_class_list_gets_distinct_colours():
    colors = class_colors(["sky", "tree", *map(str, range(253))])
    assert len(set(colors)) == 255
