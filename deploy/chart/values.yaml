# Install one release in a namespace. The chart holds no credential: it names the Secrets that
# `moorage connect --host` writes, or your own.

image:
  repository: moorage
  tag: ""  # the chart's appVersion
  pullSecrets: []

# Settings for every role, as in `MOORAGE_STRICT: true`. docs/settings.md lists them.
settings:
  MOORAGE_LOG_FORMAT: json

redis:
  # It has the key `url`, and for the bundled Redis also `password`.
  secret: moorage-redis
  # One Redis on a volume, with no failover. Turn it off to use your own.
  bundled: true
  image: redis:8
  storage: 10Gi
  storageClass: ""
  resources:
    requests: {cpu: 500m, memory: 1Gi}

# The bundled Redis and each role also take nodeSelector, tolerations, affinity, priorityClassName,
# podAnnotations and serviceAccountName. Only a pod with the last gets a token. Each role also takes
# extraArgs, extraEnv, extraVolumes and extraVolumeMounts.
worker:
  replicas: 2
  # Pool processes in each. Left to itself, a worker would start one for each CPU of its node.
  # Each also has one process that is the scheduler or stands by.
  concurrency: 2
  resources:
    requests: {cpu: "1", memory: 1Gi}
  # More workers speed up validation and estimates, but only one of them decides.
  # It needs an adapter that serves the metric from Prometheus, which `monitoring.rules` records.
  autoscaling:
    enabled: false
    maxReplicas: 10
    metric: moorage:backlog:sum
    backlogPerWorker: 2000

watcher:
  # Left unset, it runs with the bridge or the dispatcher, and watches their members as they.
  enabled: null
  replicas: 2
  # Watch them under another account, whose kubeconfig the Secret has as `karmada`.
  karmada: false
  # Watch these directly, as a Pull member must be. The Secret has a kubeconfig under each name.
  members: []
  secret: moorage-members
  resources:
    requests: {cpu: 250m, memory: 512Mi}

bridge:
  enabled: false
  replicas: 2
  # Each name gets bridges of its own, for the policies that have it as their schedulerName.
  schedulerNames: [default-scheduler]
  # Compare with karmada-scheduler and write nothing. A shadow runs as one replica.
  shadow: false
  # It has the key `kubeconfig`. Give a shadow moorage-shadow, whose account cannot write.
  secret: moorage-karmada
  resources:
    requests: {cpu: 250m, memory: 512Mi}

dispatcher:
  enabled: false
  replicas: 2
  members: []
  # It has a kubeconfig under each member's name.
  secret: moorage-dispatch
  # It has the key `kubeconfig`.
  hubSecret: moorage-hub
  resources:
    requests: {cpu: 250m, memory: 512Mi}

flower:
  enabled: false
  # It has the key `login`, as USER:PASSWORD.
  secret: moorage-flower
  resources:
    requests: {cpu: 100m, memory: 256Mi}

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  rules: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # For all three, so that your Prometheus selects them.
  labels: {}
