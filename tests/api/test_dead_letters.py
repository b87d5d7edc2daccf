import json

import pytest

from moorage.api.dead_letters import scrub
from tests.support.manifests import binding, cluster, deployment

SECRET = "hunter2"


def refused_event():
    workload = deployment(annotations={"token": SECRET, "moorage/strict": "true"})
    workload["spec"]["template"]["spec"]["containers"][0] |= {
        "args": [SECRET],
        "command": [SECRET],
        "env": [{"name": "A", "value": SECRET}],
        "readinessProbe": {"httpGet": {"httpHeaders": [{"name": "A", "value": SECRET}]}},
    }
    return {"type": "ADDED", "object": binding(replicas="many"), "workload": workload}


def test_it_keeps_what_decides_placement_and_nothing_else():
    event = refused_event()
    kept = scrub(json.dumps(event).encode())
    assert SECRET.encode() not in kept
    kept = json.loads(kept)
    assert kept["object"] == event["object"]
    assert kept["workload"]["spec"] == deployment()["spec"]
    assert kept["workload"]["metadata"]["annotations"] == {"moorage/strict": "true"}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(refused_event())[:-3],
        json.dumps([refused_event()]),
        json.dumps({"object": refused_event()["workload"]}),
        json.dumps({"object": cluster("a", proxyURL=SECRET, secretRef={"name": SECRET})}),
        json.dumps({"object": {"kind": "Secret", "data": {"a": SECRET}}, "extra": SECRET}),
    ],
)
def test_no_other_shape_of_event_keeps_a_secret(text):
    assert SECRET.encode() not in scrub(text.encode())
