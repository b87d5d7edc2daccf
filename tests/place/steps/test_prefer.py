"""`moorage/prefer` ranks the clusters that fit."""

import pytest

from tests.support.placing import AGGREGATED, DUPLICATED, DYNAMIC, binding, by, fleet, placed

ROOMS = {"a": 20, "b": 6, "c": 3, "d": 9, "e": 5}
PRICES = {"a": "10", "b": "9.5", "c": "0.1", "d": "2", "e": "free"}
FLEET = fleet(ROOMS, **{n: {"labels": {"price": p}, "region": n} for n, p in PRICES.items()})


@pytest.mark.parametrize(
    ("prefer", "cluster"), [("emptiest", "a"), ("tightest", "e"), ("lowest:price", "d")]
)
@pytest.mark.parametrize(
    ("strategy", "spread"),
    [
        (AGGREGATED, None),
        (DYNAMIC, [by("cluster", 1, 1)]),
        (DUPLICATED, [by("cluster", 1, 1)]),
    ],
)
def test_the_preferred_cluster_among_those_that_fit_is_taken(prefer, cluster, strategy, spread):
    subject = binding(4, strategy, spread=spread, prefer=prefer)
    assert placed(subject, ROOMS, FLEET) == {cluster: 4}


def test_preference_chooses_among_regions_that_are_as_good():
    subject = binding(4, spread=[by("region", 1, 1), by("cluster", 1, 1)], prefer="lowest:price")
    assert placed(subject, ROOMS, FLEET) == {"d": 4}


def test_a_cluster_fits_when_it_takes_its_share_of_a_spread():
    subject = binding(6, spread=[by("cluster", 2, 2)], prefer="tightest")
    assert placed(subject, ROOMS, FLEET).keys() == {"c", "e"}


def test_where_no_cluster_fits_alone_the_ranking_is_karmadas():
    answers = [placed(binding(25, AGGREGATED, prefer=p), ROOMS, FLEET) for p in (None, "tightest")]
    assert answers[0] == answers[1]


def test_a_current_target_still_comes_first():
    subject = binding(4, AGGREGATED, on={"a": 2}, prefer="tightest")
    assert placed(subject, ROOMS, FLEET) == {"a": 4}
