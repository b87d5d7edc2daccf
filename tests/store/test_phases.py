import pytest

from moorage.store.waves.lease import advance
from tests.support.fleets import urgent
from tests.support.queues import Queue


def test_a_wave_waits_a_lease_for_earlier_ones_and_then_only_for_those_that_move(new_stack):
    queue = Queue(new_stack(wave_size=1), slots=2)
    queue.publish(urgent("first", 2), urgent("second", 1))
    first, second = queue.advance()

    def age(wave, field, seconds):
        queue.redis.hincrbyfloat(queue.key("wave", wave), field, -seconds)
        return advance(queue.store).summoned

    assert not queue.lua("return summon(args.wave)", wave=second, lease=8)
    assert age(first, "queued", 5) == []
    assert age(first, "queued", -5) == []
    assert age(second, "ready", 9) == []
    assert age(first, "queued", 5) == [second]


def lose_waves(queue):
    """Opens waves and loses them. Returns the names in each."""
    waves = queue.advance()
    for wave in waves:
        queue.lua("abandon(args.wave)", wave=wave)
    return [[key.removeprefix("shop/") for key in keys] for keys in waves.values()]


def test_bindings_from_a_lost_wave_go_on_beside_any_flood_of_urgent_ones(new_stack):
    queue = Queue(new_stack(wave_size=2), slots=4)
    queue.publish(urgent("lost0", 0), urgent("lost1", 0))
    lose_waves(queue)
    lose_waves(queue)
    queue.publish(*(urgent(f"b{i}", 9) for i in range(20)))
    assert lose_waves(queue) == [["lost0"], ["lost1"], ["b0", "b1"], ["b2", "b3"]]


def test_a_lost_wave_is_tried_again_whole_and_then_in_eighths(new_stack):
    queue = Queue(new_stack(), slots=16)
    queue.publish(*(urgent(f"b{i}", 0) for i in range(16)))
    sizes = [[len(wave) for wave in lose_waves(queue)] for _ in range(4)]
    assert sizes == [[16], [16], [2] * 8, [1] * 16]


@pytest.mark.parametrize(
    ("priority", "waves"), [(5, [["a", "z"], ["lone"]]), (4, [["a"], ["lone"], ["z"]])]
)
def test_only_its_equals_go_past_a_binding_that_must_be_alone(new_stack, priority, waves):
    queue = Queue(new_stack(), slots=4)
    queue.publish(urgent("a", 5), urgent("lone", 5), urgent("z", priority))
    lose_waves(queue)
    queue.redis.hset(queue.key("binding", "shop/lone"), "limit", 1)
    assert lose_waves(queue) == waves
