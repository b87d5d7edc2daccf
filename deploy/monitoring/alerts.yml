# A Prometheus rule file. Every Moorage process serves the whole installation's figures,
# so these take the max over processes, never the sum.
groups:
  - name: moorage
    rules:
      - alert: MoorageNotScraped
        expr: absent(moorage_redis_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Moorage process answers Prometheus.
          description: Check that the workers run, and that MOORAGE_MONITOR_PORT is set.
      - alert: MoorageRedisDown
        expr: max(moorage_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No Moorage process can read Redis.
          description: Nothing is decided until Redis is back.
      - alert: MoorageRedisCanLoseWrites
        expr: max(moorage_redis_warnings) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis does not sync, may evict keys, or takes no writes."
          description: moorage status says which.
      - alert: MoorageRedisUnprotected
        expr: max(moorage_redis_unprotected) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "No replica has Redis' writes."
          description: Work goes on, and a failover would lose some of it. Bring a replica back.
      - alert: MoorageRedisEmptied
        expr: max(moorage_redis_emptied) > 0
        for: 0m
        labels: {severity: critical}
        annotations:
          summary: "Redis has lost all its data."
          description: Have producers other than watchers and bridges publish again.
      - alert: MoorageRoleNotWriting
        expr: max by (role) (moorage_role_writing) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.role }} is gone, or is not writing."
          description: moorage status says why.
      - alert: MoorageNoWorker
        expr: max(moorage_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
          description: Events wait in Redis until one starts.
      - alert: MooragePaused
        expr: max(moorage_paused) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Scheduling has been paused for a quarter of an hour.
          description: Nothing is placed and nothing fails over until moorage resume.
      - alert: MoorageBacklogOld
        expr: max(moorage_backlog_age_seconds) * (1 - max(moorage_paused)) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An event has waited over a minute for its decision.
          description: Run moorage status. Add workers only if their tasks are what is slow.
      - alert: MoorageSchedulerErrors
        expr: max(moorage_bindings{outcome="SchedulerError"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Bindings keep ending in SchedulerError.
          description: Find them with moorage get --outcome SchedulerError, then run moorage explain.
      - alert: MoorageNoClusterFit
        expr: max(moorage_bindings{outcome="NoClusterFit"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No cluster fits some bindings."
          description: Find them with moorage get --outcome NoClusterFit, then run moorage explain.
      - alert: MoorageNotRunning
        expr: max(moorage_not_running) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Some bindings are placed, and have not been running for five minutes."
          description: moorage status names them, and moorage explain gives their ready pods.
      - alert: MoorageMoveStuck
        expr: max(moorage_move_age_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A move has waited a quarter of an hour for its new replicas.
          description: The old ones still run. moorage status names it, and moorage explain says why.
      - alert: MoorageDeadLetters
        expr: max(moorage_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Some events could not be read.
          description: List them with moorage dead.
      - alert: MoorageDeadlinesMissed
        expr: max(rate(moorage_missed_deadlines_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Waves keep deciding without some estimates.
          description: Logs with the action deadline name the members.
      - alert: MoorageWavesAbandoned
        expr: max(rate(moorage_waves_total{result="abandoned"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Schedulers keep ending without handing over.
          description: Look for the actions crash, stall and fenced in the workers' logs.
      - alert: MoorageMemberNotReady
        expr: max by (member) (moorage_member_ready) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is not ready."
          description: It gets no more replicas, and keeps those that it has.
      - alert: MoorageMemberStale
        expr: max by (member) (moorage_member_stale) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The room in {{ $labels.member }} is unknown."
          description: Its watcher is down, or cannot reach its API server.
      - alert: MoorageMemberNotReceivingWork
        expr: max by (member) (moorage_member_unseen_holds) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Holds in {{ $labels.member }} expire with no pod seen."
          description: Check whatever delivers workloads to that member.
  - name: moorage-autoscaling
    rules:
      - record: moorage:backlog:sum
        expr: sum(max by (stage) (moorage_backlog)) * (1 - max(moorage_paused))
