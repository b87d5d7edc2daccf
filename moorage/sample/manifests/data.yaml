# A workload of several components, which must all fit in one member.
apiVersion: work.karmada.io/v1alpha2
kind: ResourceBinding
metadata: {name: clicks-flink, namespace: data}
spec:
  resource:
    apiVersion: flink.apache.org/v1beta1
    kind: FlinkDeployment
    namespace: data
    name: clicks
  components:
    - name: jobmanager
      replicas: 1
      replicaRequirements: {resourceRequest: {cpu: "2", memory: 4Gi}}
    - name: taskmanager
      replicas: 5
      replicaRequirements: {resourceRequest: {cpu: "8", memory: 16Gi}}
  placement:
    spreadConstraints: [{spreadByField: cluster, minGroups: 1, maxGroups: 1}]
