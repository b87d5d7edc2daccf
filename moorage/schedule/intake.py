"""What an event does to its binding."""

import zlib
from collections.abc import Iterable, Mapping

import orjson

from moorage.api.base import Json
from moorage.api.binding import APPLIED_PLACEMENT, FINISHED, Binding
from moorage.api.events import Reference, ResultType
from moorage.api.kinds.kind import End
from moorage.api.kinds.pods_shown import pods_shown
from moorage.api.kinds.table import end_of, has_finished, kind_of
from moorage.api.meta import ObjectMeta
from moorage.place.decision import Cause
from moorage.place.steps.due import has_failed
from moorage.place.steps.record import record_finish
from moorage.schedule import history
from moorage.schedule.arrival import Arrival
from moorage.schedule.changes import Publication, Tombstone
from moorage.schedule.holds.summaries import note_shown
from moorage.schedule.record import Record, State, arrival_of
from moorage.schedule.state import Schedule
from moorage.schedule.use import with_pods_left


def put_binding(
    schedule: Schedule, event: str, arrival: Arrival, tombstones: Mapping[str, Tombstone]
) -> None:
    """`tombstones` has that of this binding, if one is stored."""
    binding = arrival.binding.model
    known = schedule.records.get(binding.key)
    if known and _is_new_run(arrival, known):
        _forget(schedule, known)
        known = None
    if known is None and _is_echo(schedule, binding, tombstones):
        _publish_deleted(schedule, binding.key, event, binding.to_dict())
    elif known and _is_older(binding.metadata, known):
        _owe_result(schedule, known, event)
    else:
        if known and known.state is State.FINISHED and _runs_again(arrival):
            known = _revived(known, schedule.now)
        record = _updated(schedule, event, arrival, known)
        if record.state is State.FINISHED or _says_finished(arrival, record.targets):
            _end_run(schedule, record, event, _end_of(arrival))
        else:
            _owe_result(schedule, record, event)


def delete_binding(schedule: Schedule, event: str, named: Reference) -> None:
    known, metadata = schedule.records.get(named.key), named.metadata
    if known and _is_older(metadata, known):
        _owe_result(schedule, known, event)
        return
    uid, generation = metadata.uid, metadata.generation
    if known:
        _forget(schedule, known)
        uid, generation = uid or known.uid, known.generation if generation is None else generation
    if uid and generation is not None:
        schedule.changes.tombstones[named.key] = Tombstone(uid, generation)
    last = orjson.loads(known.binding_document.text) if known else named.as_binding()
    _publish_deleted(schedule, named.key, event, last)


def finish_binding(
    schedule: Schedule, event: str, named: Reference, end: End | None = None
) -> None:
    if (known := schedule.records.get(named.key)) is None:
        _publish_deleted(schedule, named.key, event, named.as_binding())
    elif _is_another(named.metadata, known) or _is_older(named.metadata, known):
        _owe_result(schedule, known, event)
    else:
        _end_run(schedule, known, event, end)


def carried_on(given: Binding, known: Binding, keep_targets: bool = False) -> Binding:
    """What Moorage has written stays, unless the given binding has its own."""
    changes: Json = {}
    if keep_targets or "clusters" in known.spec.model_fields_set - given.spec.model_fields_set:
        changes["spec"] = given.spec.model_copy(update={"clusters": known.spec.clusters})
    if "status" in known.model_fields_set - given.model_fields_set:
        changes["status"] = known.status
    new, old, metadata = given.metadata, known.metadata, Json()
    if APPLIED_PLACEMENT in old.annotations.keys() - new.annotations.keys():
        applied = {APPLIED_PLACEMENT: old.annotations[APPLIED_PLACEMENT]}
        metadata["annotations"] = new.annotations | applied
    if old.uid and not new.uid:
        metadata["uid"] = old.uid
    if new.generation is None and old.generation is not None:
        metadata["generation"] = old.generation
    return given.model_copy(update=changes | {"metadata": new.model_copy(update=metadata)})


