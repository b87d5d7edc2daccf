from moorage.schedule.history import MOST_ENTRIES, Change, changes_in, extended


def history_of(changes):
    history = ""
    for change in changes:
        history = extended(history, change)
    return history


def test_a_decision_that_changes_nothing_is_left_out():
    waits, placed = Change(1, "Unschedulable", {}, "new"), Change(9, "Success", {"a": 1}, "a\nb")
    retry = waits._replace(time=5, cause="retry")
    assert changes_in(history_of([waits, retry, placed])) == [waits, placed]


def test_only_the_newest_are_kept():
    changes = [Change(n, "Success", {"a": n}, "replicas changed") for n in range(50)]
    assert changes_in(history_of(changes)) == changes[-MOST_ENTRIES:]


def test_a_binding_on_very_many_clusters_keeps_its_last_move():
    changes = [Change(n, "Success", {f"c{i}": n for i in range(2000)}, "new") for n in range(5)]
    assert changes_in(history_of(changes)) == changes[-2:]
