"""Keeps partly freed room for pods that do not fit yet, so that smaller ones cannot take it."""

import numpy as np

from moorage.api.quantity import Amounts
from moorage.estimate.member.debits import positive, quota_charges
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import FloatArray, IntArray
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.room.node_fit import NodeFit


def nearness(space: FreeRoom, pod: AdmittedPod) -> float:
    """The share of one more pod that the member has room for, in what it lacks most."""
    wanted = quota_charges(space.inventory, pod, 1)
    if space.layout.summary:
        wanted[SUMMARY] = pod.size
    shares = [
        space.account_free(account).get(resource, 0) / value
        for account, amounts in wanted.items()
        for resource, value in amounts.items()
    ]
    if not space.layout.summary:
        shares.append(float(_candidates(space, pod)[2].max(initial=0)))
    return min(shares)


def reserve(space: FreeRoom, pod: AdmittedPod, pods: int, on_quotas: bool) -> Hold | None:
    """What is free of these pods' needs, where they are nearest to fitting. It is never stored."""
    wanted = quota_charges(space.inventory, pod, pods) if on_quotas else {}
    spots = {SUMMARY: pods} if space.layout.summary else _nearest_nodes(space, pod, pods)
    for account, count in spots.items():
        wanted[account] = {resource: value * count for resource, value in pod.size.items()}
    debits = positive({a: _within(amounts, space.account_free(a)) for a, amounts in wanted.items()})
    return Hold("", debits, []) if debits else None


def _nearest_nodes(space: FreeRoom, pod: AdmittedPod, pods: int) -> dict[str, int]:
    columns, most, shares = _candidates(space, pod)
    nearest = np.argsort(-shares, kind="stable")[:pods]
    counts = np.minimum(most[nearest], -(-pods // max(len(nearest), 1)))
    accounts = map(space.nodes.accounts.__getitem__, columns[nearest].tolist())
    return dict(zip(accounts, counts.tolist(), strict=True))


def _candidates(space: FreeRoom, pod: AdmittedPod) -> tuple[IntArray, IntArray, FloatArray]:
    """The nodes that would take the pod if empty, how many of it, and how near they are now."""
    most = NodeFit(space.emptied(), pod).caps
    columns = np.flatnonzero(most)
    shares = np.ones(len(columns))
    for resource, value in pod.size.items() if len(columns) else ():
        shares = np.minimum(shares, space.free[space.nodes.rows[resource], columns] / value)
    return columns, most[columns], shares


def _within(wanted: Amounts, free: Amounts) -> Amounts:
    return {resource: min(value, free.get(resource, 0)) for resource, value in wanted.items()}
