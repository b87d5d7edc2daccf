import random

from moorage.place.steps.combinations import Group, best_combination, by_score, shortest_prefix


def size(groups):
    return sum(len(group.clusters) for group in groups)


def every_combination(chosen, rest, least, most, clusters):
    if len(chosen) >= least and size(chosen) >= clusters:
        yield by_score(chosen)
    elif len(chosen) < most:
        for place, group in enumerate(rest):
            yield from every_combination([*chosen, group], rest[place + 1 :], least, most, clusters)


def by_brute_force(groups, *wanted):
    ordered = sorted(groups, key=lambda g: (len(g.clusters), -g.score, g.name))
    found = every_combination([], ordered, *wanted)
    ranking = sorted(found, key=lambda c: (-sum(g.score for g in c), -size(c)))
    best = ranking[0] if ranking else []
    for combination in ranking[1:]:
        if combination == best[: len(combination)]:
            best = combination
    return best


def test_the_search_finds_what_trying_every_combination_finds():
    rng = random.Random(2)
    found = 0
    for _ in range(3000):
        scores = rng.choice([[0], [0, 1000], [1000, 1050, 2000], range(9000)])
        groups = [
            Group(f"r{i}", ["c"] * rng.randint(1, 4), rng.choice(scores))
            for i in rng.sample(range(10), rng.randint(1, 8))
        ]
        least, clusters = rng.randint(1, 4), rng.randint(1, 12)
        most = least + rng.randint(0, 4)
        chosen = shortest_prefix(best_combination(groups, least, most, clusters), least, clusters)
        assert chosen == by_brute_force(groups, least, most, clusters)
        found += bool(chosen)
    assert found > 1000


def test_twenty_of_forty_regions_are_the_twenty_best():
    groups = [Group(f"r{i:02}", ["c"] * 5, i) for i in range(40)]
    assert [group.score for group in best_combination(groups, 20, 40, 60)] == [*range(39, 19, -1)]
