# Apply this to a hub that is not Karmada's API server, so that its namespaces can have budgets.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: federatedresourcequotas.policy.karmada.io
spec:
  group: policy.karmada.io
  scope: Namespaced
  names: {kind: FederatedResourceQuota, plural: federatedresourcequotas}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [overall]
              properties:
                overall:
                  description: The most that the namespace's pods may ask for, over all members.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
