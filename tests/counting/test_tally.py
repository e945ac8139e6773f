import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from aerofield.counting.tally import count_by_zone
from aerofield.counting.zones import grid_zones
from aerofield.errors import OptionError
from tests.counting.results import box, layer, made_up, values

QUARTERS = [box(x, y, x + 50, y + 50) for y in (0, 50) for x in (0, 50)]


def test_an_object_on_a_border_counts_once_in_the_first_zone():
    table, summary = count_by_zone(
        made_up([(50, 10), (50, 50), (70, 50), (80, 80)]), layer(QUARTERS)
    )
    assert values(table["car"]) == [2, 1, 0, 1]
    assert summary.objects_outside == 0


def test_nested_zones_each_count_what_they_hold():
    zones = layer([box(0, 0, 100, 100), box(10, 10, 20, 20)])
    assert values(count_by_zone(made_up([(15, 15), (80, 80)]), zones)[0]["car"]) == [2, 1]


def test_zero_is_given_only_where_the_whole_zone_was_searched():
    zones = [
        box(0, 0, 20, 20),
        box(90, 0, 110, 20),
        box(90, 50, 130, 70),
        box(200, 0, 220, 20),
        None,
    ]
    table, summary = count_by_zone(made_up([(95, 60), (50, 50)]), layer(zones))
    assert values(table["car"]) == [0, None, 1, None, None]
    assert table["scanned"].tolist() == [1, 0.5, 0.25, 0, 0]
    assert (summary.scanned, summary.partly_scanned, summary.not_scanned) == (1, 2, 2)
    assert summary.objects_outside == 1


def test_a_class_is_null_in_the_scene_that_could_not_show_it():
    scan = made_up([(45, 25)], footprints=QUARTERS[:2], classes=[["car", "ship"], ["ship"]])
    table, _ = count_by_zone(scan, layer([box(20, 20, 30, 30), QUARTERS[1], box(40, 20, 60, 30)]))
    assert values(table["car"]) == [0, None, None]
    assert values(table["ship"]) == [0, 0, 0]


@pytest.mark.parametrize("crs", [32631, 4326, 3857, 2263])
def test_slivers_change_nothing_in_any_crs(crs):
    zones = layer([box(95, 0, 100.3, 5), box(99.8, 20, 110, 30), box(95, 40, 102, 45)]).to_crs(crs)
    table, _ = count_by_zone(made_up([]), zones)
    assert values(table["car"]) == [0, None, None]
    assert table["scanned"].tolist() == pytest.approx([1, 0, 5 / 7], abs=1e-3)


def test_a_zone_that_crosses_itself_is_counted():
    corners = shapely.get_coordinates(box(0, 0, 100, 100))
    bow_tie = shapely.Polygon(corners[[0, 2, 1, 3]])
    table, _ = count_by_zone(made_up([(50, 90), (50, 10), (5, 50)]), layer([bow_tie]))
    assert values(table["car"]) == [2]


def test_zones_keep_their_columns_and_order_even_if_the_names_clash():
    zones = layer(QUARTERS[:2], name=["b", "a"], Car=[7, 8], scanned=["x", "y"]).set_axis([5, 5])
    table, _ = count_by_zone(made_up([(60, 10)]), zones)
    assert list(table) == ["name", "zone_Car", "zone_scanned", "car", "scanned", "geometry"]
    assert table.iloc[1, :5].tolist() == ["a", 8, "y", 1, 1]


@pytest.mark.parametrize("west_of_it", [-180, 180])
def test_zones_either_side_of_the_antimeridian(west_of_it):
    x, y = layer([shapely.Point(180, 10)], 4326).to_crs(32660).get_coordinates().iloc[0]
    footprints = [shapely.box(x - 500, y - 500, x + 500, y + 500)]
    scan = made_up([(-50, 0), (50, 0), (60, 0)], "car", footprints, crs="EPSG:32660", origin=(x, y))
    zones = [shapely.box(x, 9.999, x + 0.001, 10.001) for x in (179.999, west_of_it)]
    table, _ = count_by_zone(scan, layer(zones, 4326))
    assert values(table["car"]) == [1, 2]
    assert table["scanned"].tolist() == [1, 1]


def test_shares_of_an_intricate_footprint_are_exact():
    discs = shapely.buffer(shapely.centroid([box(x, 0, x + 30, 100) for x in range(0, 90, 20)]), 14)
    footprint = shapely.union_all(discs).difference(box(40, 45, 50, 55))
    zones = layer([box(x, 30, x + 25, 60) for x in range(0, 100, 25)])
    table, _ = count_by_zone(made_up([], footprints=[footprint]), zones)
    expected = zones.intersection(footprint).area / zones.area
    assert table["scanned"].tolist() == pytest.approx(expected.tolist(), abs=1e-5)


@given(
    st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100))), st.sampled_from([7, 10, 50, 300])
)
def test_a_grid_counts_every_object_once_and_covers_the_scan(centres, size):
    scan = made_up(centres)
    table, _ = count_by_zone(scan, grid_zones(scan, size))
    assert table["car"].sum() == len(centres)
    assert (table["scanned"] * table.area).sum() == pytest.approx(100 * 100, rel=0.01)
    assert table["cell"].is_unique


@pytest.mark.parametrize("crs", [4326, 3857, 32631, 2263])
def test_grid_cells_are_square_on_the_ground_whatever_the_crs(crs):
    home = layer([shapely.box(-74, 40.7, -73.99, 40.71)], 4326).to_crs(crs)
    scan = made_up([], footprints=home.geometry.tolist(), crs=home.crs)
    cell = grid_zones(scan, 100).to_crs(32618).geometry[0]
    assert np.array([cell.area, cell.length]) == pytest.approx([10_000, 400], rel=0.01)


@pytest.mark.parametrize("size", [0, -5, float("nan"), 0.001])
def test_an_absurd_grid_is_refused(size):
    with pytest.raises(OptionError, match="grid"):
        grid_zones(made_up([]), size)
