apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ocirepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: OCIRepository
    listKind: OCIRepositoryList
    plural: ocirepositories
    singular: ocirepository
    shortNames: [ocirepo]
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
          description: Keeps one layer of an artifact in a registry.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [interval, url]
              properties:
                url: {description: 'As oci://HOST/REPOSITORY, without a tag.', type: string, pattern: '^oci://.*$'}
                ref:
                  description: Which artifact. The first of digest, semver and tag that is given counts.
                  type: object
                  properties:
                    digest: {type: string}
                    semver: {description: A range of versions; the highest tag in it is taken., type: string}
                    semverFilter: {description: A regular expression that tags must match for semver., type: string}
                    tag: {description: By default latest., type: string}
                layerSelector: &layer
                  type: object
                  properties:
                    mediaType: {description: By default the first layer is taken., type: string}
                    operation:
                      description: Whether to pack the layer's files afresh, as by default, or to keep its bytes.
                      type: string
                      enum: [extract, copy]
                interval:
                  description: How often to look for a change.
                  type: string
                  pattern: &duration '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'
                suspend: {description: Stops looking for changes., type: boolean}
                timeout: {description: How long one fetch may take., type: string, pattern: *duration, default: 60s}
                secretRef:
                  description: A Secret with .dockerconfigjson.
                  <<: &named
                    type: object
                    required: [name]
                    properties: {name: {type: string}}
                certSecretRef: {description: "A Secret with ca.crt, or tls.crt and tls.key, or all three.", <<: *named}
                serviceAccountName: {description: An account whose imagePullSecrets hold the login., type: string}
                insecure: {description: Allows plain HTTP. Without certSecretRef it also accepts any certificate., type: boolean}
                ignore: {description: "Files to leave out, written as in .gitignore.", type: string}
                provider: {description: Only generic is supported., type: string, enum: [generic, aws, azure, gcp]}
                proxySecretRef: {description: "A Secret with a proxy's address, and its username and password.", <<: *named}
                verify:
                  description: >-
                    Accepts only what cosign has signed with a key of secretRef, whose names end in .pub, or for one of
                    matchOIDCIdentity under the trusted_root.json of trustedRootSecretRef.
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
                observedIgnore: {type: string}
                observedLayerSelector: *layer
    - {<<: *version, name: v1beta2, storage: false}