def _updated(schedule: Schedule, event: str, arrival: Arrival, known: Record | None) -> Record:
    given = arrival.binding.model
    if known is None:
        record = Record.of(given, queued_at=schedule.now)
        record.binding_document = arrival.binding
        if not given.metadata.creation_timestamp:
            record.age = arrival_of(event)
    else:
        # Its source has not yet taken a preemption in, and would give back what the winner has.
        generation = given.metadata.generation
        is_behind = generation is not None and generation == known.preempted_generation
        binding = carried_on(given, known.binding, keep_targets=is_behind)
        record = known.with_binding(binding)
        if "clusters" in given.spec.model_fields_set and not is_behind:
            _release_holds(schedule, known, keep=record.targets)
            if list(record.targets) != list(known.targets):
                record.fleet = None  # The decision that last looked at the fleet is undone.
            if (was := known.before_resize) and was["targets"] == given.targets:
                record.size, record.requests = was["size"], was["requests"]
            record.before_resize = {}
            record = record.avoiding(_descheduled_from(given, known.binding), schedule.now)
    record.workload_document, record.sizing = arrival.workload, arrival.sizing
    if "status" in given.model_fields_set:
        _take_status(schedule, record, given, arrival.workload_generation)
    return record


def _descheduled_from(given: Binding, known: Binding) -> list[str]:
    """karmada-descheduler lowers a target's replicas, and leaves the rest of the binding alone."""
    had, has = known.targets, given.targets
    if has_failed(known) or not sum(has.values()) < given.spec.replicas == known.spec.replicas:
        return []
    # Otherwise its source has only not yet taken in the last decision.
    generation = known.metadata.generation or 0
    is_written = given.status.scheduler_observed_generation >= generation
    if has_failed(given) or not (is_written or _is_edited_in_mid_move(given, generation)):
        return []
    return [name for name in has if has[name] < had.get(name, 0)]


def _is_edited_in_mid_move(given: Binding, generation: int) -> bool:
    """The bridge observes no generation until a move has ended."""
    return given.overlap is not None and (given.metadata.generation or 0) > generation


def _take_status(
    schedule: Schedule, record: Record, given: Binding, workload_generation: int
) -> None:
    """Note the pods that it shows. What a cluster has said before says nothing of a new hold."""
    shown = pods_shown(given, workload_generation)
    before, healthy, statuses = record.statuses, set(record.healthy), {}
    for report in given.status.aggregated_status:
        name, pods = report.cluster_name, shown[report.cluster_name]
        said = [report.health, report.status, [pods.created, pods.bound]]
        statuses[name] = zlib.crc32(orjson.dumps(said, option=orjson.OPT_SORT_KEYS))
        if statuses[name] != before.get(name):
            # Without counts, only turning healthy says anything.
            if name in record.held_in and (pods.counted or name not in healthy):
                holds = schedule.holds_in(name)
                note_shown(holds, record.key, pods.created, pods.bound, schedule.now)
            (healthy.add if report.health == "Healthy" else healthy.discard)(name)
    record.statuses = statuses
    record.healthy = tuple(sorted(n for n in healthy if n in statuses or n not in before))


def _owe_result(schedule: Schedule, record: Record, event: str) -> None:
    if record.state is State.FINISHED:
        _end_run(schedule, record, event)
    else:
        schedule.make_due(record.but(event=event))


def _end_run(schedule: Schedule, record: Record, event: str, end: End | None = None) -> None:
    """Its result is published at once, so it comes before those of the bindings that follow it."""
    _release_holds(schedule, record)
    at = schedule.now if record.finished_at is None else record.finished_at
    binding = record_finish(record.binding, at, end)
    use = with_pods_left({}, record, binding.targets, schedule.snapshot)
    change = history.Change(at, FINISHED, binding.targets, "it ended", Cause.FINISHED)
    ended = Record.of(
        binding,
        age=record.age,
        state=State.FINISHED,
        event=event,
        answered=event,
        reason=FINISHED,
        use=use,
        has_pods_left=bool(use),
        owner=record.owner,
        held_in=list(binding.targets) if use else (),
        finished_at=at,
        history=history.extended(record.history, change),
    )
    ended.workload_document = record.workload_document
    schedule.put(ended)
    text = ended.binding_document.text
    schedule.changes.results.append(Publication(ResultType.SKIPPED, record.key, event, text))


