# Written from moorage/kube/rights.py by scripts/render_manifests.py.
# `moorage connect` applies this to the hub, for `moorage dispatch`.
apiVersion: v1
kind: Namespace
metadata: {name: moorage-hub}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-hub, namespace: moorage-hub}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-hub}
rules:
- apiGroups: ['']
  resources: [configmaps, secrets]
  verbs: [get]
- apiGroups: ['']
  resources: [events]
  verbs: [create]
- apiGroups: [policy.karmada.io]
  resources: [federatedresourcequotas]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [apps.kruise.io]
  resources: [clonesets, statefulsets]
  verbs: [list, watch, patch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [list, watch, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch, patch]
- apiGroups: [batch.volcano.sh]
  resources: [jobs]
  verbs: [list, watch, patch]
- apiGroups: [flink.apache.org]
  resources: [flinkdeployments]
  verbs: [list, watch, patch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [list, watch, patch]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, paddlejobs, mpijobs]
  verbs: [list, watch, patch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [list, watch, patch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs, rayservices]
  verbs: [list, watch, patch]
- apiGroups: [serving.kserve.io]
  resources: [inferenceservices]
  verbs: [list, watch, patch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [list, watch, patch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [list, watch, patch]
- apiGroups: [apps.kruise.io]
  resources: [clonesets/status, statefulsets/status]
  verbs: [patch]
- apiGroups: [argoproj.io]
  resources: [rollouts/status]
  verbs: [patch]
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [patch]
- apiGroups: [batch.volcano.sh]
  resources: [jobs/status]
  verbs: [patch]
- apiGroups: [flink.apache.org]
  resources: [flinkdeployments/status]
  verbs: [patch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets/status]
  verbs: [patch]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs/status, tfjobs/status, xgboostjobs/status, jaxjobs/status, paddlejobs/status,
    mpijobs/status]
  verbs: [patch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets/status]
  verbs: [patch]
- apiGroups: [ray.io]
  resources: [rayclusters/status, rayjobs/status, rayservices/status]
  verbs: [patch]
- apiGroups: [serving.kserve.io]
  resources: [inferenceservices/status]
  verbs: [patch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications/status]
  verbs: [patch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-hub}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-hub}
subjects:
- {kind: ServiceAccount, name: moorage-hub, namespace: moorage-hub}
