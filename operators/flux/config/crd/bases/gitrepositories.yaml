apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitrepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: GitRepository
    listKind: GitRepositoryList
    plural: gitrepositories
    singular: gitrepository
    shortNames: [gitrepo]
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
          description: Keeps an archive of the files at a Git repository's branch, tag or commit.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [interval, url]
              properties:
                url: {description: The repository., type: string, pattern: '^(http|https|ssh)://.*$'}
                ref:
                  description: Which commit. The first of commit, name, tag, semver and branch that is given counts.
                  type: object
                  properties:
                    commit: {description: All 40 digits., type: string}
                    name: {description: "A full name, such as refs/pull/1/head.", type: string}
                    semver: {description: A range of versions; the highest tag in it is taken., type: string}
                    tag: {type: string}
                    branch: {description: By default master., type: string}
                interval:
                  description: How often to look for a change.
                  type: string
                  pattern: &duration '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'
                suspend: {description: Stops looking for changes., type: boolean}
                timeout: {description: How long one fetch may take., type: string, pattern: *duration, default: 60s}
                secretRef:
                  description: >-
                    For HTTP, a Secret with username and password or bearerToken, and perhaps ca.crt, tls.crt and
                    tls.key. For SSH, one with identity and known_hosts, and perhaps password.
                  <<: &named
                    type: object
                    required: [name]
                    properties: {name: {type: string}}
                ignore: {description: "Files to leave out, written as in .gitignore.", type: string}
                recurseSubmodules: {description: Adds the files of submodules., type: boolean}
                sparseCheckout: &folders {description: The only folders to keep. Without a slash at its end an entry also keeps what begins like it., type: array, items: {type: string}}
                include: &include
                  description: Files to add from other GitRepositories of the namespace.
                  type: array
                  items:
                    type: object
                    required: [repository]
                    properties:
                      repository: *named
                      fromPath: {description: By default its root., type: string}
                      toPath: {description: By default its name., type: string}
                provider: {description: "With github, secretRef holds a GitHub App. aws and azure are not supported.", type: string, enum: [generic, aws, azure, github]}
                serviceAccountName: {description: Not supported., type: string}
                proxySecretRef: {description: "A Secret with a proxy's address, and its username and password.", <<: *named}
                verify:
                  description: Not supported. An object that has it is stalled.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                accessFrom:
                  description: Its namespaceSelectors choose the other namespaces whose HelmReleases may use this source.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                gitImplementation: {description: "Has no effect, as in Flux.", type: string}
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64}
                lastHandledReconcileAt: {description: The last request to reconcile that was answered., type: string}
                url: {description: Where the current artifact always is., type: string}
                artifact: &artifact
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
                includedArtifacts: {type: array, items: *artifact}
                observedIgnore: {type: string}
                observedInclude: *include
                observedRecurseSubmodules: {type: boolean}
                observedSparseCheckout: *folders
    - {<<: *version, name: v1beta2, storage: false}
    - {<<: *version, name: v1beta1, storage: false}
