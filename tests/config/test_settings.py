import json
import logging

import pytest

from moorage import InvalidInput
from moorage.config import logs
from moorage.config.address import RedisAddress
from moorage.config.settings import load_settings


@pytest.mark.parametrize(
    ("url", "shown", "password"),
    [
        ("redis://localhost", "redis://localhost:6379/0", None),
        ("rediss://me:p%40ss@[::1]:7000/2", "rediss://[::1]:7000/2", "p@ss"),
        ("unix://:p%40ss@/run/redis.sock?db=1", "unix:///run/redis.sock", "p@ss"),
        ("sentinel://:pw@a,b:1/3?master=m", "sentinel://a:26379,b:1/3?master=m", "pw"),
    ],
)
def test_an_address_is_shown_without_its_password(url, shown, password):
    address = RedisAddress.parse(url)
    assert (str(address), address.password) == (shown, password)
    assert not password or password not in repr(address)


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "http://:hunter2@host",
        "redis://:hunter2@host:port",
        "redis://:hunter2/x@host",
        "redis://:hunter2#x@host",
        "redis://:hunter2@a,b",
        "sentinel://:hunter2@host",
        "redis://host?pasword=hunter2",
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(url):
    with pytest.raises(InvalidInput, match="Redis URL") as raised:
        RedisAddress.parse(url)
    assert "hunter2" not in str(raised.value)


def test_a_bad_setting_is_named_by_its_variable(monkeypatch):
    monkeypatch.setenv("MOORAGE_WAVE_SIZE", "many")
    with pytest.raises(InvalidInput, match="MOORAGE_WAVE_SIZE"):
        load_settings()


def test_lists_are_separated_by_commas(monkeypatch):
    monkeypatch.setenv("MOORAGE_SCHEDULER_NAMES", "a, b")
    assert load_settings().scheduler_names == {"a", "b"}


@pytest.fixture
def logged(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])

    def log(name, log_format):
        logs.configure(load_settings(log_format=log_format))
        logging.getLogger("moorage.test").info("Saw %s", name, extra={"binding": name})
        logging.captureWarnings(False)
        return capsys.readouterr().err

    return log


def test_a_name_cannot_forge_a_log_line(logged):
    name = "a\nb\x1b[2J"
    assert logged(name, "text").endswith(" Saw a\\nb\\x1b[2J binding=a\\nb\\x1b[2J\n")
    assert json.loads(logged(name, "json"))["binding"] == name
