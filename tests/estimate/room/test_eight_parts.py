"""Parts that are nearly alike make the set solver's linear programme degenerate."""

import random

from benchmarks import production
from moorage.api.binding import Binding
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.place.inputs.demand import demand_of


def test_every_set_of_eight_parts_has_room_in_a_half_empty_member():
    member, draw = Member("a"), random.Random(1)
    member.apply(production.facts(2, 100))
    for number in range(20):
        parts = [(draw.randint(1, 5), *draw.choice(production.SIZES)) for _ in range(8)]
        binding, _ = production.components(f"set-{number}", "unbounded", parts)
        assert Estimator().count(member, demand_of(Binding.parse(binding), None)) > 0
