# Three clusters with room for 4, 8 and 12 replicas, and a Deployment that asks for 12.
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata: {name: small}
spec: {zones: [zone-a]}
status:
  apiEnablements:
  - {groupVersion: apps/v1, resources: [{kind: Deployment}]}
  resourceSummary:
    allocatable: {cpu: 4, pods: 110}
---
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata: {name: medium}
spec: {zones: [zone-b]}
status:
  apiEnablements:
  - {groupVersion: apps/v1, resources: [{kind: Deployment}]}
  resourceSummary:
    allocatable: {cpu: 8, pods: 110}
---
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata: {name: large}
spec: {zones: [zone-b]}
status:
  apiEnablements:
  - {groupVersion: apps/v1, resources: [{kind: Deployment}]}
  resourceSummary:
    allocatable: {cpu: 12, pods: 110}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 12
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: nginx
        resources:
          requests: {cpu: 1}
