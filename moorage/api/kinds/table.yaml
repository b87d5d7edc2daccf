# The kinds of workload that Moorage can size. docs/workloads.md describes the fields.

- group: ""
  kind: Pod
  pods: {template: spec.template}  # A Pod is read as its own template.
  finished: {field: status.phase, values: [Succeeded, Failed], succeededPods: 1}
  timeLimit: spec.template.spec.activeDeadlineSeconds

- group: apps
  kind: Deployment
  pods: &replicated
    replicas: first(spec.replicas, 1)
    template: spec.template
  owns: [{through: ReplicaSet, suffixLabel: pod-template-hash}]

- group: apps
  kind: ReplicaSet
  pods: *replicated

- group: apps
  kind: StatefulSet
  pods: &stateful
    <<: *replicated
    claimTemplates: spec.volumeClaimTemplates

- group: batch
  kind: Job
  pods:
    replicas: min(first(spec.parallelism, 1), spec.completions)
    template: spec.template
    labels: {job-name: metadata.name, batch.kubernetes.io/job-name: metadata.name}
  finished:
    conditions: [Complete, Failed]
    succeededPods: first(spec.completions, 1)
  timeLimit: spec.activeDeadlineSeconds
  suspend: spec.suspend

- group: apps.kruise.io
  kind: CloneSet
  pods: *stateful

- group: apps.kruise.io
  kind: StatefulSet
  pods: *stateful

- group: argoproj.io
  kind: Rollout
  pods: *replicated
  owns: [{through: ReplicaSet, suffixLabel: rollouts-pod-template-hash}]

- group: ray.io
  kind: RayCluster
  let: {cluster: spec}
  components: &ray
    - &ray-head
      name: ray-head
      template: cluster.headGroupSpec.template
      labels: {ray.io/node-type: "'head'", ray.io/group: "'headgroup'"}
      sidecars:
        - name: autoscaler
          when: cluster.enableInTreeAutoscaling
          resources: cluster.autoscalerOptions.resources
          defaultResources: {limits: {cpu: 500m, memory: 512Mi}}
        - name: ray-job-submitter
          when: spec.submissionMode == 'SidecarMode'
          defaultResources: &ray-submitter
            requests: {cpu: 500m, memory: 200Mi}
            limits: {cpu: 1, memory: 1Gi}
    - &ray-workers
      each: cluster.workerGroupSpecs
      nameFrom: item.groupName
      when: not item.suspend
      replicas: >-
        max(min(first(item.replicas, 0), item.maxReplicas), item.minReplicas)
        * max(item.numOfHosts, 1)
      template: item.template
      labels: {ray.io/node-type: "'worker'", ray.io/group: item.groupName}
  ready: {field: status.state, values: [ready]}
  suspend: spec.suspend

- group: ray.io
  kind: RayJob
  let: {cluster: spec.rayClusterSpec}
  components:
    - *ray-head
    - *ray-workers
    - name: submitter
      when: first(spec.submissionMode, 'K8sJobMode') == 'K8sJobMode'
      template: spec.submitterPodTemplate
      defaultTemplate: {spec: {containers: [{name: ray-job-submitter, resources: *ray-submitter}]}}
  owns:
    # Its RayCluster's name ends in five random characters. The pods have no label for the job.
    - &ray-cluster {through: RayCluster, suffix: "(-raycluster)?-[bcdfghj-np-tvwxz24-9]{5}$"}
    - {through: Job, label: ray.io/originated-from-cr-name}
  finished: {field: status.jobDeploymentStatus, values: [Complete, Failed, ValidationFailed]}
  timeLimit: spec.activeDeadlineSeconds
  suspend: spec.suspend

- group: ray.io
  kind: RayService
  let: {cluster: spec.rayClusterConfig}
  components: *ray
  owns: [*ray-cluster]
  ready: {conditions: [Ready], field: status.serviceStatus, values: [Running]}

- group: kubeflow.org
  kind: PyTorchJob
  components:
    - &kubeflow
      each: spec.pytorchReplicaSpecs
      replicas: first(item.replicas, 1)
      template: item.template
      labels: &kubeflow-labels {training.kubeflow.org/job-name: metadata.name}
  <<: &kubeflow-job
    finished: {conditions: [Succeeded, Failed]}
    timeLimit: spec.runPolicy.activeDeadlineSeconds
    suspend: spec.runPolicy.suspend

- group: kubeflow.org
  kind: TFJob
  components: [{<<: *kubeflow, each: spec.tfReplicaSpecs}]
  <<: *kubeflow-job

