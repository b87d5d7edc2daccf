"""The holds in one member, and what they come to."""

import numpy as np

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.nodes import IntArray, Nodes
from moorage.estimate.member.pod_index import MarkIndex


class HoldTotals:
    """Every process replays every hold, so `set` does little and the sums are made on demand."""

    def __init__(self) -> None:
        self.holds: dict[str, Hold] = {}
        self.watchers = MarkIndex()
        self.marked = MarkIndex()
        self.owned = MarkIndex()
        self.stranded: set[str] = set()
        self._nodes: Nodes | None = None
        self._unsummed: list[tuple[Hold, int]] = []
        self._on_nodes: IntArray = np.zeros((0, 0), np.int64)
        self._elsewhere: dict[str, Amounts] = {}

    def set(self, binding: str, hold: Hold | None) -> None:
        if old := self.holds.pop(binding, None):
            self._unsummed.append((old, -1))
            self.watchers.remove(binding, old.watches)
            self.marked.remove(binding, old.marks)
            self.owned.remove(binding, (old.owner,))
            self.stranded.discard(binding)
        if hold:
            self.holds[binding] = hold
            self._unsummed.append((hold, 1))
            self.owned.add(binding, (hold.owner,))
            if hold.marks:
                self.marked.add(binding, hold.marks)
            if hold.watches:
                self.watchers.add(binding, hold.watches)
            if hold.stranded:
                self.stranded.add(binding)
        if len(self._unsummed) > len(self.holds) + 100:
            self._nodes, self._unsummed = None, []

    def sums(self, nodes: Nodes) -> tuple[IntArray, dict[str, Amounts]]:
        """What is held on each of these nodes, and on each other account. Do not change them."""
        if nodes is not self._nodes:
            self._nodes, self._elsewhere = nodes, {}
            self._on_nodes = np.zeros_like(nodes.allocatable)
            self._unsummed = [(hold, 1) for hold in self.holds.values()]
        cells, values = [], []
        rows = {resource: row * len(nodes) for resource, row in nodes.rows.items()}
        for hold, sign in self._unsummed:
            for account, debit in hold.debits.items():
                column = nodes.columns.get(account)
                if column is None:
                    self._add_elsewhere(account, debit, sign)
                    continue
                for resource, value in debit.items():
                    if resource in rows:
                        cells.append(rows[resource] + column)
                        values.append(value * sign)
        self._unsummed = []
        if cells:
            np.add.at(self._on_nodes.reshape(-1), np.array(cells), np.array(values))
        return self._on_nodes, self._elsewhere

    def _add_elsewhere(self, account: str, debit: Amounts, sign: int) -> None:
        total = dict(self._elsewhere.pop(account, {}))
        add_to(total, debit, sign)
        if total:
            self._elsewhere[account] = total
