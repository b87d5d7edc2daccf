"""Whether an account can do what it was granted, asked with its own token."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus

from moorage.kube.admin import within
from moorage.kube.connection import Connection, KubeError
from moorage.kube.rights import Right

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_CLUSTERS = "/apis/cluster.karmada.io/v1alpha1/clusters"
_THREADS = 8
# An API server learns of a new role through a watch, and a member only through Karmada.
_LOCAL_SECONDS, _PROPAGATED_SECONDS = 5, 30


def denied(account: Connection, rights: Sequence[Right]) -> list[Right]:
    left = list(rights)

    def is_allowed(right: Right) -> bool:
        review = {"spec": {"resourceAttributes": right._asdict()}}
        return bool(account.request("POST", _REVIEWS, review)["status"]["allowed"])

    def has_all() -> bool:
        with ThreadPoolExecutor(_THREADS) as pool:
            answers = list(pool.map(is_allowed, left))
        left[:] = [right for right, allowed in zip(left, answers, strict=True) if not allowed]
        return not left

    within(_LOCAL_SECONDS, has_all)
    return left


def unreached_members(account: Connection) -> dict[str, KubeError]:
    """Karmada's members whose nodes the account cannot list through the cluster proxy."""
    names = [each["metadata"]["name"] for each in account.request("GET", _CLUSTERS)["items"]]
    errors: dict[str, KubeError] = {}

    def ask(name: str) -> None:
        try:
            path = f"{_CLUSTERS}/{name}/proxy/api/v1/nodes"
            account.request("GET", path, query={"limit": 1}, timeout=10)
            errors.pop(name, None)
        except KubeError as error:
            errors[name] = error

    def has_settled(left: list[str]) -> bool:
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(ask, left))
        left[:] = [name for name, error in errors.items() if error.status == HTTPStatus.FORBIDDEN]
        return not left

    within(_PROPAGATED_SECONDS, partial(has_settled, names))
    return errors
