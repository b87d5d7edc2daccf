"""The ConfigMaps and Secrets that a job names. They go straight from the hub to the member."""

import re
from http import HTTPStatus
from typing import NamedTuple

from moorage.api.base import Json
from moorage.kube.connection import KubeError
from moorage.workers.dispatcher.copies import maps_in
from moorage.workers.dispatcher.marks import CARRIED, Name
from moorage.workers.dispatcher.servers import Server

_NAMED_IN = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef", "nodePublishSecretRef"), "Secret"),
}
_VALID_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_CONTENT = "data", "binaryData", "type"
# The member would fill it with a token for one of its own accounts.
_TOKEN = "kubernetes.io/service-account-token"


class Refused(Exception):
    """The member will not take the job. Its text may quote the job, so it is never logged."""


class Carried(NamedTuple):
    name: Name
    original: Json


def to_carry(job: Json, hub: Server, member: Server) -> list[Carried]:
    """Raises `Refused` if one that the pods need is in neither place."""
    found = []
    for name, is_needed in _named_by(job).items():
        if (original := hub.find(name)) and original.get("type") != _TOKEN:
            found.append(Carried(name, original))
        elif is_needed and not member.find(name):
            raise Refused(f"neither the hub nor the member has the {name.kind} {name.name}")
    return found


def carry(carried: Carried, copy: Json, member: Server) -> None:
    """The copies that use it own it, so it goes with the last of them."""
    name, original = carried
    owner = {"apiVersion": copy["apiVersion"], "kind": copy["kind"]}
    owner |= {field: copy["metadata"][field] for field in ("name", "uid")}
    metadata: Json = {"name": name.name, "labels": {CARRIED: "true"}, "ownerReferences": [owner]}
    made = {field: original[field] for field in _CONTENT if field in original}
    made |= {"apiVersion": "v1", "kind": name.kind, "metadata": metadata}
    if (there := member.find(name)) is None:
        member.request("POST", name.parent, made)
    elif CARRIED in there["metadata"].get("labels", {}):
        others = there["metadata"].get("ownerReferences", ())
        metadata["ownerReferences"] += [each for each in others if each["uid"] != owner["uid"]]
        metadata["resourceVersion"] = there["metadata"]["resourceVersion"]
        member.request("PUT", name.path, made)


def is_final(error: KubeError) -> bool:
    """Whether asking again at once would get the same answer."""
    passing = HTTPStatus.UNAUTHORIZED, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT
    return 400 <= (error.status or 0) < 429 and error.status not in passing


def _named_by(job: Json) -> dict[Name, bool]:
    """Each with whether its pods cannot start without it."""
    references = []
    for fields in maps_in(job.get("spec")):
        for field in fields.keys() & _NAMED_IN.keys():
            if isinstance(named := fields[field], dict):
                name = named.get("secretName") or named.get("name")
                references.append((_NAMED_IN[field], name, not named.get("optional")))
        pulls = fields.get("imagePullSecrets")
        for each in pulls if isinstance(pulls, list) else ():
            references.append(
                ("Secret", each.get("name") if isinstance(each, dict) else each, False)
            )
    found: dict[Name, bool] = {}
    for kind, text, is_needed in references:
        # It becomes part of a path, and an API server lets any text into some of these fields.
        if isinstance(text, str) and _VALID_NAME.fullmatch(text):
            name = Name(f"/api/v1/{kind.lower()}s", kind, job["metadata"]["namespace"], text)
            found[name] = found.get(name, False) or is_needed
    return found
