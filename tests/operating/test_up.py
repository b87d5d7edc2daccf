import os
import shlex
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from moorage import Client
from moorage.api.errors import Unavailable
from moorage.store.workers import live_workers
from tests.faults.traffic import persistently
from tests.support.cli import moorage_process
from tests.support.fleets import add_member, reason
from tests.support.manifests import binding
from tests.support.operating import descendants, is_running, listening, metrics, serves
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually, free_port, program
from tests.support.stack import MOORAGE, Stack


@pytest.fixture
def state_dir():
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "my state"


@pytest.fixture
def private(state_dir, tmp_path):
    """A stack whose processes are told of no Redis."""
    with Stack(f"unix://{state_dir}/redis.sock", tmp_path, state_dir=state_dir) as stack:
        del stack.env["MOORAGE_REDIS_URL"]
        stack.env["PATH"] += os.pathsep + str(Path(program("redis-server")).parent)
        yield stack


def start_up(stack, *options, env=None):
    before = stack.logs().count("Moorage is running")
    up = stack.spawn(*MOORAGE, "up", *options, env=env)
    eventually(lambda: stack.logs().count("Moorage is running") > before or up.poll() is not None)
    assert up.poll() is None, stack.logs()
    return up


def redis_of(up):
    return next((pid for pid, args in descendants(up.pid).items() if "redis-server" in args), None)


def worker_ids(stack):
    return {int(name.split("@")[0].removeprefix("worker-")) for name in live_workers(stack.store)}


def test_up_runs_every_role_restarts_them_and_keeps_its_data(private, state_dir, monkeypatch):
    flower, monitor = free_port(), free_port()
    env = {"MOORAGE_FLOWER_PORT": str(flower), "MOORAGE_MONITOR_PORT": str(monitor)}
    up = start_up(private, "--workers=2", "--flower", env=env)
    add_member(private, cpu=4)
    assert reason(private.decide(binding("first"))[0]) == "Success"

    # It says how to reach it, and only this user on this machine can.
    assert f"http://127.0.0.1:{flower}" in private.logs()
    serves(flower, "/broker")
    assert metrics(monitor)["moorage_workers"] == 2
    advice = next(shlex.split(line) for line in private.logs().splitlines() if "redis-cli" in line)
    settings = ("config", "get", "appendonly", "appendfsync", "maxmemory-policy")
    said = subprocess.check_output([*advice, *settings], env=private.env, text=True).split()
    assert {"yes", "always", "noeviction"} <= set(said)
    assert stat.S_IMODE(state_dir.stat().st_mode) == 0o700
    assert stat.S_IMODE((state_dir / "redis.sock").stat().st_mode) == 0o600
    ports = set().union(*map(listening, [up.pid, *descendants(up.pid)]))
    assert ports == {("loopback", flower), ("loopback", monitor)}

    second = moorage_process("up", env=private.env)
    assert second.status == 2
    assert "already running" in second.stderr

    assert [line for line in private.logs().splitlines() if "WARNING" in line] == [
        line for line in private.logs().splitlines() if "Running as root" in line
    ]

    workers, redis = worker_ids(private), redis_of(up)
    os.kill(redis, signal.SIGKILL)
    os.kill(min(workers), signal.SIGKILL)
    eventually(lambda: private.logs().count("Taking events") >= 4)
    eventually(lambda: worker_ids(private) - workers)
    assert redis_of(up) != redis
    assert reason(private.decide(binding("second"))[0]) == "Success"

    children = descendants(up.pid)
    up.send_signal(signal.SIGINT)
    assert up.wait(60) == 0
    assert not any(map(is_running, children))

    up = start_up(private)
    monkeypatch.setenv("MOORAGE_STATE_DIR", str(state_dir))
    with Client(prefix=private.settings.prefix) as client:
        assert [stored.metadata.name for stored in client.bindings()] == ["first", "second"]

    children = descendants(up.pid)
    assert len(children) >= 4
    up.kill()
    eventually(lambda: not any(map(is_running, children)))