def _forget(schedule: Schedule, record: Record) -> None:
    _release_holds(schedule, record)
    schedule.remove(record.key)


def _release_holds(schedule: Schedule, record: Record, keep: Iterable[str] = ()) -> None:
    for name in set(record.held_in).difference(keep):
        schedule.holds_in(name).shrink(record.key, None)


def _publish_deleted(schedule: Schedule, key: str, event: str, binding: Json) -> None:
    binding.pop("status", None)
    binding["spec"].pop("clusters", None)
    binding["metadata"].get("annotations", {}).pop(APPLIED_PLACEMENT, None)
    result = Publication(ResultType.DELETED, key, event, orjson.dumps(binding))
    schedule.changes.results.append(result)


def _is_another(metadata: ObjectMeta, known: Record) -> bool:
    return bool(metadata.uid and known.uid and metadata.uid != known.uid)


def _is_older(metadata: ObjectMeta, known: Record) -> bool:
    if metadata.generation is None or known.generation is None or _is_another(metadata, known):
        return False
    return metadata.generation < known.generation


def _is_new_run(arrival: Arrival, known: Record) -> bool:
    binding = arrival.binding.model
    if _is_another(binding.metadata, known):
        return True
    is_same = bool(known.uid) and binding.metadata.uid == known.uid
    has_ended = known.state is State.FINISHED
    return has_ended and not is_same and not _says_finished(arrival, binding.targets)


def _says_finished(arrival: Arrival, targets: Iterable[str]) -> bool:
    """By its workload's own status, or by that of every target."""
    binding = arrival.binding.model
    if binding.is_finished or arrival.workload_has_finished:
        return True
    resource = binding.spec.resource
    ended = {
        report.cluster_name
        for report in binding.status.aggregated_status
        if has_finished(resource.api_version, resource.kind, report.status)
    }
    return bool(ended) and ended.issuperset(targets)


def _end_of(arrival: Arrival) -> End | None:
    """It has failed if it has in any cluster."""
    binding = arrival.binding.model
    resource, reports = binding.spec.resource, binding.status.aggregated_status
    ends = [end_of(resource.api_version, resource.kind, report.status) for report in reports]
    if arrival.workload_has_finished:
        ends.insert(0, arrival.workload.model.moorage_end)
    return max(filter(None, ends), key=lambda end: end.reason == "Failed", default=None)


def _runs_again(arrival: Arrival) -> bool:
    """Whether it is of a kind that can, and has a status that does not show its end."""
    binding = arrival.binding.model
    kind = kind_of(binding.spec.resource.api_version, binding.spec.resource.kind)
    if not (kind and kind.finished and kind.finished.runs_again):
        return False
    reports = (report.status for report in binding.status.aggregated_status if report.status)
    is_live = not all(map(kind.finished.is_shown_by, reports))
    has_ended = arrival.workload_has_finished
    return not binding.is_finished and (is_live if has_ended is None else not has_ended)


def _revived(known: Record, now: float) -> Record:
    """It keeps its targets, since its pods are there already."""
    status = known.binding.status
    conditions = [each for each in status.conditions if each.type != FINISHED]
    binding = known.binding.model_copy(
        update={"status": status.model_copy(update={"conditions": conditions})}
    )
    return known.with_binding(binding, state=State.DUE, queued_at=now, finished_at=None, use=None)


def _is_echo(schedule: Schedule, binding: Binding, stored: Mapping[str, Tombstone]) -> bool:
    """Whether it is an earlier state of a binding that has since been deleted."""
    metadata, tombstones = binding.metadata, schedule.changes.tombstones
    if not (metadata.uid and (last := tombstones.get(binding.key, stored.get(binding.key)))):
        return False
    generation = metadata.generation
    if metadata.uid == last.uid and generation is not None and generation < last.generation:
        return True
    tombstones[binding.key] = None
    return False
