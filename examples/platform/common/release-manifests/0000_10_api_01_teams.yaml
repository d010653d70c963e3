apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: teams.platform.examples.opwright.dev}
spec:
  group: platform.examples.opwright.dev
  names: {kind: Team, plural: teams}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {contact: {type: string}}}
