# A cluster of 8 CPUs, all used by a batch workload, and an urgent workload that needs 3.
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata: {name: east}
status:
  apiEnablements:
  - {groupVersion: apps/v1, resources: [{kind: Deployment}]}
  resourceSummary:
    allocatable: {cpu: 8, pods: 110}
    allocated: {cpu: 8, pods: 8}
---
apiVersion: work.karmada.io/v1alpha2
kind: ResourceBinding
metadata:
  name: batch
  namespace: shop
  annotations:
    moorage/preemptible: "true"
spec:
  resource: {apiVersion: apps/v1, kind: Deployment, namespace: shop, name: batch}
  replicas: 8
  replicaRequirements: {resourceRequest: {cpu: 1}}
  placement:
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Aggregated}
  clusters: [{name: east, replicas: 8}]
---
apiVersion: work.karmada.io/v1alpha2
kind: ResourceBinding
metadata: {name: checkout, namespace: shop}
spec:
  resource: {apiVersion: apps/v1, kind: Deployment, namespace: shop, name: checkout}
  replicas: 3
  replicaRequirements: {resourceRequest: {cpu: 1}}
  schedulePriority: {priority: 1000}
  placement:
    replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Aggregated}
