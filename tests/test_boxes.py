import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aerofield.boxes import from_quads, to_quads

sides, places = st.floats(2, 500), st.floats(-1e4, 1e4)
boxes = st.tuples(places, places, sides, sides, st.floats(-3.1, 3.1))


@given(boxes)
def test_a_box_survives_its_quad_in_either_winding(box):
    quads = to_quads(np.array([box]))
    assert np.allclose(from_quads(quads), [box], atol=1e-6)
    assert np.allclose(from_quads(quads[:, [1, 0, 3, 2]]), [box], atol=1e-6)


def test_a_trapezium_gets_its_mean_width():
    quad = np.array([[[10.0, -1], [10, 1], [0, 3], [0, -3]]])
    assert from_quads(quad).tolist() == [[5, 0, 10, 4, 0]]
