"""The scheduler's members: facts that it follows, and holds that it alone writes."""

from collections.abc import Callable, Collection, Mapping

import orjson

from moorage.estimate.holds.held_member import Member
from moorage.estimate.member.summary import SUMMARY
from moorage.schedule.holds.member_holds import Heard, MemberHolds, Shown, Unsaved
from moorage.store.connection import Store
from moorage.store.cycle.write import Writer
from moorage.store.members.cache import HOLD, Copy, MemberCache

_KEYS = ("facts", "member", "log", "marks", "gone", "hold-times", "shown", "shown-times")


class Members:
    def __init__(self, store: Store, cache: MemberCache, loading: Callable[[], None]) -> None:
        """The cache may be a standby's. `loading` is called before each step that may be long."""
        self._store, self._cache, self._loading = store, cache, loading
        self.all: dict[str, MemberHolds] = {}
        self._copies: dict[str, Copy] = {}
        cache.read_all(cache.names)
        cache.is_the_writers = True

    def holds_in(self, name: str) -> MemberHolds:
        if name not in self.all:
            self._loading()
            self._adopt(name, self._cache.read(name))
        return self.all[name]

    def member(self, name: str) -> Member:
        return self.holds_in(name).member

    def offset(self, name: str) -> int:
        return self._copies[name].offset

    @property
    def is_saved(self) -> bool:
        return not any(holds.unsaved for holds in self.all.values())

    def catch_up(self, names: Collection[str]) -> None:
        """Take in the watchers' reports. All must be saved, since a member may be read afresh."""
        self._cache.keep_only(names)
        for name in self.all.keys() - names:
            del self.all[name], self._copies[name]
        self._loading()
        for name, copy in self._cache.read_all(self.all).items():
            if copy is not self._copies[name]:
                self._adopt(name, copy)
            holds = self.all[name]
            holds.has_grown |= copy.has_grown or copy.source != holds.heard.source
            holds.heard.source, holds.heard.reported = copy.source, copy.reported
            if not copy.source:
                holds.heard.unseen = 0
            copy.has_grown = False
        for holds in map(self.holds_in, names):
            if holds.member.unsettled or holds.member.totals.stranded:
                self._loading()
                holds.settle()

    def save(self, writer: Writer) -> None:
        for name, holds in self.all.items():
            if unsaved := holds.unsaved:
                _save(writer, name, holds, unsaved)
                holds.unsaved = Unsaved()

    def saved(self, written: Mapping[str, tuple[int, str]]) -> None:
        """A write that follows the copy's last needs no reading back."""
        for name, (offset, mark) in written.items():
            if (copy := self._copies.get(name)) and copy.offset + 1 == offset:
                copy.offset, copy.mark = offset, mark

    def leave(self, writer: Writer, name: str, now: float) -> None:
        """Its `Cluster` is deleted, and with it what that said."""
        holds = self.holds_in(name)
        holds.set_facts(dict.fromkeys((SUMMARY, "plugins", "pools", "packing")))
        holds.note(ready=False)
        writer.add("ZADD", "leaving", now, name)

    def erase_those_that_left(self, writer: Writer, now: float) -> None:
        """A snapshot cannot send itself again, so it stays. A quiet watcher's facts go."""
        store, quiet = self._store, now - self._store.settings.stale_seconds
        with store.reaching():
            for raw in store.redis.zrangebyscore(store.key("leaving"), "-inf", quiet, 0, 10):
                name = raw.decode()
                source, reported = store.redis.hmget(
                    store.key("member", name), "source", "reported"
                )
                writer.add("ZREM", "leaving", name)
                if source == b"snapshot" or not store.redis.sismember(store.key("removed"), name):
                    continue
                if source and float(reported) > quiet:
                    writer.add("ZADD", "leaving", reported, name)
                    continue
                for kind in _KEYS:
                    writer.add("UNLINK", f"{kind}:{name}")
                writer.add("SREM", "members", name)
                writer.add("SREM", "reported", name)

    def _adopt(self, name: str, copy: Copy) -> None:
        key = self._store.key
        with self._store.reaching(), self._store.redis.pipeline(transaction=False) as pipeline:
            pipeline.hgetall(key("member", name)).hgetall(key("shown", name))
            for kind in ("shown-times", "hold-times"):
                pipeline.zrange(key(kind, name), 0, -1, withscores=True)
            meta, counts, shown, made = pipeline.execute()
        holds = MemberHolds(copy.member, _heard(meta, copy))
        holds.made = {k.decode(): at for k, at in made if k.decode() in copy.member.holds}
        for binding, at in shown:
            created, bound = map(int, counts[binding].split())
            holds.shown[binding.decode()] = Shown(created, bound, at)
        holds.has_grown, copy.has_grown = True, False
        self.all[name], self._copies[name] = holds, copy


def _heard(meta: Mapping[bytes, bytes], copy: Copy) -> Heard:
    return Heard(
        source=copy.source,
        reported=copy.reported,
        summarised=float(meta.get(b"summarised", 0)),
        ready=meta.get(b"ready") == b"1",
        unbound=orjson.loads(meta.get(b"unbound", "{}")),
        unseen=int(meta.get(b"unseen", 0)),
        awaited=orjson.loads(meta.get(b"awaited", "{}")),
    )


def _save(writer: Writer, name: str, holds: MemberHolds, unsaved: Unsaved) -> None:
    now_held, heard = holds.member.holds, holds.heard
    changed = {HOLD + k: now_held[k].to_json() if k in now_held else None for k in unsaved.holds}
    writer.set_facts(name, unsaved.facts | changed)
    writer.set_scores(f"hold-times:{name}", {key: holds.made.get(key) for key in unsaved.made})
    if shown := {key: holds.shown.get(key) for key in unsaved.shown}:
        counts = {key: s and f"{s.created} {s.bound}" for key, s in shown.items()}
        writer.set_fields(f"shown:{name}", counts)
        writer.set_scores(f"shown-times:{name}", {key: s and s.at for key, s in shown.items()})
    if unsaved.heard:
        meta = {
            "summarised": heard.summarised or None,
            "ready": int(heard.ready),
            "unbound": orjson.dumps(heard.unbound),
            "unseen": heard.unseen or None,
            "awaited": orjson.dumps(heard.awaited),
        }
        writer.set_fields(f"member:{name}", meta)
