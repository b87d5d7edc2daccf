# Written from moorage/kube/rights.py by scripts/render_manifests.py.
# `moorage connect` applies this to a member that runs jobs, beside member-rbac.yaml.
apiVersion: v1
kind: Namespace
metadata: {name: moorage-dispatcher}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-dispatcher, namespace: moorage-dispatcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-dispatcher}
rules:
- apiGroups: ['']
  resources: [configmaps, secrets]
  verbs: [get, create, update]
- apiGroups: [apps.kruise.io]
  resources: [clonesets, statefulsets]
  verbs: [get, list, watch, create, delete]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch, create, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [batch.volcano.sh]
  resources: [jobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [flink.apache.org]
  resources: [flinkdeployments]
  verbs: [get, list, watch, create, delete]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch, create, delete]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, paddlejobs, mpijobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, watch, create, delete]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs, rayservices]
  verbs: [get, list, watch, create, delete]
- apiGroups: [serving.kserve.io]
  resources: [inferenceservices]
  verbs: [get, list, watch, create, delete]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [get, list, watch, create, delete]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-dispatcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-dispatcher}
subjects:
- {kind: ServiceAccount, name: moorage-dispatcher, namespace: moorage-dispatcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-dispatcher-watches}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-watcher}
subjects:
- {kind: ServiceAccount, name: moorage-dispatcher, namespace: moorage-dispatcher}
