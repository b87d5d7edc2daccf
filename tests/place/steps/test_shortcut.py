"""The shortcut gives what the steps give."""

import random

from moorage.place.steps import decide
from tests.support.placing import AGGREGATED, DEAD, DYNAMIC, binding, decided, fleet

NAMES = [f"c{n:02}" for n in range(24)]


def random_case(rng):
    on = {name: rng.randint(1, 3) for name in rng.sample(NAMES, rng.choice([0, 0, 0, 2]))}
    subject = binding(
        rng.randint(1, 40),
        rng.choice([DYNAMIC, AGGREGATED]),
        on=on or None,
        uid=str(rng.random()),
        **{switch: rng.random() < 0.3 for switch in ("strict", "partial", "fresh")},
    )
    sizes = rng.choice([[5], [0, 1, 2], [0, 0, 0, 1], [3, 4, 50]])
    rooms = {name: rng.choice(sizes) for name in rng.sample(NAMES, rng.randint(21, 24))}
    return subject, rooms, fleet(NAMES, **{name: {"taints": DEAD} for name in rng.sample(NAMES, 2)})


def test_the_shortcut_changes_no_decision(monkeypatch):
    rng, shortcut, answers = random.Random(0), decide.shortcut, []
    cases = [random_case(rng) for _ in range(1000)]

    def watched(*arguments):
        answers.append(shortcut(*arguments))
        return answers[-1]

    monkeypatch.setattr(decide, "shortcut", watched)
    quick = [decided(*case) for case in cases]
    monkeypatch.setattr(decide, "shortcut", lambda *_: None)
    assert quick == [decided(*case) for case in cases]
    assert sum(map(bool, answers)) > len(cases) / 2