- group: kubeflow.org
  kind: XGBoostJob
  components: [{<<: *kubeflow, each: spec.xgbReplicaSpecs}]
  <<: *kubeflow-job

- group: kubeflow.org
  kind: JAXJob
  components: [{<<: *kubeflow, each: spec.jaxReplicaSpecs}]
  <<: *kubeflow-job

- group: kubeflow.org
  kind: PaddleJob
  components: [{<<: *kubeflow, each: spec.paddleReplicaSpecs}]
  <<: *kubeflow-job

- group: trainer.kubeflow.org
  kind: TrainJob
  reader: trainer
  owns: [{through: Job, label: jobset.sigs.k8s.io/jobset-name}]
  finished: {conditions: [Complete, Failed]}
  timeLimit: spec.activeDeadlineSeconds
  suspend: spec.suspend

- group: kubeflow.org
  kind: MPIJob
  components:
    - name: launcher
      template: spec.mpiReplicaSpecs.Launcher.template
      labels: *kubeflow-labels
    - name: worker
      replicas: first(spec.mpiReplicaSpecs.Worker.replicas, 0)
      template: spec.mpiReplicaSpecs.Worker.template
      labels: *kubeflow-labels
  owns: [{through: Job, label: training.kubeflow.org/job-name}]
  <<: *kubeflow-job

- group: batch.volcano.sh
  kind: Job
  components:
    - name: default
      each: spec.tasks
      nameFrom: item.name
      replicas: first(item.replicas, 0)
      template: item.template
      labels: {volcano.sh/job-name: metadata.name, volcano.sh/task-spec: item.name}
      priorityClassName: spec.priorityClassName
  finished: {field: status.state.phase, values: [Completed, Failed, Terminated]}

- group: jobset.x-k8s.io
  kind: JobSet
  components:
    - each: spec.replicatedJobs
      nameFrom: item.name
      replicas: >-
        first(item.replicas, 1)
        * min(first(item.template.spec.parallelism, 1), item.template.spec.completions)
      template: item.template.spec.template
      dependsOn: item.dependsOn
      labels:
        jobset.sigs.k8s.io/jobset-name: metadata.name
        jobset.sigs.k8s.io/replicatedjob-name: item.name
  owns: [{through: Job, label: jobset.sigs.k8s.io/jobset-name}]
  finished: {conditions: [Completed, Failed]}
  suspend: spec.suspend

- group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  let: {group: spec.leaderWorkerTemplate}
  components:
    - &leader
      name: leader
      replicas: first(spec.replicas, 1)
      template: [group.leaderTemplate, group.workerTemplate]
      claimTemplates: group.volumeClaimTemplates
      labels: {leaderworkerset.sigs.k8s.io/name: metadata.name}
    - <<: *leader
      name: worker
      replicas: first(spec.replicas, 1) * (first(group.size, 1) - 1)
      template: group.workerTemplate
  owns: [{through: StatefulSet, label: leaderworkerset.sigs.k8s.io/name}]
  ready: {conditions: [Available]}

- group: sparkoperator.k8s.io
  kind: SparkApplication
  reader: spark
  owns: [{label: sparkoperator.k8s.io/app-name}]
  finished: {field: status.applicationState.state, values: [COMPLETED, FAILED], runsAgain: true}
  suspend: spec.suspend

- group: flink.apache.org
  kind: FlinkDeployment
  reader: flink
  owns:
    - {label: app, having: {type: flink-native-kubernetes}}
    - {label: app, having: {type: flink-standalone-kubernetes}}
  ends: false  # Most are streams.
  ready: {field: status.lifecycleState, values: [STABLE]}
  finished:
    field: status.jobStatus.state
    values: [FINISHED]
    unless: {field: status.lifecycleState, values: [UPGRADING, ROLLING_BACK, DEPLOYED]}
    runsAgain: true

- group: serving.kserve.io
  kind: InferenceService
  reader: kserve
  owns: [{label: serving.kserve.io/inferenceservice}]
  ready: {conditions: [Ready]}

# These run pods that their manifests need not show.
- {group: argoproj.io, kind: Workflow, size: unknown}
- {group: argoproj.io, kind: CronWorkflow, size: unknown}
- {group: serving.kserve.io, kind: LLMInferenceService, size: unknown}
- {group: serving.kserve.io, kind: InferenceGraph, size: unknown}

# These have containers and run none. So does any kind whose name ends in Template or Runtime.
- {group: apps.kruise.io, kind: SidecarSet, size: none}
- {group: serving.kserve.io, kind: ClusterStorageContainer, size: none}
- {group: serving.kserve.io, kind: LLMInferenceServiceConfig, size: none}
