apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmrepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: HelmRepository
    listKind: HelmRepositoryList
    plural: helmrepositories
    singular: helmrepository
    shortNames: [helmrepo]
    categories: [all, fluxcd, fluxcd-sources]
  # All versions have one schema, so that nothing is lost between them and no webhook is needed.
  versions:
    - &version
      name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: URL, type: string, jsonPath: .spec.url}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Keeps a Helm repository's index, or says how to reach the charts in a registry.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [url]
              properties:
                url: {description: The repository., type: string, pattern: '^(http|https|oci)://.*$'}
                type:
                  description: With oci the object only holds settings, and has no conditions.
                  type: string
                  enum: [default, oci]
                interval:
                  description: How often to fetch the index; by default 1m.
                  type: string
                  pattern: &duration '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'
                suspend: {description: Stops looking for changes., type: boolean}
                timeout: {description: How long one fetch may take., type: string, pattern: *duration}
                secretRef:
                  description: A Secret with username and password, or for a registry with .dockerconfigjson.
                  <<: &named
                    type: object
                    required: [name]
                    properties: {name: {type: string}}
                certSecretRef: {description: "A Secret with ca.crt, or tls.crt and tls.key, or all three.", <<: *named}
                insecure: {description: Talks to a registry without TLS., type: boolean}
                passCredentials: {description: Sends the login to other hosts that the index names., type: boolean}
                provider: {description: Only generic is supported., type: string, enum: [generic, aws, azure, gcp]}
                accessFrom:
                  description: Its namespaceSelectors choose the other namespaces whose HelmReleases may use this source.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64}
                lastHandledReconcileAt: {description: The last request to reconcile that was answered., type: string}
                url: {description: Where the current artifact always is., type: string}
                artifact:
                  description: The last good result.
                  type: object
                  properties:
                    url: {type: string}
                    path: {type: string}
                    revision: {type: string}
                    digest: {type: string}
                    checksum: {type: string}
                    size: {type: integer, format: int64}
                    lastUpdateTime: {type: string, format: date-time}
                    metadata: {type: object, additionalProperties: {type: string}}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
    - {<<: *version, name: v1beta2, storage: false}
    - {<<: *version, name: v1beta1, storage: false}
