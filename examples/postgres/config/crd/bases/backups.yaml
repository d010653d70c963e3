apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.postgres.examples.opwright.dev
spec:
  group: postgres.examples.opwright.dev
  names: {kind: Backup, listKind: BackupList, plural: backups, singular: backup}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Database, type: string, jsonPath: .spec.database}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One dump of a Database, taken once.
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
                - rule: self.database == oldSelf.database
                  message: a Backup runs only once, so create another
                - rule: >-
                    (has(self.storage) && has(self.storage.className) ? self.storage.className : '') ==
                    (has(oldSelf.storage) && has(oldSelf.storage.className) ? oldSelf.storage.className : '')
                  message: a volume cannot move to another storage class
                - rule: >-
                    !quantity(has(self.storage) && has(self.storage.size) ? self.storage.size : '1Gi').isLessThan(
                    quantity(has(oldSelf.storage) && has(oldSelf.storage.size) ? oldSelf.storage.size : '1Gi'))
                  message: a volume cannot shrink
              properties:
                database:
                  description: The Database to dump, in this namespace.
                  type: string
                  pattern: '^[a-z][-a-z0-9]{0,51}$'
                storage:
                  description: The volume for the dump. It stays when the Backup is deleted.
                  type: object
                  properties:
                    size:
                      description: The default is 1Gi.
                      type: string
                      pattern: '^[1-9][0-9]*(Mi|Gi|Ti)$'
                    className:
                      description: The storage class, if not the cluster's default.
                      type: string
                podOverrides:
                  description: Tolerations, affinity, resources and the like for the pods. Opwright checks and applies them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
