"""A real redis-server on loopback, with the settings that Moorage ships."""

import re
import subprocess

import redis

from tests.support.cases import ROOT
from tests.support.servers import eventually, free_port, program


def documented_acl(prefix, password, user="moorage"):
    """The manual's command for that user, with the prefix in place of `moorage`."""
    page = (ROOT / "docs" / "reliability.md").read_text()
    rule = re.search(rf"^ACL SETUSER {user} [^`]*", page, re.MULTILINE)[0]
    return [word.replace("moorage", prefix).replace("PASSWORD", password) for word in rule.split()]


class RedisServer:
    def __init__(self, folder, *options):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._options = options
        self.process = None

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        command += ["--dir", self.folder, "--logfile", "redis.log", "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "always", *self._options]
        # With SIGXFSZ still ignored, a limit on the size of its files is a full disk to it.
        self.process = subprocess.Popen(command, restore_signals=False)
        eventually(self._answers)
        return self

    def client(self, **options):
        return redis.Redis("127.0.0.1", self.port, protocol=2, retry=None, **options)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "redis.log").read_text()
        try:
            with self.client() as client:
                return client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
