"""Events that are too large, too deep, repeated or late."""

from functools import partial

import orjson

from moorage.api.events import MAX_EVENT_BYTES
from moorage.store.streams import dead_letters, publish
from tests.faults.outcomes import assert_nothing_is_left
from tests.faults.traffic import Version
from tests.support.fleets import add_member, becomes, reason
from tests.support.manifests import binding
from tests.support.stack import MOORAGE

CAPPED = ("sh", "-c", 'ulimit -v 2097152 && exec "$@"', "sh", *MOORAGE)
MEBIBYTE = 1024 * 1024


def event(extra=b"null", **spec):
    text = orjson.dumps({"type": "ADDED", "object": binding("odd", extra="EXTRA", **spec)})
    return text.replace(b'"EXTRA"', extra)


def test_huge_and_deep_events_are_refused_under_a_memory_cap(own_redis, stack_on, closing):
    server = own_redis("--appendonly", "no")
    stack = stack_on(server.url)
    (worker,) = stack.start_workers(concurrency=1, command=CAPPED)
    add_member(stack)
    refused = [
        ("larger than", {"event": event(b'"%s"' % (b"x" * 32 * MEBIBYTE))}),
        ("nested deeper", {"event": event(b"[" * 200 + b"]" * 200)}),
        ("not JSON", {"event": b"[" * MAX_EVENT_BYTES}),
        ("not JSON", {"event": event(b'{"a":' * 300_000 + b"1" + b"}" * 300_000)}),
        ("larger than", {"event": event(b'"%s"' % (b"x" * MAX_EVENT_BYTES))}),
        ("larger than", {f"field{number}": "" for number in range(100_000)}),
        ("replicas", {"event": event(b"[%s[]]" % (b"[]," * 600_000), replicas=-1)}),
    ]
    send = partial(closing(server.client(socket_timeout=90)).xadd, stack.store.key("events"))
    causes = {send(fields).decode(): cause for cause, fields in refused}
    send({"event": event(replicas=2**31 - 1)})

    assert reason(stack.decide(binding(), timeout=60)[0]) == "Success"
    for letter in dead_letters(stack.store):
        assert causes.pop(letter.event_id) in letter.error
        assert len(letter.event) <= MAX_EVENT_BYTES
    assert causes == {}
    becomes(stack, "shop/odd", "Unschedulable")
    assert worker.poll() is None


def answer_to(stack, *versions):
    receipts = publish(stack.store, [version.event() for version in versions])
    return stack.client.wait_all(receipts, 90)[-1].binding


def test_repeated_and_late_events_take_no_more_room(stack):
    add_member(stack)
    first, second = (Version("web", "one", 1, replicas=n, generation=n) for n in (1, 3))
    answer_to(stack, first, second)
    for versions in ([second], [first], [second, first, first]):
        answer = answer_to(stack, *versions)
        assert (answer.metadata.generation, answer.targets) == (3, {"a": 3})
    assert stack.member("a").holds["shop/web"].pods == 3


def test_a_binding_created_again_starts_afresh_even_if_its_delete_is_missed(stack):
    add_member(stack)
    first = Version("web", "one", cpu=1, replicas=4, generation=7)
    answer_to(stack, first)
    second = answer_to(stack, first.gone(), Version("web", "two", cpu=2, replicas=2))
    assert (second.metadata.generation, second.targets) == (1, {"a": 2})
    third = answer_to(stack, Version("web", "three", cpu=4))
    assert (third.metadata.uid, third.targets) == ("three", {"a": 1})
    assert_nothing_is_left(stack)
