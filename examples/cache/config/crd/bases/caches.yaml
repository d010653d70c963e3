apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: caches.examples.opwright.dev
spec:
  group: examples.opwright.dev
  names: {kind: Cache, listKind: CacheList, plural: caches, singular: cache}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: .spec.version}
        - {name: MiB, type: integer, jsonPath: .spec.memoryMiB}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One Valkey server with a generated password.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z][-a-z0-9]{0,52}$')
              message: the name must start with a letter, hold no dot and have at most 53 characters
          properties:
            spec:
              type: object
              default: {}
              properties:
                version:
                  description: The tag of the Valkey image.
                  type: string
                  pattern: '^[0-9][-.0-9a-z]*$'
                  default: "8.1"
                memoryMiB:
                  description: Memory for data. The container gets half as much again.
                  type: integer
                  minimum: 16
                  maximum: 262144
                  default: 128
                eviction:
                  description: Which keys go when the memory is full.
                  type: string
                  enum: [allkeys-lru, allkeys-lfu, volatile-ttl, noeviction]
                  default: allkeys-lru
                storage:
                  description: A volume that keeps the data across restarts. It is deleted with the Cache.
                  type: object
                  required: [size]
                  x-kubernetes-validations:
                    - rule: "(has(self.className) ? self.className : '') == (has(oldSelf.className) ? oldSelf.className : '')"
                      message: a volume cannot move to another storage class
                    - rule: "!quantity(self.size).isLessThan(quantity(oldSelf.size))"
                      message: a volume cannot shrink
                  properties:
                    size:
                      type: string
                      pattern: '^[1-9][0-9]*(Mi|Gi|Ti)$'
                    className:
                      description: The storage class, if not the cluster's default.
                      type: string
                podOverrides:
                  description: Tolerations, affinity, resources and the like for the pod. Opwright checks and applies them.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                deployedRelease:
                  type: object
                  properties:
                    name: {type: string}
                    manifest: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