def test_up_uses_a_named_redis_and_keeps_its_password_out_of_sight(tmp_path, state_dir):
    with RedisServer(tmp_path / "redis", "--requirepass", "hunter2") as server:
        url = server.url.replace("//", "//:hunter2@")
        with Stack(url, tmp_path / "stack", state_dir=state_dir) as stack:
            up = start_up(stack)
            assert len(live_workers(stack.store)) == 1
            assert redis_of(up) is None
            assert not state_dir.exists()
            assert f"redis://127.0.0.1:{server.port}" in stack.logs()
            assert "hunter2" not in stack.logs() + str(descendants(up.pid))


@pytest.mark.parametrize(
    ("role", "options"), [("watcher", "--member=a"), ("bridge", "--no-watch-members --karmada")]
)
def test_a_role_that_refuses_its_input_stops_up(private, tmp_path, role, options):
    *flags, option = options.split()
    ran = moorage_process("up", *flags, f"{option}={tmp_path}/absent", env=private.env)
    assert ran.status == 2
    assert f"{tmp_path}/absent" in ran.stderr
    assert f"{role} cannot start" in ran.stderr
    assert not private.settings.private_socket.exists()


def test_a_redis_that_cannot_start_is_reported_with_its_log(private, state_dir):
    files = state_dir / "redis" / "appendonlydir"
    state_dir.mkdir(0o700)
    files.mkdir(parents=True)
    (files / "appendonly.aof.manifest").write_text("damaged\n")
    ran = moorage_process("up", env=private.env)
    assert ran.status == 3
    assert str(state_dir / "redis" / "redis.log") in ran.stderr


def test_a_state_folder_that_is_too_long_or_open_to_others_is_refused(private, state_dir):
    too_long = {"MOORAGE_STATE_DIR": str(state_dir / ("x" * 100))}
    ran = moorage_process("up", env=private.env | too_long)
    assert (ran.status, "shorter path" in ran.stderr) == (2, True)

    state_dir.mkdir()
    state_dir.chmod(0o777)
    ran = moorage_process("up", env=private.env)
    assert (ran.status, "other users can write" in ran.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "setting"), [("worker", "MOORAGE_MONITOR_PORT"), ("flower", "MOORAGE_FLOWER_PORT")]
)
def test_a_port_that_is_taken_is_reported_with_its_setting(new_stack, command, setting):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        ran = moorage_process(command, env=new_stack().env | {setting: port})
    assert ran.status == 2
    assert setting in ran.stderr
    assert "Traceback" not in ran.stderr


ON_A_SMALL_DISK = """
mkdir -m 700 "$MOORAGE_STATE_DIR" "$MOORAGE_STATE_DIR/redis"
mount -t tmpfs -o size=4m none "$MOORAGE_STATE_DIR/redis" && exec "$@"
"""


def test_up_explains_a_full_disk_loses_nothing_and_recovers(private, state_dir):
    up = private.spawn("unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, "sh", *MOORAGE, "up")
    eventually(lambda: "Moorage is running" in private.logs() or up.poll() is not None)
    assert up.poll() is None, private.logs()
    add_member(private, cpu=1000, nodes=5)
    filler, receipts = Path(f"/proc/{up.pid}/root{state_dir}/redis/filler"), []
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(2**23))

    def publish_all():
        receipts.extend(private.client.publish(binding(f"b{n}")) for n in range(500))

    with pytest.raises(Unavailable):
        publish_all()
    eventually(lambda: "is full, so Redis stops until there is space" in private.logs())
    # A restart drops a half-written entry, which leaves space for a few more writes.
    eventually(lambda: moorage_process("status", env=private.env).status == 3)
    filler.unlink()
    receipts.append(persistently(lambda: private.client.publish(binding("after"))))
    assert {reason(result) for result in private.client.wait_all(receipts, 90)} == {"Success"}
