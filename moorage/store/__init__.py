"""Everything that Moorage keeps in Redis. Each key starts with MOORAGE_PREFIX.

The queue's order and kept room are not stored, since they follow from `states`. Pods are stored
only as sums for each node and counts of like pods. A deleted cluster's facts go once its watcher
has been quiet for MOORAGE_STALE_SECONDS. A snapshot cannot send itself again, so its facts stay.
Within a format, a release only adds keys and fields, and reads what lacks them.

events, results, dead
    The streams
state
    The format, the fleet's version, the scheduler's settings, the ID of its last write, the last
    minute's moves, totals for `status`, and whether it is paused
unreleased
    Results that wait until a replica has their decisions
installation
    An ID, by whose absence workers know that Redis was emptied
roles, roles-writing, roles-why
    When each role was last heard from, when it last wrote, and why it does not
outcomes, metrics
    How many bindings stand at each outcome; the counters behind the Prometheus metrics
workers, pools, candidates
    Live workers; their pool processes; each one's token for the election, and the settings in which
    it differs from the scheduler
leader:ROLE
    Which worker is the scheduler, and which process of each other role leads
crashes
    How many schedulers have died while looking at a binding or an event
wave:ID, answers:ID
    A wave's questions to `estimate` tasks; the answers of those and of `validate` tasks. Any that
    are left behind expire after ten minutes.
celery:*
    The broker's queues
objects
    By key, as lines: the binding, its workload, and its history
states
    By key, all else that the scheduler remembers of it: its state, priority, age, use and so on.
    `schedule/record.py` has the fields.
deleted:KEY
    A deleted binding's uid and generation, for ten minutes
queued
    The bindings that are `due` or `waiting`
targets:CLUSTER, evicted:CLUSTER
    The bindings that are placed there; those that still run there while they leave
moving
    When each move that is under way began
not-running
    Since when each placed binding has not been running
preemptible, timed
    The placed bindings that allow preemption; those with a time limit
peers:GROUP
    The placed bindings of a workload group
retries
    When each class of like bindings is next tried
clusters, members, removed
    `Cluster`s as filters read them; members whose nodes are reported; deleted clusters
reported
    Members from their first report on. They join `members` when the scheduler reaches that place in
    `events`.
overrides, cordons
    Override policies, cut down to what can change a pod; clusters that are `cordoned`, `draining`,
    `draining-all` or `emptied`
budgets, use
    `FederatedResourceQuota`s; what each namespace's bindings request
use-since, usage:hour:TIME, usage:day:TIME
    Since when each namespace has used that; its resource-hours before then, which expire after 2
    and 90 days
facts:MEMBER
    The member's nodes, loads, quotas and rules, its summary, and `hold/KEY` for each hold
hold-times:MEMBER
    When each hold was made
shown:MEMBER, shown-times:MEMBER
    The pods that a held binding's status has shown there, and when
member:MEMBER, log:MEMBER, gone:MEMBER
    When it last reported, and the change log that caches read
marks:MEMBER
    The times of its latest writes, by which a cache sees that Redis has lost some
leaving
    Deleted clusters whose facts are still there
"""
