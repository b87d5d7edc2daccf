import json

import pytest

from moorage.api.errors import InvalidInput
from moorage.api.policies.override import OverridePolicy
from tests.support.overrides import CPU, POD, override, patch

ENV = [{"name": "TOKEN", "value": "hunter2"}]
SIDECAR = {"name": "p", "env": ENV, "args": ["hunter2"], "resources": {"requests": {"cpu": "1"}}}


@pytest.mark.parametrize("selected", [True, False])
@pytest.mark.parametrize(
    "leak",
    [
        patch(f"{POD}/containers/0/env", ENV),
        patch(f"{POD}/containers/0/env/0/value", "hunter2"),
        patch(f"{POD}/containers/-", SIDECAR, "add"),
        patch(f"{POD}/containers/0", "hunter2"),
        patch(f"{POD}/containers/0/name", {"value": "hunter2"}),
        patch("/spec", {"token": "hunter2", "template": {"spec": {"containers": [SIDECAR]}}}),
        patch("/data/password", "hunter2"),
        patch("/metadata", {"annotations": {"token": "hunter2"}}),
    ],
)
def test_secrets_in_a_patch_are_dropped(leak, selected):
    written = override(leak, argsOverrider=[{"operator": "add", "value": ["hunter2"]}])
    written["metadata"]["annotations"] = {"token": "hunter2"}
    if not selected:
        del written["spec"]["resourceSelectors"]
    assert "hunter2" not in json.dumps(OverridePolicy.parse(written).to_dict())


def test_what_is_kept_parses_back_to_itself():
    policy = OverridePolicy.parse(override(patch(f"{POD}/containers/-", SIDECAR, "add"), to=["a"]))
    (kept,) = policy.spec.override_rules[0].overriders.plaintext
    assert kept.value == {"name": "p", "resources": {"requests": {"cpu": "1"}}}
    assert OverridePolicy.parse(policy.to_dict()).to_dict() == policy.to_dict()


def test_a_policy_for_images_alone_changes_no_pod():
    image = {"component": "Tag", "operator": "replace", "value": "2"}
    written = override(patch(f"{POD}/containers/0/image", "x"), imageOverrider=[image])
    assert not OverridePolicy.parse(written).changes_pods


def test_the_older_form_is_one_rule_and_cannot_stand_beside_the_newer():
    written = override(patch(CPU, "4"), to=["a"])
    (rule,) = written["spec"]["overrideRules"]
    older = written | {"spec": written["spec"] | rule | {"overrideRules": None}}
    assert OverridePolicy.parse(older).to_dict() == OverridePolicy.parse(written).to_dict()
    with pytest.raises(InvalidInput, match="OverridePolicy shop/o: spec: overrideRules cannot"):
        OverridePolicy.parse(written | {"spec": written["spec"] | rule})


@pytest.mark.parametrize(
    ("bad", "field"), [(patch("spec/replicas", 1), "path"), (patch(CPU, 1, "move"), "operator")]
)
def test_a_bad_patch_names_its_field(bad, field):
    with pytest.raises(InvalidInput, match=rf"overriders.plaintext\[0\].{field}"):
        OverridePolicy.parse(override(bad))
