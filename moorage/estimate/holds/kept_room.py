"""Keeps partly freed room for pods that do not fit yet, so that smaller ones cannot take it."""

from collections.abc import Mapping

import numpy as np

from moorage.api.quantity import Amounts
from moorage.estimate.facts import Debits
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import FloatArray, IntArray
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.room.debits import charges_of, positive
from moorage.estimate.rules.table import node_fit


def nearness(room: FreeRoom, pod: AdmittedPod) -> float:
    """The share of one more pod that the member has room for, in what it lacks most."""
    wanted = charges_of(room.facts, pod, 1)
    if not room.source.knows_nodes:
        wanted[SUMMARY] = pod.size
    shares = [
        room.account_free(account).get(resource, 0) / value
        for account, amounts in wanted.items()
        for resource, value in amounts.items()
    ]
    if room.source.knows_nodes:
        shares.append(float(_candidates(room, pod)[2].max(initial=0)))
    return min(shares)


def reserve(room: FreeRoom, pod: AdmittedPod, pods: int, on_quotas: bool) -> Hold | None:
    """What is free of these pods' needs, where they are nearest to fitting. It is never stored."""
    return free_part(room, needed(room, pod, pods, on_quotas))


def needed(room: FreeRoom, pod: AdmittedPod, pods: int, on_quotas: bool) -> Debits:
    """All that these pods need, where they are nearest to fitting."""
    wanted = charges_of(room.facts, pod, pods) if on_quotas else {}
    spots = _nearest_nodes(room, pod, pods) if room.source.knows_nodes else {SUMMARY: pods}
    for account, count in spots.items():
        wanted[account] = {resource: value * count for resource, value in pod.size.items()}
    return wanted


def free_part(room: FreeRoom, wanted: Mapping[str, Amounts]) -> Hold | None:
    debits = positive({a: _within(amounts, room.account_free(a)) for a, amounts in wanted.items()})
    return Hold("", debits, []) if debits else None


def _nearest_nodes(room: FreeRoom, pod: AdmittedPod, pods: int) -> dict[str, int]:
    columns, most, shares = _candidates(room, pod)
    nearest = np.argsort(-shares, kind="stable")[:pods]
    counts = np.minimum(most[nearest], -(-pods // max(len(nearest), 1)))
    accounts = map(room.nodes.accounts.__getitem__, columns[nearest].tolist())
    return dict(zip(accounts, counts.tolist(), strict=True))


def _candidates(room: FreeRoom, pod: AdmittedPod) -> tuple[IntArray, IntArray, FloatArray]:
    """The nodes that would take the pod if empty, how many of it, and how near they are now."""
    most = node_fit(room.emptied(), pod).caps
    columns = np.flatnonzero(most)
    shares = np.ones(len(columns))
    for resource, value in pod.size.items() if len(columns) else ():
        shares = np.minimum(shares, room.free[room.nodes.rows[resource], columns] / value)
    return columns, most[columns], shares


def _within(wanted: Amounts, free: Amounts) -> Amounts:
    return {resource: min(value, free.get(resource, 0)) for resource, value in wanted.items()}
