import json
import os
import re
import subprocess
import sys
import tempfile
from urllib.parse import quote

import pytest
from selenium import webdriver

from moorage import InvalidInput
from moorage.config.settings import load_settings
from moorage.store.workers import live_workers
from moorage.workers.flower import logins
from tests.faults.sentinel import Sentinel
from tests.support.fleets import add_member, reason
from tests.support.manifests import binding
from tests.support.operating import TROUBLED_MOORAGE, fetch, listening, serves, status_of
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually, free_port, program
from tests.support.stack import MOORAGE, Stack

CELERY = (sys.executable, "-m", "celery", "-A", "moorage.tasks")
OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
ROWS = """return [...document.querySelectorAll("tbody tr")].map(
    row => [...row.cells].map(cell => cell.textContent).join(" "))"""


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = ["--headless", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1700,700"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in (*flags, *OFFLINE, f"--user-data-dir={tmp_path}/browser"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as chrome:
        yield chrome


def start_flower(stack, login=None):
    """Returns its port, once it hears from the workers."""
    port = free_port()
    stack.spawn(*MOORAGE, "flower", f"--port={port}", env={"MOORAGE_FLOWER_LOGIN": login or ""})
    serves(port, "/healthcheck")
    eventually(lambda: fetch(port, "/workers?json=1", login).json()["data"])
    return port


def rows_with(browser, *words):
    return [row for row in browser.execute_script(ROWS) if all(word in row for word in words)]


def test_flower_shows_the_workers_and_a_waves_task_for_each_cluster(new_stack, browser, tmp_path):
    stack = new_stack()
    stack.start_workers(2, command=TROUBLED_MOORAGE)
    port = start_flower(stack)
    for name, cpu in {"east": 4, "west": 8, "broken": 4}.items():
        add_member(stack, name, cpu)
    assert reason(stack.decide(binding(replicas=3))[0]) == "Success"

    def shows(page, *words):
        """A page is loaded again only if it lacks the row."""

        def look():
            if not (browser.current_url.endswith(page) and rows_with(browser, *words)):
                browser.get(f"http://127.0.0.1:{port}/{page}")
                eventually(lambda: rows_with(browser, "worker-"))
            return rows_with(browser, *words)

        return eventually(look)[0]

    for worker in live_workers(stack.store):
        shows("workers", worker, "Online")
    wave = re.search(r"wave: \w+", shows("tasks", "moorage.aggregate", "Success: 1"))[0]
    shows("tasks", wave, "moorage.estimate", "cluster: east", "SUCCESS", "room: 4")
    shows("tasks", wave, "moorage.estimate", "cluster: west", "SUCCESS", "room: 8")
    shows("tasks", wave, "moorage.estimate", "cluster: broken", "FAILURE", "estimate is broken")
    browser.save_screenshot(tmp_path / "tasks.png")


@pytest.fixture(params=["socket", "sentinel"])
def secured_url(request, tmp_path):
    """The two kinds of Redis whose passwords Celery's own masking misses."""
    if request.param == "sentinel":
        with Sentinel(tmp_path, password="hunter2") as sentinel:
            yield sentinel.url
        return
    with tempfile.TemporaryDirectory() as folder:
        options = "--requirepass", "hunter2", "--unixsocket", f"{folder}/redis.sock"
        with RedisServer(tmp_path, *options):
            yield f"unix://:hunter2@{folder}/redis.sock"


def test_flower_wants_its_login_changes_nothing_and_shows_no_secret(secured_url, tmp_path):
    with Stack(secured_url, tmp_path / "stack") as stack:
        stack.start_workers(concurrency=1)
        port = start_flower(stack, "me:sesame")
        worker = quote(next(iter(live_workers(stack.store))))
        assert status_of(port, "/") == status_of(port, "/", login="me:guess") == 401
        stop = f"/api/worker/shutdown/{worker}"
        assert status_of(port, stop, login="me:sesame", method="POST") == 403

        eventually(lambda: b"Broker options" in fetch(port, f"/worker/{worker}", "me:sesame").data)
        for page in ("/", f"/worker/{worker}", "/tasks", "/broker", "/api/workers", "/metrics"):
            response = fetch(port, page, "me:sesame")
            assert response.status == 200, page
            assert not re.search("hunter2|sesame", response.data.decode() + stack.logs()), page
        assert b">waves<" in fetch(port, "/broker", "me:sesame").data


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "flower.example.com"])
def test_beyond_loopback_flower_needs_a_login(host):
    with pytest.raises(InvalidInput, match="MOORAGE_FLOWER_LOGIN"):
        logins(load_settings(flower_host=host))
    assert logins(load_settings(flower_host=host, flower_login="me:a,b")) == ["me:a,b"]


def test_celerys_own_commands_work(new_stack):
    stack, port = new_stack(), free_port()
    stack.spawn(*CELERY, "worker", "--concurrency=2", "--hostname=plain@test")
    flower = stack.spawn(*CELERY, "flower", f"--port={port}")
    add_member(stack)
    assert reason(stack.decide(binding())[0]) == "Success"

    inspect = [*CELERY, "inspect", "registered", "--json", "--timeout=30", "-d", "plain@test"]
    tasks = json.loads(subprocess.check_output(inspect, env=stack.env))["plain@test"]
    assert tasks == ["moorage.estimate", "moorage.validate"]
    serves(port, "/healthcheck")
    eventually(lambda: b"plain@test" in fetch(port, "/workers?json=1").data)
    assert listening(flower.pid) == {("loopback", port)}
