# Apply this to Karmada's API server. It is all that `moorage watch --karmada` needs, there and in
# the members. `moorage up --karmada` and the chart watch under the bridge's or the shadow's account.
apiVersion: v1
kind: Namespace
metadata:
  name: moorage-watcher
  labels:
    # Karmada would otherwise create it in every member.
    namespace.karmada.io/skip-auto-propagation: "true"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: moorage-watcher
  namespace: moorage-watcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-cluster-proxy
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
metadata:
  name: moorage-cluster-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-cluster-proxy}
subjects:
  - {kind: ServiceAccount, name: moorage-watcher, namespace: moorage-watcher}
  - {kind: ServiceAccount, name: moorage-bridge, namespace: moorage-bridge}
  - {kind: ServiceAccount, name: moorage-shadow, namespace: moorage-shadow}
---
# The proxy impersonates its caller, so the caller needs its rights in each member.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-proxied-watcher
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
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorage-proxied-watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-proxied-watcher}
subjects:
  - {kind: ServiceAccount, name: moorage-watcher, namespace: moorage-watcher}
  - {kind: ServiceAccount, name: moorage-bridge, namespace: moorage-bridge}
  - {kind: ServiceAccount, name: moorage-shadow, namespace: moorage-shadow}
---
# Karmada lets its impersonator act as those accounts, but not as their groups, which it also
# claims. Naming the groups in the first binding instead would open the proxy to every account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-impersonate-groups
rules:
  - apiGroups: [""]
    resources: [groups]
    resourceNames:
      - system:serviceaccounts
      - system:serviceaccounts:moorage-watcher
      - system:serviceaccounts:moorage-bridge
      - system:serviceaccounts:moorage-shadow
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorage-impersonate-groups
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-impersonate-groups}
subjects:
  # The namespace is the --cluster-namespace that the members joined with.
  - {kind: ServiceAccount, name: karmada-impersonator, namespace: karmada-cluster}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata:
  name: moorage-proxied-watcher
spec:
  resourceSelectors:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: moorage-proxied-watcher}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: moorage-proxied-watcher}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: moorage-impersonate-groups}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, name: moorage-impersonate-groups}
  placement:
    clusterTolerations: [{operator: Exists}]
