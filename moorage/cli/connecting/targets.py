"""The API servers that `connect` was given, and what each of them is to have."""

from typing import NamedTuple

from moorage.api.base import Json
from moorage.kube import rights
from moorage.kube.admin import token_secret
from moorage.kube.rights import Account

KARMADA = "Karmada"


class Login(NamedTuple):
    """An account that gets a kubeconfig, and where the chart looks for that."""

    account: Account
    secret: str
    key: str = "kubeconfig"
    member: str = ""

    @property
    def file(self) -> str:
        return "-".join(filter(None, (self.account.name, self.member))) + ".kubeconfig"


class Target(NamedTuple):
    name: str
    source: str
    grants: list[Json]
    logins: list[Login]

    @property
    def objects(self) -> list[Json]:
        return [*self.grants, *(token_secret(login.account) for login in self.logins)]


def karmada(source: str, watches_members: bool) -> Target:
    grants = [*rights.for_shadow(), *rights.for_bridge()]
    logins = [Login(rights.SHADOW, "moorage-shadow"), Login(rights.BRIDGE, "moorage-karmada")]
    if watches_members:
        grants += rights.for_proxied_watcher()
        logins.append(Login(rights.PROXIED_WATCHER, "moorage-members", "karmada"))
    return Target(KARMADA, source, grants, logins)


def hub(source: str) -> Target:
    return Target("The hub", source, rights.for_hub(), [Login(rights.HUB, "moorage-hub")])


def watched_member(name: str, source: str) -> Target:
    login = Login(rights.WATCHER, "moorage-members", name, name)
    return Target(f"Member {name}", source, rights.for_watcher(), [login])


def dispatched_member(name: str, source: str) -> Target:
    grants = [*rights.for_watcher(), *rights.for_dispatcher()]
    login = Login(rights.DISPATCHER, "moorage-dispatch", name, name)
    return Target(f"Member {name}", source, grants, [login])


def whole_member(name: str, source: str) -> Target:
    """For undoing: the dispatcher's account is of no use without the watcher's role."""
    dispatched = dispatched_member(name, source)
    return dispatched._replace(logins=[*dispatched.logins, *watched_member(name, source).logins])
