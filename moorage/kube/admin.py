"""What `moorage connect` does in an API server, with an admin's kubeconfig."""

import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import TypeVar

from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from moorage.api.base import Json, to_seconds
from moorage.api.errors import MoorageError
from moorage.kube.connection import Connection, KubeError
from moorage.kube.rights import Account, Right, manifest, rights_in

T = TypeVar("T")

_APPLY = "application/apply-patch+yaml"
_UID = "kubernetes.io/service-account.uid"
_CONTROLLER_SECONDS = 5
_YEAR = 365 * 24 * 3600


def token_secret(account: Account) -> Json:
    """The token that is put in it lasts until this Secret or the account is deleted."""
    annotations = {"kubernetes.io/service-account.name": account.name}
    secret = manifest("v1", "Secret", f"{account.name}-token", account.namespace)
    secret["metadata"]["annotations"] = annotations
    return secret | {"type": "kubernetes.io/service-account-token"}


def within(seconds: float, attempt: Callable[[], T]) -> T | None:
    """Its first true result, or `None` if none comes in that time."""
    retrying = Retrying(
        stop=stop_after_delay(seconds),
        wait=wait_fixed(0.25),
        retry=retry_if_not_result(bool),
        retry_error_callback=lambda _: None,
    )
    return retrying(attempt)


class Admin(Connection):
    def find(self, obj: Json) -> Json | None:
        return self._unless_absent("GET", _path(obj))

    def delete(self, obj: Json) -> bool:
        """Returns whether it was there."""
        return self._unless_absent("DELETE", _path(obj)) is not None

    def serves(self, group: str) -> bool:
        return self._unless_absent("GET", f"/apis/{group}") is not None

    def create_if_absent(self, obj: Json) -> Json:
        return self.find(obj) or self.request("POST", _path(obj).rpartition("/")[0], obj)

    def patch(self, obj: Json, change: Json) -> Json:
        return self.request("PATCH", _path(obj), change)

    def apply(self, objects: Iterable[Json]) -> list[Right]:
        """Returns the rights that its roles have lost by that."""
        lost: list[Right] = []
        for obj in objects:
            if "rules" in obj and (before := self.find(obj)):
                lost += sorted(set(rights_in(before)) - set(rights_in(obj)))
            query = {"fieldManager": "moorage", "force": "true"}
            self.request("PATCH", _path(obj), obj, query=query, content_type=_APPLY)
        return lost

    def token_of(self, account: Account) -> str:
        """The same at every call, until its Secret is deleted."""
        secret, owner = token_secret(account), manifest("v1", "ServiceAccount", *account)
        uid = self.request("GET", _path(owner))["metadata"]["uid"]
        secret["metadata"]["annotations"][_UID] = uid
        if (old := self.find(secret)) and old["metadata"]["annotations"].get(_UID, uid) != uid:
            self.delete(secret)  # Its token was for an earlier account of this name.
        secret = self.create_if_absent(secret)

        def filled() -> str | None:
            return self.request("GET", _path(secret)).get("data", {}).get("token") or None

        token = within(_CONTROLLER_SECONDS, filled) or self._fill(secret, owner)
        return b64decode(token).decode()

    def _fill(self, secret: Json, owner: Json) -> str:
        """A bare API server has no token controller, so this asks for a token in its place."""
        bound = {"apiVersion": "v1", "kind": "Secret"}
        bound |= {field: secret["metadata"][field] for field in ("name", "uid")}
        spec = {"expirationSeconds": 100 * _YEAR, "boundObjectRef": bound}
        given = self.request("POST", f"{_path(owner)}/token", {"spec": spec})["status"]
        if to_seconds(given["expirationTimestamp"]) < time.time() + 10 * _YEAR:
            raise MoorageError(
                f"no token controller has filled the Secret {bound['name']}, and a requested "
                f"token would expire at {given['expirationTimestamp']}. Check that "
                "kube-controller-manager runs serviceaccount-token, and connect again."
            )
        token = b64encode(given["token"].encode()).decode()
        self.patch(secret, {"data": {"token": token}})
        return token

    def _unless_absent(self, method: str, path: str) -> Json | None:
        try:
            return self.request(method, path)
        except KubeError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None


def _path(obj: Json) -> str:
    version, metadata = obj["apiVersion"], obj["metadata"]
    root = f"/{'apis' if '/' in version else 'api'}/{version}"
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    plural = f"{obj['kind'].lower()}s".replace("policys", "policies")
    return f"{root}{scope}/{plural}/{metadata['name']}"
