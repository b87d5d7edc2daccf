import pytest

from moorage.api.binding import Binding
from moorage.api.workload import Workload
from moorage.estimate.estimator import Estimator, Request
from moorage.estimate.facts import COMPLETE
from moorage.estimate.holds.held_member import Member
from moorage.estimate.rules.prerequisites import APIS
from moorage.place.inputs.demand import demand_of
from tests.support.fleets import facts_of
from tests.support.manifests import binding, deployment, node

SHOP = {"kind": "Namespace", "metadata": {"name": "shop"}}


@pytest.mark.parametrize(
    ("objects", "watched", "lacks"),
    [
        ([SHOP], {COMPLETE: b"true", APIS: b'["apps/v1"]'}, []),
        ([SHOP], {COMPLETE: b"true", APIS: b'["v1"]'}, ["does not serve the API apps"]),
        ([], {COMPLETE: b"true"}, ["has no namespace shop"]),
        ([], {}, []),  # A snapshot may simply leave namespaces out.
    ],
)
def test_a_watched_member_says_what_it_lacks(objects, watched, lacks):
    member = Member("a")
    member.apply(facts_of([node(cpu=4), *objects]) | watched)
    demand = demand_of(Binding.parse(binding()), Workload.parse(deployment()))
    answer = Estimator().estimate(member, Request(demand))
    assert answer.count == 4
    assert [note.partition(",")[0] for note in answer.notes] == [f"the member {x}" for x in lacks]
