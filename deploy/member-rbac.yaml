# Written from moorage/kube/rights.py by scripts/render_manifests.py.
# `moorage connect` applies this to a member, for `moorage watch`.
apiVersion: v1
kind: Namespace
metadata: {name: moorage-member}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-watcher, namespace: moorage-member}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-watcher}
rules:
- apiGroups: ['']
  resources: [nodes, pods, resourcequotas, limitranges, namespaces, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainingruntimes, clustertrainingruntimes]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-watcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-watcher}
subjects:
- {kind: ServiceAccount, name: moorage-watcher, namespace: moorage-member}
