# Written from moorage/kube/rights.py by scripts/render_manifests.py.
# `moorage connect` applies this to Karmada, for `moorage bridge`.
apiVersion: v1
kind: Namespace
metadata:
  name: moorage-bridge
  labels: {namespace.karmada.io/skip-auto-propagation: 'true'}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-bridge, namespace: moorage-bridge}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-bridge}
rules:
- apiGroups: ['']
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [apps.kruise.io]
  resources: [clonesets, statefulsets]
  verbs: [list, watch]
- apiGroups: [argoproj.io]
  resources: [rollouts, workflows, cronworkflows]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [batch.volcano.sh]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [cluster.karmada.io]
  resources: [clusters]
  verbs: [list, watch]
- apiGroups: [flink.apache.org]
  resources: [flinkdeployments]
  verbs: [list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [list, watch]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, paddlejobs, mpijobs]
  verbs: [list, watch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [list, watch]
- apiGroups: [policy.karmada.io]
  resources: [federatedresourcequotas, propagationpolicies, clusterpropagationpolicies, overridepolicies,
    clusteroverridepolicies]
  verbs: [list, watch]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs, rayservices]
  verbs: [list, watch]
- apiGroups: [serving.kserve.io]
  resources: [inferenceservices, llminferenceservices, inferencegraphs]
  verbs: [list, watch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [list, watch]
- apiGroups: [work.karmada.io]
  resources: [resourcebindings, clusterresourcebindings]
  verbs: [get, list, watch, patch]
- apiGroups: [work.karmada.io]
  resources: [resourcebindings/status, clusterresourcebindings/status]
  verbs: [patch]
- apiGroups: ['']
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-bridge}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-bridge}
subjects:
- {kind: ServiceAccount, name: moorage-bridge, namespace: moorage-bridge}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage-bridge, namespace: karmada-system}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [karmada-scheduler]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-bridge, namespace: karmada-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage-bridge}
subjects:
- {kind: ServiceAccount, name: moorage-bridge, namespace: moorage-bridge}
