import itertools
import json
import random

import numpy as np
import pytest

from moorage.api.quantity import MAX_AMOUNT, amounts
from moorage.estimate.room.sets.packing import best_sets, first_fit_sets
from tests.support.cases import CASES

PLENTY = 2**31 - 1
both_packers = pytest.mark.parametrize("packer", [first_fit_sets, best_sets])


def problem(nodes, sizes, counts, eligible=None):
    """`nodes` and `sizes` are rows of resources."""
    eligible = np.ones((len(sizes), len(nodes))) if eligible is None else eligible
    free = np.array(nodes, np.int64).reshape(len(nodes), len(sizes[0])).T
    return free, np.array(sizes, np.int64), np.array(counts), np.array(eligible, bool)


def sets_packed(packer, case, most=PLENTY):
    """The number of sets, once the packing is shown to be real."""
    free, sizes, counts, eligible = case
    untouched = free.copy()
    placed = packer(*case, most)
    assert (free == untouched).all()
    assert (placed >= 0).all()
    assert not placed[~eligible].any()
    assert (sizes.T.astype(object) @ placed.astype(object) <= free.clip(0)).all()
    sets = int(placed.sum() // counts.sum())
    assert (placed.sum(axis=1) == sets * counts).all()
    assert sets <= most
    return sets


def pod_by_pod(free, sizes, counts, eligible):
    """First fit as it is defined, with no short cut."""
    free, whole = free.clip(0), np.zeros(eligible.shape, int)
    while True:
        placed = whole.copy()
        for part in np.repeat(range(len(counts)), counts):
            fits = eligible[part] & (free >= sizes[part][:, None]).all(axis=0)
            if not fits.any():
                return whole
            free[:, fits.argmax()] -= sizes[part]
            placed[part, fits.argmax()] += 1
        whole = placed


def optimum(free, sizes, counts, eligible):
    """Every total that the nodes can reach, by trying everything on each."""
    totals = np.zeros((1, len(counts)), int)
    for room, allowed in zip(free.clip(0).T, eligible.T, strict=True):
        alone = [(room[size > 0] // size[size > 0]).min() for size in sizes] * allowed
        options = np.array(list(itertools.product(*(range(most + 1) for most in alone))))
        options = options[(options @ sizes <= room).all(axis=1)]
        reached = np.zeros(totals.max(axis=0) + alone + 1, bool)
        reached[tuple((totals[:, None] + options).reshape(-1, len(counts)).T)] = True
        totals = np.argwhere(reached)
    return (totals // counts).min(axis=1).max()


def small_problem(rng):
    """CPU, memory and GPUs, in the sizes of the recorded cases, some nodes partly taken."""
    kinds = [(8, 32, 0), (8, 64, 0), (16, 32, 0), (16, 64, 4), (5, 27, 0), (-1, 64, 0), (9, 40, -1)]
    nodes = rng.choices(kinds, [4, 4, 4, 4, 1, 1, 1], k=rng.randint(4, 14))
    sizes = [
        (rng.randint(1, 3), rng.choice([2, 4, 12]), 0),
        (rng.randint(2, 4), rng.choice([4, 12, 20]), rng.randint(0, 1)),
        (1, rng.choice([6, 14]), 0),
    ][: rng.randint(2, 3)]
    counts = [1, rng.randint(2, 4), rng.randint(1, 2)][: len(sizes)]
    return problem(nodes, sizes, counts, [[rng.random() < 0.85 for _ in nodes] for _ in sizes])


def large_problem(seed, nodes, parts):
    rng = np.random.default_rng(seed)
    free = rng.integers([-2000, 0, 60], [64_000, 256 * 2**30, 111], (nodes, 3))
    sizes = [(rng.integers(1, 40) * 100, rng.integers(1, 24) * 2**30, 1) for _ in range(parts)]
    counts = [1, 8, *rng.integers(1, 4, parts - 2)]
    return problem(free, sizes, counts, rng.random((parts, nodes)) < 0.9)


def recorded_cases():
    def read(name):
        return json.loads((CASES / "sets" / name).read_text())

    def row(quantities):
        return [amounts(quantities).get(r, 0) for r in ("cpu", "memory", "nvidia.com/gpu")]

    answers = read("expected.json")
    for binding in read("workloads.json")["items"]:
        name, components = binding["metadata"]["name"], binding["spec"]["components"]
        nodes = [item for item in read(f"members/{name}.json")["items"] if item["kind"] == "Node"]
        parts = [component["replicaRequirements"] for component in components]
        selectors = [part.get("nodeClaim", {}).get("nodeSelector", {}).items() for part in parts]
        case = problem(
            [row(node["status"]["allocatable"]) for node in nodes],
            [row(part["resourceRequest"]) for part in parts],
            [component["replicas"] for component in components],
            [[s <= node["metadata"]["labels"].items() for node in nodes] for s in selectors],
        )
        yield case, answers[name]


@pytest.mark.parametrize(("packer", "answer"), [(first_fit_sets, "karmada"), (best_sets, "count")])
def test_all_forty_recorded_cases_get_their_recorded_answer(packer, answer):
    right = [sets_packed(packer, case) == answers[answer] for case, answers in recorded_cases()]
    assert right == [True] * 40


def test_first_fit_places_each_pod_where_the_plain_rule_does():
    rng = random.Random(1)
    cases = [small_problem(rng) for _ in range(200)] + [large_problem(n, 30, 3) for n in range(10)]
    for case in cases:
        assert (first_fit_sets(*case, PLENTY) == pod_by_pod(*case)).all()


def test_small_members_get_the_optimum():
    rng = random.Random(2)
    cases = [small_problem(rng) for _ in range(200)]
    best = [sets_packed(best_sets, case) for case in cases]
    assert best == [optimum(*case) for case in cases]
    assert sum(best) > sum(sets_packed(first_fit_sets, case) for case in cases)


@pytest.mark.parametrize(("nodes", "parts"), [(40, 3), (300, 2), (300, 5), (5000, 2), (2000, 3)])
def test_large_members_beat_first_fit_on_the_whole_and_never_fall_below_it(nodes, parts):
    cases = [large_problem(seed, nodes, parts) for seed in range(8)]
    gains = [sets_packed(best_sets, case) - sets_packed(first_fit_sets, case) for case in cases]
    assert min(gains) >= 0
    assert max(gains) > 0


def test_a_large_member_keeps_its_gpu_nodes_for_the_part_that_needs_them():
    case = problem([(16, 4)] * 1000 + [(16, 0)] * 1000, [(3, 0), (4, 1)], [1, 4])
    assert sets_packed(best_sets, case) == 1000 > sets_packed(first_fit_sets, case)


def test_too_many_parts_for_patterns_are_packed_by_first_fit():
    case = large_problem(0, 100, 30)
    assert sets_packed(best_sets, case) == sets_packed(first_fit_sets, case) > 0


def test_the_same_problem_gets_the_same_packing():
    case = large_problem(0, 1000, 3)
    assert (best_sets(*case, PLENTY) == best_sets(*case, PLENTY)).all()


@both_packers
def test_one_set_goes_on_the_earliest_nodes(packer):
    placed = packer(*problem([(4,)] * 100, [(1,), (2,)], [1, 2]), 1)
    assert placed[:, :2].tolist() == [[1, 0], [1, 1]]


@both_packers
@pytest.mark.parametrize("most", [0, 1, 7, 300])
def test_no_more_sets_are_packed_than_asked_for(packer, most):
    assert sets_packed(packer, large_problem(0, 1000, 2), most) == most


@both_packers
@pytest.mark.parametrize(
    ("case", "sets"),
    [
        (problem([], [(1,)], [1]), 0),
        (problem([(4, -9)], [(1, 0)], [1]), 4),
        (problem([(4, -9)], [(1, 1)], [1]), 0),
        (problem([(4,)], [(1,), (99,)], [2, 0]), 2),
        (problem([(4,)], [(1,), (0,)], [1, 5]), 4),
        (problem([(4,)], [(0,)], [3]), PLENTY),
        (problem([(2**40,)] * 2, [(1,), (2,)], [1, 1]), PLENTY),
        (problem([(MAX_AMOUNT,)] * 3, [(2**62,), (2**62,)], [1, 1]), 1),
        (problem([(MAX_AMOUNT,)] * 4, [(2**62,), (2**62 - 1,)], [1, 1]), 4),
        (problem([(9,)], [(1,), (1,)], [PLENTY, PLENTY]), 0),
    ],
)
def test_empty_overcommitted_and_huge_amounts_are_counted_exactly(packer, case, sets):
    assert sets_packed(packer, case) == sets
