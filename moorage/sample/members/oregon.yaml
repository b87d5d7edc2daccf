# The only member with GPUs: 8, on tainted nodes.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: node-1}
    status: {allocatable: {cpu: "32", memory: 128Gi, pods: "110"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1}
    spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
    status: {allocatable: {cpu: "32", memory: 256Gi, pods: "110", nvidia.com/gpu: "4"}}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-2}
    spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
    status: {allocatable: {cpu: "32", memory: 256Gi, pods: "110", nvidia.com/gpu: "4"}}
