apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.postgres.examples.opwright.dev
spec:
  group: postgres.examples.opwright.dev
  names: {kind: Database, listKind: DatabaseList, plural: databases, singular: database}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Migration, type: string, jsonPath: .status.migration}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One PostgreSQL server with a generated password and a migrated schema.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')
              message: the name must start with a letter, hold no dot and have at most 52 characters
          properties:
            spec:
              type: object
              default: {}
              x-kubernetes-validations:
                - rule: >-
                    (has(self.storage) && has(self.storage.className) ? self.storage.className : '') ==
                    (has(oldSelf.storage) && has(oldSelf.storage.className) ? oldSelf.storage.className : '')
                  message: a volume cannot move to another storage class
                - rule: >-
                    !quantity(has(self.storage) && has(self.storage.size) ? self.storage.size :
                    has(self.size) ? self.size : '1Gi').isLessThan(
                    quantity(has(oldSelf.storage) && has(oldSelf.storage.size) ? oldSelf.storage.size :
                    has(oldSelf.size) ? oldSelf.size : '1Gi'))
                  message: a volume cannot shrink
              properties:
                connections:
                  description: How many clients may be connected at once. The default is 100. A change restarts the server.
                  type: integer
                  minimum: 10
                  maximum: 1000
                attempt:
                  description: Change it to run the migrations again after they have failed.
                  type: integer
                storage:
                  description: The volume for the data. It stays when the Database is deleted.
                  type: object
                  properties:
                    size:
                      description: The default is 1Gi.
                      type: string
                      pattern: '^[1-9][0-9]*(Mi|Gi|Ti)$'
                    className:
                      description: The storage class, if not the cluster's default.
                      type: string
                size:
                  description: Deprecated. Use storage.size.
                  type: string
                  pattern: '^[1-9][0-9]*(Mi|Gi|Ti)$'
                podOverrides:
                  description: Tolerations, affinity, resources and the like for the pods. Opwright checks and applies them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
