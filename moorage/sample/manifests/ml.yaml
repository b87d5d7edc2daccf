# Two jobs that ask for 10 GPUs between them, in a fleet that has 8.
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain, namespace: ml}
spec:
  parallelism: 6
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: trainer
          image: example.com/trainer
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {nvidia.com/gpu: "1"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: tune, namespace: ml}
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: trainer
          image: example.com/trainer
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {nvidia.com/gpu: "1"}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: jobs, namespace: ml}
spec:
  resourceSelectors: [{apiVersion: batch/v1, kind: Job}]
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Aggregated
