import numpy as np

from camn.heads.objects.parting import FlowParting, Rules

ROWS, COLS = np.indices((120, 60))


def count_with_two_centres(strength_at_border):
    centres = np.where(ROWS < 60, 30, 90)
    flows = np.float32([centres - ROWS, 30 - COLS])
    flows /= np.hypot(*flows) + 0.1
    flows[0, 56:64] *= strength_at_border
    flows[1, 56:64] = 0
    rules = Rules(np.array([False, True]), np.zeros(2, np.float32))
    _, parts = FlowParting(flows, rules).part(np.ones((120, 60), np.uint8))
    return len(np.unique(parts))


def test_a_large_object_is_cut_only_where_the_flows_clearly_part():
    assert (count_with_two_centres(0.1), count_with_two_centres(1)) == (1, 2)
