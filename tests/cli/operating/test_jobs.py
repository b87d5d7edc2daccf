from tests.support.fleets import add_member
from tests.support.manifests import binding, deployment


def job(cpu):
    made = deployment("train", cpu=cpu)
    return made | {"apiVersion": "batch/v1", "kind": "Job"}


def test_a_submission_can_be_tried_out(stack, run, given, join):
    join(cpu=4)
    fits = run("submit", "--dry-run", *given(job(cpu=4)))
    assert (fits.status, fits.stdout.split()[-2:]) == (0, ["Success", "a=1"])
    assert run("submit", "--dry-run", *given(job(cpu=5))).status == 1
    assert not stack.keys() & {"bindings", "results"}


def test_finish_refuses_an_unknown_name_and_warns_of_what_is_not_a_job(stack, run):
    add_member(stack)
    stack.decide(binding())
    refused = run("finish", "shop/web", "shop/wbe")
    assert (refused.status, "no binding shop/wbe is stored" in refused.stderr) == (2, True)
    assert not stack.client.get("shop/web").is_finished
    assert "a Deployment is not a job" in run("finish", "shop/web").stderr
