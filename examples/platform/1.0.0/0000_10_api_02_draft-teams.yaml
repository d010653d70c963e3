# A twin of the other Team, left from an earlier design. Nothing uses it, and 1.1.0 no longer ships it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: teams.draft.examples.opwright.dev}
spec:
  group: draft.examples.opwright.dev
  names: {kind: Team, plural: teams}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {contact: {type: string}}}
