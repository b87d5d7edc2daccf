"""Connecting one API server, and undoing that."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from tempfile import NamedTemporaryFile

from moorage.api.errors import InvalidInput, MoorageError
from moorage.cli.connecting.destinations import Folder, Host, kubeconfig_for
from moorage.cli.connecting.targets import KARMADA, Target
from moorage.cli.render.terminal import show, warn
from moorage.kube.admin import Admin
from moorage.kube.connection import Connection
from moorage.kube.credentials import Kubeconfig
from moorage.kube.reviews import denied, unreached_members
from moorage.kube.rights import PROXIED_WATCHER, Right, rights_of
from moorage.workers.dispatcher.discovery import JOBS, collections_of
from moorage.workers.dispatcher.marks import FINALIZER

_MOST_NAMED = 8


def connect(target: Target, destination: Folder | Host, server: str | None) -> None:
    """A kubeconfig is written only once its token has been seen to have every right."""
    cluster = Kubeconfig(target.source).portable_cluster()
    with closing(Admin(target.source)) as admin:
        if target.name == KARMADA and not admin.serves("work.karmada.io"):
            raise InvalidInput(f"{target.source} leads to an API server that is not Karmada's")
        if lost := admin.apply(target.grants):
            warn(
                f"{target.name}: its roles have lost rights that Moorage does not ask for: "
                f"{_named(lost)}. For a kind of your own, set MOORAGE_KINDS and connect again."
            )
        tokens = [(login, admin.token_of(login.account)) for login in target.logins]
    for login, token in tokens:
        needed = rights_of(login.account, target.grants)
        with _logged_in(kubeconfig_for(login, cluster, token)) as account:
            if missing := denied(account, needed):
                raise MoorageError(f"{login.account.name} may not {_named(missing)}")
            unreached = unreached_members(account) if login.account == PROXIED_WATCHER else {}
        written = cluster | {"server": server} if server else cluster
        destination.put(login, kubeconfig_for(login, written, token))
        show(
            f"{target.name}: {login.account.name} has its {len(needed)} rights. "
            f"Its kubeconfig is in {destination.place_of(login)}."
        )
        for member, error in sorted(unreached.items()):
            warn(f"{member} goes by its summary until the cluster proxy reaches it: {error}")


def check_that_no_job_is_held(hub: str) -> None:
    """With no dispatcher, nobody could delete a job that has its finalizer."""
    with closing(Connection(hub)) as connection:
        for collection in JOBS, *collections_of(connection, ()):
            for job in connection.request("GET", collection)["items"]:
                if FINALIZER in (metadata := job["metadata"]).get("finalizers", ()):
                    raise InvalidInput(
                        f"the hub's job {metadata['namespace']}/{metadata['name']} still has the "
                        f"finalizer {FINALIZER}. Delete such jobs while the dispatcher runs."
                    )


def undo(target: Target, destination: Folder | Host) -> None:
    """Namespaces stay, since deleting one would take whatever else has been put in it."""
    with closing(Admin(target.source)) as admin:
        own = [each for each in reversed(target.objects) if each["kind"] != "Namespace"]
        deleted = sum(map(admin.delete, own))
    for login in target.logins:
        destination.remove(login)
    show(f"{target.name}: {deleted} objects were deleted. Moorage's namespaces stay.")


@contextmanager
def _logged_in(kubeconfig: bytes) -> Iterator[Connection]:
    with NamedTemporaryFile(buffering=0) as file:
        file.write(kubeconfig)
        with closing(Connection(file.name)) as connection:
            yield connection


def _named(rights: list[Right]) -> str:
    more = f" and {len(rights) - _MOST_NAMED} more" if len(rights) > _MOST_NAMED else ""
    return ", ".join(map(str, rights[:_MOST_NAMED])) + more
