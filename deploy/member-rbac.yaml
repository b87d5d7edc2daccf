# Apply this in each member. It is all that `moorage watch` needs there.
apiVersion: v1
kind: Namespace
metadata:
  name: moorage-member
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: moorage-watcher
  namespace: moorage-member
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-watcher
rules:
  - apiGroups: [""]
    resources: [nodes, pods, resourcequotas, limitranges, namespaces]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  # Without these two, volumes go unchecked.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  # Without this, device claims go unchecked.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  # Without this, a TrainJob counts only as what it states itself.
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorage-watcher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: moorage-watcher
subjects:
  - kind: ServiceAccount
    name: moorage-watcher
    namespace: moorage-member
