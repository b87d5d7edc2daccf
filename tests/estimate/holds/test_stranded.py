import random

import pytest

from tests.support.rooms import Live, node, pod, replica

GPU = "nvidia.com/gpu"


def gpus(count):
    return replica(extra={GPU: count})


def test_the_gpus_of_a_stranded_pod_are_not_promised_again():
    others = [f"n{index}" for index in range(4)]
    live = Live(node("large", 16, extra={GPU: 8}), *(node(n, 16, extra={GPU: 1}) for n in others))
    assert live.place("whole", gpus(8), 1)
    assert live.place("small", gpus(1), 4)
    live.report(*(pod(f"small-{i}", "large", "small", extra={GPU: 1}) for i in range(3)))
    live.report(pod("whole-0", owner="whole", extra={GPU: 8}))
    assert live.count(gpus(1)) == 0

    live.report(gone=[pod("small-0")])
    live.store("small", None)
    assert live.count(gpus(1)) == 12 - 8 - 2


@pytest.mark.parametrize("seed", range(10))
def test_no_more_is_promised_than_exists_wherever_pods_land(seed):
    rng, free = random.Random(seed), {f"n{i}": 8 if i < 4 else 2 for i in range(12)}
    live, promised, waiting = Live(*(node(n, 64, extra={GPU: free[n]}) for n in free)), 0, []
    for number in range(80):
        size = rng.choice([1, 1, 1, 2, 8] if number > 2 else [8])
        if live.place(f"job{number}", gpus(size), 1):
            promised += size
            waiting += [(f"job{number}", size)] * (size < 8)
        if waiting and rng.random() < 0.6:
            name, size = waiting.pop(rng.randrange(len(waiting)))
            if (free[emptiest := max(free, key=free.get)]) >= size:
                free[emptiest] -= size
                live.report(pod(f"{name}-0", emptiest, name, extra={GPU: size}))
        assert promised <= 48
