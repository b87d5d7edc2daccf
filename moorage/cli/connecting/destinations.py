"""Where `connect` keeps the kubeconfigs that it makes: in files, or in the chart's Secrets."""

import secrets
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml

from moorage.api.base import Json
from moorage.api.errors import InvalidInput
from moorage.cli.connecting.targets import Login
from moorage.kube.admin import Admin
from moorage.kube.rights import manifest

_MARK = b"# Written by moorage connect. It holds a token, so keep it private.\n"


def kubeconfig_for(login: Login, cluster: Json, token: str) -> bytes:
    name = login.account.name
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
    }
    return _MARK + yaml.safe_dump(config, sort_keys=False).encode()


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def place_of(self, login: Login) -> str:
        return str(self._path / login.file)

    def prepare(self, logins: Iterable[Login]) -> None:
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            NamedTemporaryFile(dir=self._path).close()
        except OSError as error:
            raise InvalidInput(f"cannot write in {self._path}: {error.strerror}") from None
        for file in (self._path / login.file for login in logins):
            if file.exists() and not _is_ours(file):
                raise InvalidInput(f"{file} was not written by connect: move it, or give --dir")

    def put(self, login: Login, kubeconfig: bytes) -> None:
        # A temporary file is private from the start, and a running role never reads half of it.
        with NamedTemporaryFile(dir=self._path, delete=False) as new:
            new.write(kubeconfig)
        Path(new.name).replace(self._path / login.file)

    def remove(self, login: Login) -> None:
        if _is_ours(file := self._path / login.file):
            file.unlink()


class Host:
    """The cluster that runs the chart."""

    def __init__(self, source: str, namespace: str) -> None:
        self._admin, self._namespace = Admin(source), namespace

    def place_of(self, login: Login) -> str:
        return f"the Secret {self._namespace}/{login.secret}, as {login.key}"

    def prepare(self, logins: Iterable[Login]) -> None:
        """The chart holds no credential, so its Redis gets a password here too."""
        places = [self.place_of(login) for login in logins]
        if twice := [place for place in places if places.count(place) > 1]:
            raise InvalidInput(f"two kubeconfigs would be in {twice[0]}")
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        self._admin.create_if_absent(
            manifest("v1", "Namespace", self._namespace, labels=restricted)
        )
        password = secrets.token_hex(24)
        redis = {"password": password, "url": f"redis://:{password}@redis:6379/0"}
        self._admin.create_if_absent(self._secret("moorage-redis") | {"stringData": redis})

    def put(self, login: Login, kubeconfig: bytes) -> None:
        """The Secret's other keys stay, since they are other members'."""
        self._admin.create_if_absent(secret := self._secret(login.secret))
        self._admin.patch(secret, {"data": {login.key: b64encode(kubeconfig).decode()}})

    def remove(self, login: Login) -> None:
        secret, change = self._secret(login.secret), {"data": {login.key: None}}
        if self._admin.find(secret) and not self._admin.patch(secret, change).get("data"):
            self._admin.delete(secret)

    def _secret(self, name: str) -> Json:
        return manifest("v1", "Secret", name, self._namespace)


def _is_ours(file: Path) -> bool:
    return file.is_file() and file.read_bytes().startswith(_MARK.rstrip())
