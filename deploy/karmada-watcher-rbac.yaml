# Written from moorage/kube/rights.py by scripts/render_manifests.py.
# `moorage connect` applies this to Karmada, to watch its members through it.
apiVersion: v1
kind: Namespace
metadata:
  name: moorage-watcher
  labels: {namespace.karmada.io/skip-auto-propagation: 'true'}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-watcher, namespace: moorage-watcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-cluster-proxy}
rules:
- apiGroups: [cluster.karmada.io]
  resources: [clusters]
  verbs: [list, watch]
- apiGroups: [cluster.karmada.io]
  resources: [clusters/proxy]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-cluster-proxy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-cluster-proxy}
subjects:
- {kind: ServiceAccount, name: moorage-watcher, namespace: moorage-watcher}
- {kind: ServiceAccount, name: moorage-bridge, namespace: moorage-bridge}
- {kind: ServiceAccount, name: moorage-shadow, namespace: moorage-shadow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-proxied-watcher}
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
metadata: {name: moorage-proxied-watcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-proxied-watcher}
subjects:
- {kind: ServiceAccount, name: moorage-watcher, namespace: moorage-watcher}
- {kind: ServiceAccount, name: moorage-bridge, namespace: moorage-bridge}
- {kind: ServiceAccount, name: moorage-shadow, namespace: moorage-shadow}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage-impersonate-groups}
rules:
- apiGroups: ['']
  resources: [groups]
  resourceNames: ['system:serviceaccounts', 'system:serviceaccounts:moorage-watcher', 'system:serviceaccounts:moorage-bridge',
    'system:serviceaccounts:moorage-shadow']
  verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-impersonate-groups}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-impersonate-groups}
subjects:
- {kind: ServiceAccount, name: karmada-impersonator, namespace: karmada-cluster}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: moorage-proxied-watcher}
spec:
  resourceSelectors:
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: moorage-proxied-watcher}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: moorage-proxied-watcher}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: moorage-impersonate-groups}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: moorage-impersonate-groups}
  placement:
    clusterTolerations:
    - {operator: Exists}
