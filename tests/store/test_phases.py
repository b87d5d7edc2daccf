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


def test_bindings_from_a_lost_wave_go_on_beside_any_flood_of_urgent_ones(new_stack):
    queue = Queue(new_stack(wave_size=2), slots=4)
    queue.publish(urgent("lost0", 0), urgent("lost1", 0))
    (wave,) = queue.advance()
    queue.lua("abandon(args.wave)", wave=wave)
    queue.publish(*(urgent(f"b{i}", 9) for i in range(20)))
    assert list(queue.advance().values()) == [
        ["shop/lost0"],
        ["shop/lost1"],
        ["shop/b0", "shop/b1"],
        ["shop/b2", "shop/b3"],
    ]
