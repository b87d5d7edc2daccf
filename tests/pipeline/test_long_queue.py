"""A full fleet with a long line, on default settings."""

import time

from moorage.store import streams
from tests.support.fleets import add_member, becomes, reason, summarised
from tests.support.manifests import DYNAMIC, binding, node

GPU = "nvidia.com/gpu"
KEEPS, PREEMPTIBLE = {"moorage/keep-room": "true"}, {"moorage/preemptible": "true"}


def job(name, model, gpus=1, priority=0, **fields):
    claim = {"nodeSelector": {"model": model}}
    asked = {"resourceRequest": {GPU: gpus, "cpu": "10m"}, "nodeClaim": claim}
    return binding(
        name, replicaRequirements=asked, schedulePriority={"priority": priority}, **fields
    )


def load(stack, **gpus):
    """One member, with a node of each model."""
    nodes = [node(m, 64, pods=2000, labels={"model": m}, **{GPU: n}) for m, n in gpus.items()]
    stack.load_member("a", nodes)


def results_after(stack, cursor):
    return streams.read_results(stack.store, cursor, 0)


def test_priority_holds_behind_hundreds_that_wait_for_another_model(stack):
    load(stack, a100=1, t4=1)
    stack.decide(job("on-a100", "a100"), job("running", "t4"))
    stack.decide(
        *(job(f"a100-{n}", "a100", priority=100) for n in range(300)),
        *(job(f"low-{n}", "t4") for n in range(700)),
        *(job(f"high-{n}", "t4", priority=10) for n in range(15)),
    )
    results, started = stack.client.follow(timeout=90), ["shop/running"]
    for _ in range(25):
        stack.client.finish(started[-1])
        placed = (r.binding for r in results if r.binding.targets and not r.binding.is_finished)
        started.append(next(placed).key)
    names = [*(f"high-{n}" for n in range(15)), *(f"low-{n}" for n in range(10))]
    assert started[1:] == [f"shop/{name}" for name in names]


def test_the_end_of_a_job_costs_a_few_decisions_however_many_wait(stack):
    load(stack, a100=1, t4=1)
    stack.decide(job("on-a100", "a100"), job("running", "t4"))
    stack.decide(*(job(f"{m}-{n}", m) for m in ("a100", "t4") for n in range(500)))
    before = stack.decisions()
    stack.client.finish("shop/running")
    becomes(stack, "shop/t4-0", "Success")
    time.sleep(2)
    assert stack.decisions() - before < 5


def test_a_summary_whose_cpu_wobbles_costs_no_decision_while_only_gpus_are_wanted(stack):
    wants = {"resourceRequest": {GPU: 1, "cpu": 1}}
    stack.decide(
        summarised(cpu=100), *(binding(f"b{n}", replicaRequirements=wants) for n in range(50))
    )
    before = stack.decisions()
    for used in (10, 5, 12, 3):
        stack.decide(summarised(cpu=100, used=used))
        time.sleep(0.5)
    assert stack.decisions() == before


def test_a_delete_that_lets_nobody_start_publishes_only_its_own_result(stack):
    add_member(stack, cpu=4)
    stack.decide(binding("small"), binding("other", replicas=3))
    stack.decide(
        *(binding(f"b{n}", replicas=4 + n % 2, cpu=f"{1000 - n % 7}m") for n in range(100))
    )
    receipt = stack.client.delete("shop/small")
    stack.client.wait(receipt, 90)
    # A new cluster has every class decided again, with a number in its message that has changed.
    stack.decide(summarised("elsewhere", cpu=0))
    time.sleep(2)
    assert [each.key for each in results_after(stack, receipt.results_after)] == ["shop/small"]


def test_unrelated_waiters_do_not_switch_kept_room_off(stack):
    load(stack, a100=1, t4=2)
    stack.decide(job("on-a100", "a100"), job("first", "t4"), job("second", "t4"))
    stack.decide(*(job(f"a100-{n}", "a100", annotations=KEEPS) for n in range(100)))
    stack.decide(job("large", "t4", 2, annotations=KEEPS))
    stack.client.wait(stack.client.finish("shop/first"), 90)
    assert reason(*stack.decide(job("small", "t4"))) == "Unschedulable"
    stack.client.finish("shop/second")
    becomes(stack, "shop/large", "Success")


def test_unrelated_preemptible_jobs_do_not_switch_preemption_off(stack):
    load(stack, a100=1, t4=1100)
    stack.decide(*(job(f"t4-{n}", "t4", priority=-1, annotations=PREEMPTIBLE) for n in range(1100)))
    stack.decide(job("victim", "a100", annotations=PREEMPTIBLE))
    assert reason(*stack.decide(job("urgent", "a100", priority=9))) == "Success"
    assert [b.key for b in stack.client.bindings() if not b.targets] == ["shop/victim"]


def test_more_workers_decide_no_binding_twice(new_stack):
    stack = new_stack(wave_size=20)
    stack.start_workers(3, concurrency=1)
    add_member(stack, cpu=10, nodes=30)
    outcomes = stack.decide(*(binding(f"b{n}", placement=DYNAMIC) for n in range(300)))
    assert set(map(reason, outcomes)) == {"Success"}
    assert stack.decisions() == 300
