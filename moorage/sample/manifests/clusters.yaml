apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata: {name: frankfurt}
spec: {region: europe}
---
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata: {name: oregon}
spec: {region: north-america}
---
apiVersion: cluster.karmada.io/v1alpha1
kind: Cluster
metadata: {name: singapore}
spec: {region: asia}
