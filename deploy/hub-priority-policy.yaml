# Apply this to the hub. A namespace's jobs may then name only the PriorityClasses that it lists:
#
#   kubectl annotate namespace ml moorage/priority-classes=low,normal
#
# A namespace with no such annotation is not limited.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-priority-classes
spec:
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiVersions: ["*"]
        resources: ["*"]
        scope: Namespaced
        apiGroups:
          - batch
          - batch.volcano.sh
          - flink.apache.org
          - jobset.x-k8s.io
          - kubeflow.org
          - leaderworkerset.x-k8s.io
          - ray.io
          - serving.kserve.io
          - sparkoperator.k8s.io
          - trainer.kubeflow.org
  matchConditions:
    # A job that runs must not be stuck once its class is no longer listed.
    - name: is-new-or-edited
      expression: >-
        oldObject == null || object.?spec.orValue({}) != oldObject.?spec.orValue({}) ||
        object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})
  variables:
    - name: listed
      expression: >-
        has(namespaceObject.metadata.annotations) &&
        'moorage/priority-classes' in namespaceObject.metadata.annotations
        ? namespaceObject.metadata.annotations['moorage/priority-classes'] : '*'
    - name: spec
      expression: object.?spec.orValue({})
    - name: ray
      expression: variables.spec.?rayClusterSpec.or(variables.spec.?rayClusterConfig).orValue(variables.spec)
    - name: roles
      expression: >-
        variables.spec.filter(field, field.endsWith('ReplicaSpecs')).map(field, variables.spec[field])
    # Each of these may have a priorityClassName, or a pod template that has one.
    - name: parts
      expression: >-
        [variables.spec, variables.ray.?headGroupSpec.orValue({}), variables.spec.?leaderWorkerTemplate.orValue({})] +
        ['driver', 'executor', 'jobManager', 'taskManager', 'predictor', 'transformer', 'explainer'].map(
          field, variables.spec[?field].orValue({})) +
        [variables.spec.?predictor.workerSpec.orValue({})] +
        variables.spec.?canary.orValue([]).map(each, each.?predictor.orValue({})) +
        variables.ray.?workerGroupSpecs.orValue([]) + variables.spec.?tasks.orValue([]) +
        variables.spec.?replicatedJobs.orValue([]).map(job, job.?template.spec.orValue({})) +
        (size(variables.roles) > 0 ? variables.roles[0].map(role, variables.roles[0][role]) : [])
    - name: allowed
      expression: variables.listed.split(',').map(name, name.trim()) + ['']
  validations:
    - expression: >-
        variables.listed == '*' || (
          object.metadata.?labels[?'moorage/priority-class'].orValue('') in variables.allowed &&
          variables.parts.all(part,
            part.?priorityClassName.orValue('') in variables.allowed &&
            ['template', 'podTemplate', 'submitterPodTemplate', 'leaderTemplate', 'workerTemplate'].all(
              field, part[?field].spec.priorityClassName.orValue('') in variables.allowed)))
      messageExpression: "'this namespace may use only these PriorityClasses: ' + variables.listed"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-priority-classes
spec:
  policyName: moorage-priority-classes
  validationActions: [Deny]
