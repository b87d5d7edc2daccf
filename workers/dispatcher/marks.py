"""What the dispatcher writes on a job, in the hub and in a member.

A job's `Run` is written to the hub before the member is touched, and only if the job is as it was
read. So whoever leads next knows the one member where it may be running, even if Redis is empty.
"""

from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

import orjson

from moorage.api.base import Json
from moorage.api.kinds.expression import dig
from moorage.api.meta import join_key
from moorage.place.inputs.derive import binding_name

MANAGER = FINALIZER = "moorage/dispatcher"
DISPATCH = "moorage/dispatch"
PRIORITY_CLASS = "moorage/priority-class"
PREFIX = "moorage-dispatcher/"
RUN, POSITION, EXPECTED_START = (PREFIX + each for each in ("run", "position", "expected-start"))
HUB_UID = f"{PREFIX}uid"
"""The label of a copy."""
SIZED_AS = f"{PREFIX}workload"
"""On a copy: its workload as the scheduler was given it. Later edits in the hub do not reach it."""
CARRIED = f"{PREFIX}carried"
"""The label of the ConfigMaps and Secrets that the dispatcher has made."""


class Name(NamedTuple):
    collection: str
    """The path at which its kind is listed."""
    kind: str
    namespace: str
    name: str

    @staticmethod
    def of(collection: str, obj: Json) -> "Name":
        metadata = obj["metadata"]
        return Name(collection, obj["kind"], metadata.get("namespace", ""), metadata["name"])

    @property
    def key(self) -> str:
        """That of its binding."""
        return join_key(self.namespace, binding_name(self.kind, self.name))

    @property
    def parent(self) -> str:
        api, _, plural = self.collection.rpartition("/")
        return f"{api}/namespaces/{self.namespace}/{plural}"

    @property
    def path(self) -> str:
        return f"{self.parent}/{self.name}"


class Phase(StrEnum):
    STARTING = "Starting"
    """Its copy may or may not have been created."""
    STARTED = "Started"
    STOPPING = "Stopping"
    LOST = "CopyDeleted"
    """Someone else has deleted its copy, which has failed it."""


class Run(NamedTuple):
    member: str
    phase: Phase

    @staticmethod
    def of(job: Json) -> "Run | None":
        """A manifest that was exported from another job says nothing of this one."""
        with suppress(KeyError, TypeError, ValueError):
            noted = orjson.loads(job["metadata"]["annotations"][RUN])
            if noted["uid"] == job["metadata"]["uid"]:
                return Run(str(noted["member"]), Phase(noted["phase"]))
        return None


def patch_for(job: Json, run: Run | None) -> Json:
    """The finalizer makes a deletion explicit, so a job that is merely absent is never stopped."""
    metadata = job["metadata"]
    others = [each for each in metadata.get("finalizers", ()) if each != FINALIZER]
    noted = run and orjson.dumps({**run._asdict(), "uid": metadata["uid"]}).decode()
    return {
        "metadata": {
            "resourceVersion": metadata["resourceVersion"],
            "finalizers": [*others, FINALIZER] if run else others,
            "annotations": {RUN: noted, POSITION: None, EXPECTED_START: None},
        }
    }


def is_for_dispatch(job: Json) -> bool:
    """A cluster's own controller runs any Job that has only the label."""
    metadata = job["metadata"]
    if dig(job, ("spec", "managedBy")) == MANAGER or FINALIZER in metadata.get("finalizers", ()):
        return True
    is_a_job = job["apiVersion"] == "batch/v1"
    return not is_a_job and dig(metadata, ("labels", DISPATCH)) == "true"


def is_being_deleted(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_copy_of(job: Json, obj: Json) -> bool:
    return bool(dig(obj, ("metadata", "labels", HUB_UID)) == job["metadata"]["uid"])
