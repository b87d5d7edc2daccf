import logging

from moorage.config.repeats import QUIET_SECONDS, Repeats


def record(at, level=logging.WARNING, message="no answer", member="a"):
    fields = {"levelno": level, "msg": message, "member": member}
    return logging.makeLogRecord(fields | {"created": 1e9 + at})


def test_a_warning_that_repeats_is_logged_once_and_later_with_a_count():
    passes = Repeats().filter
    assert [passes(record(at)) for at in range(3)] == [True, False, False]
    assert passes(record(3, member="b"))
    assert passes(record(3, message="forbidden"))
    assert passes(later := record(QUIET_SECONDS))
    assert later.repeated == 2


def test_errors_always_pass_and_so_does_trouble_that_comes_back():
    passes = Repeats().filter
    assert all(passes(record(at, logging.ERROR)) for at in range(2))
    assert passes(record(2))
    assert passes(record(3, logging.INFO, "leading"))
    assert passes(record(4))
