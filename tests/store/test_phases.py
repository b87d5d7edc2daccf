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
