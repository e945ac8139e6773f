import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aerofield.fields.layout import encode_votes
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.merge import merge_duplicates
from tests.perfect import LAYOUT


def ellipses(boxes, scores):
    boxes = np.array(boxes, float)
    votes = encode_votes(boxes, boxes[:, 0], boxes[:, 1], stride=1)
    votes[:, :2] = boxes[:, :2]
    return Ellipses(votes, np.zeros(len(boxes), int), np.array(scores))


@given(st.integers(0, 1000))
def test_the_order_of_arrival_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([0, 0, 20, 8, 0], [80, 80, 40, 16, 1], (60, 5))
    found = ellipses(boxes, rng.choice([0.4, 0.6, 0.9], 60))
    one, other = (
        merge_duplicates(found, LAYOUT),
        merge_duplicates(found[rng.permutation(60)], LAYOUT),
    )
    assert 1 < len(one) < 60
    assert np.array_equal(one.votes, other.votes)


def test_a_chain_of_twins_does_not_swallow_its_far_end():
    found = ellipses([[x, 0, 40, 10, 0] for x in (0, 14, 28)], [0.9, 0.8, 0.7])
    assert merge_duplicates(found, LAYOUT).scores.tolist() == pytest.approx([0.94, 0.7])


def test_nothing_merges_to_nothing():
    assert len(merge_duplicates(Ellipses.none(), LAYOUT).to_detections(LAYOUT)) == 0
