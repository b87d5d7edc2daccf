import pytest

from moorage.api.errors import InvalidInput
from moorage.api.policies.budget import Budget


def budget(overall, **annotations):
    named = {f"moorage/{name}": text for name, text in annotations.items()}
    metadata = {"name": "team", "namespace": "ml", "annotations": named}
    spec = {"overall": overall, "staticAssignments": [{"clusterName": "a", "hard": {"cpu": 1}}]}
    parsed = Budget.parse({"kind": "FederatedResourceQuota", "metadata": metadata, "spec": spec})
    return Budget.parse(parsed.to_dict())


def test_both_spellings_of_a_request_limit_it_and_other_keys_are_named():
    others = {"limits.nvidia.com/gpu": 1, "count/jobs.batch": 1, "requests.storage": 1, "cpus": 1}
    quota = budget({"cpu": 8, "requests.cpu": "6", "requests.nvidia.com/gpu": 0, **others})
    assert quota.limits == {"cpu": 6000, "nvidia.com/gpu": 0}
    assert quota.uncounted == list(others)


def test_a_weight_and_a_guarantee_are_read():
    quota = budget({}, weight="2.5", guaranteed='{"cpu": "500m", "nvidia.com/gpu": 8}')
    assert (quota.weight, quota.guaranteed) == (2.5, {"cpu": 500, "nvidia.com/gpu": 8})
    assert (budget({}).weight, budget({}).guaranteed) == (None, {})


@pytest.mark.parametrize(
    ("overall", "annotations", "named"),
    [
        (None, {}, "spec.overall"),
        ({"cpu": "lots"}, {}, "spec.overall.cpu"),
        ({}, {"weight": "0"}, "moorage/weight"),
        ({}, {"weight": "nan"}, "moorage/weight"),
        ({}, {"wieght": "2"}, "'moorage/wieght' is unknown"),
        ({}, {"guaranteed": "cpu: 4"}, "moorage/guaranteed"),
        ({}, {"guaranteed": '{"cpus": 4}'}, "moorage/guaranteed"),
        ({}, {"guaranteed": '{"cpu": -1}'}, "moorage/guaranteed: '-1' is negative"),
    ],
)
def test_a_bad_quota_is_refused_by_name(overall, annotations, named):
    with pytest.raises(InvalidInput, match=f"FederatedResourceQuota ml/team: .*{named}"):
        budget(overall, **annotations)
