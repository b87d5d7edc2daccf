"""What a workload's running pods tell of the pods that it will make next."""

from collections.abc import Mapping

from moorage.estimate.member.pod_index import PodIndex
from moorage.estimate.pods.admitted import NEW_REVISION, AdmittedPod, Identity, pod_of
from moorage.estimate.pods.injected import with_injected
from moorage.estimate.pods.shape import Shape
from moorage.estimate.pods.traits import EVERY_POD


def learnt(pod: AdmittedPod, running: PodIndex, containers: Mapping[str, bytes]) -> AdmittedPod:
    """The pod as its siblings show it to be.

    It must come back as it is unless the member runs pods of its shape's `owner`, or pods that
    bear one of its `sibling_marks`. Counting a whole wave relies on that.
    """
    if containers and (fact := containers.get((shape := Shape.from_key(pod.shape)).owner)):
        pod = pod_of(pod.shape, with_injected(pod.admitted, fact, shape.siblings))
    if not pod.revision_keys:
        return pod
    revision = tuple((key, _revision(pod, key, running)) for key in pod.revision_keys)
    return pod_of(pod.shape, pod.admitted, revision)


def sibling_marks(pod: Identity) -> list[str]:
    if not pod.revision_keys:
        return []
    return [mark for mark in pod.marks if not mark.endswith(NEW_REVISION)][:1] or [EVERY_POD]


def _revision(pod: AdmittedPod, key: str, running: PodIndex) -> str:
    """The hash that its controller will label the pod with.

    It cannot be computed, so running pods of the same labels and size are taken to be of the
    same revision, as they are when a workload scales up. Otherwise the revision is new.
    """
    labels = Shape.from_key(pod.shape).labels
    groups = map(running.__getitem__, running.bearing(sibling_marks(pod)))
    revisions = [
        traits.labels[key]
        for traits in (group.traits for group in groups if group.size == pod.size)
        if key in traits.labels
        and not traits.terminating
        and traits.namespace == pod.namespace
        and labels.items() <= traits.labels.items()
    ]
    return min(revisions, default=NEW_REVISION)
