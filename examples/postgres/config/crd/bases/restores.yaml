apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: restores.postgres.examples.opwright.dev
spec:
  group: postgres.examples.opwright.dev
  names: {kind: Restore, listKind: RestoreList, plural: restores, singular: restore}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Database, type: string, jsonPath: .spec.database}
        - {name: Backup, type: string, jsonPath: .spec.backup}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Replaces all that a Database holds with a dump, once.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')
              message: the name must start with a letter, hold no dot and have at most 52 characters
          properties:
            spec:
              type: object
              required: [database]
              x-kubernetes-validations:
                - rule: has(self.backup) != has(self.claim)
                  message: set either backup or claim
                - rule: >-
                    self.database == oldSelf.database && has(self.backup) == has(oldSelf.backup) &&
                    (has(self.backup) ? self.backup == oldSelf.backup : self.claim == oldSelf.claim)
                  message: a Restore runs only once, so create another
              properties:
                database:
                  description: The Database to overwrite, in this namespace.
                  type: string
                  pattern: '^[a-z][-a-z0-9]{0,51}$'
                backup:
                  description: The Backup to read. It may be of another Database.
                  type: string
                  pattern: '^[a-z][-a-z0-9]{0,51}$'
                claim:
                  description: In place of backup, the claim that a deleted Backup has left.
                  type: string
                  pattern: '^[a-z][-a-z0-9]{0,58}$'
                podOverrides:
                  description: Tolerations, affinity, resources and the like for the pods. Opwright checks and applies them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
