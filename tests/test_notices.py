from camn.notices import Notice, Tally


def test_a_tally_merges_equal_notices_and_stays_small():
    tally = Tally()
    for number in (0, 0, *range(1, 99)):
        tally.add(f"{number}\udcff.tif", [Notice(code="frames", message=f"It has {number}.")])
    first, second, *_, last = (each.message for each in tally.notices)
    assert first == r"0\udcff.tif: It has 0. Likewise for 1 other file."
    assert second == r"1\udcff.tif: It has 1."
    assert (len(tally.notices), last[-28:]) == (11, "Likewise for 88 other files.")
