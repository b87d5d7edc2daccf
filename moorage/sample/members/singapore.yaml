# A small member, a third full.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: node-1}
    status: {allocatable: {cpu: "24", memory: 96Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: node-2}
    status: {allocatable: {cpu: "24", memory: 96Gi, pods: "110"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: cache, namespace: default}
    spec:
      nodeName: node-1
      containers: [{name: main, resources: {requests: {cpu: "16", memory: 64Gi}}}]
    status: {phase: Running}
