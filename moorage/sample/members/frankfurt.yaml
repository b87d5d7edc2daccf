# The largest member, but the namespace shop may use only 8 of its CPUs.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: node-1}
    status: {allocatable: {cpu: "32", memory: 128Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: node-2}
    status: {allocatable: {cpu: "32", memory: 128Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: node-3}
    status: {allocatable: {cpu: "32", memory: 128Gi, pods: "110"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: database, namespace: default}
    spec:
      nodeName: node-1
      containers: [{name: main, resources: {requests: {cpu: "16", memory: 96Gi}}}]
    status: {phase: Running}
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: shop, namespace: shop}
    spec: {hard: {requests.cpu: "8"}}
    status: {hard: {requests.cpu: "8"}, used: {requests.cpu: "0"}}
