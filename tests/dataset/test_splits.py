from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe.dataset.splits import SPLITS, Splits
from galpipe.errors import GalpipeError
from galpipe.options import parse_ranges


@given(st.integers(0, 2**31))
def test_any_seed_splits_900_50_50_and_gives_three_simulations_all_sides(seed):
    sides = [Splits(seed).of(simulation) for simulation in range(1000)]
    assert Counter(sides) == {"train": 900, "valid": 50, "test": 50}
    assert set(sides[:3]) == set(SPLITS)
    assert sides != [Splits(seed + 1).of(simulation) for simulation in range(1000)]


def test_explicit_ranges_are_inclusive_and_leave_the_rest_out():
    split = Splits.parse("0-767,768-799,800-895")
    assert [split.of(n) for n in (767, 768, 799, 800, 895, 896)] == ["train", "valid", "valid", "test", "test", None]


@pytest.mark.parametrize(("text", "cause"), [("0-9,10-19", "three ranges"), ("0-9,20-29,9-19", "overlap")])
def test_a_bad_split_is_refused(text, cause):
    with pytest.raises(GalpipeError, match=cause):
        Splits.parse(text)


@given(st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 99)), min_size=1), st.sampled_from(["", " "]))
def test_ranges_read_back_as_written(spans, gap):
    text = f",{gap}".join(f"{start}{gap}-{gap}{start + more}" if more else str(start) for start, more in spans)
    assert parse_ranges(text) == [range(start, start + more + 1) for start, more in spans]


@pytest.mark.parametrize("text", ["", "5-1", "-3", "1-2-3", ",", "a", "0-9999999"])
def test_a_bad_range_is_refused(text):
    with pytest.raises(GalpipeError, match="like 0-99"):
        parse_ranges(text)
