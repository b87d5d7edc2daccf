"""The manual's tables agree with the code."""

import os
import re

from prometheus_client import CollectorRegistry, generate_latest

from moorage.config.address import RedisAddress
from moorage.config.settings import Settings
from moorage.workers.metrics import Metrics
from tests.support.cases import ROOT

SETTINGS = (ROOT / "docs" / "settings.md").read_text()


def test_every_setting_is_listed_with_its_default(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MOORAGE_")]:
        monkeypatch.delenv(name)
    defaults = Settings()
    listed = dict(re.findall(r"^\| `(MOORAGE_\w+)` \| (\S+) \|", SETTINGS, re.MULTILINE))
    assert listed.keys() == {f"MOORAGE_{name.upper()}" for name in Settings.model_fields}

    for name, default in listed.items():
        if default == "unset":
            assert not getattr(defaults, name.removeprefix("MOORAGE_").lower())
        else:
            monkeypatch.setenv(name, default.strip("`").replace("~", os.environ["HOME"]))
    assert Settings() == defaults


def test_every_form_of_redis_url_can_be_read():
    urls = re.findall(r"`(\w+://[^`]+)`", SETTINGS)
    assert len({str(RedisAddress.parse(url)) for url in urls}) == 5


def test_every_alert_is_in_the_runbook():
    rules = (ROOT / "deploy" / "monitoring" / "alerts.yml").read_text()
    runbook = (ROOT / "docs" / "on-call.md").read_text()
    assert re.findall(r"^\| `(Moorage\w+)`", runbook, re.M) == re.findall(r"alert: (\w+)", rules)


def test_every_metric_is_listed(new_stack):
    registry = CollectorRegistry()
    registry.register(Metrics(new_stack().store))
    served = re.findall(r"^# TYPE (\w+)", generate_latest(registry).decode(), re.MULTILINE)
    listed = re.findall(r"`(moorage_\w+)`", (ROOT / "docs" / "operating.md").read_text())
    assert set(listed) == set(served)
