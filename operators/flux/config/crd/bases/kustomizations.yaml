# One schema serves every version, so nothing is lost between them and no webhook is needed.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kustomizations.kustomize.toolkit.fluxcd.io
spec:
  group: kustomize.toolkit.fluxcd.io
  names: {kind: Kustomization, listKind: KustomizationList, plural: kustomizations, singular: kustomization, shortNames: [ks], categories: [all, fluxcd, fluxcd-appliers]}
  scope: Namespaced
  versions:
    - &version
      name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: The objects that Kustomize builds from a folder of a source, kept as they are there.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [interval, prune, sourceRef]
              properties:
                interval:
                  description: How often to look at what is not watched.
                  <<: &duration {type: string, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'}
                retryInterval: {<<: *duration, description: 'The longest pause after a failure. Default: the interval.'}
                timeout: {<<: *duration, description: 'For each wait. Default: 30s less than the interval, and at least 30s.'}
                suspend: {type: boolean, description: 'Nothing is done while this is set, and a deletion leaves the objects.'}
                sourceRef:
                  description: A GitRepository or OCIRepository. With another kind the Kustomization is Stalled.
                  type: object
                  required: [kind, name]
                  properties:
                    apiVersion: *text
                    kind: {type: string, enum: [GitRepository, OCIRepository, Bucket, ExternalArtifact]}
                    name: *text
                    namespace: *text
                path: {type: string, description: 'The folder to build. Without a kustomization, its YAML files are taken.'}
                dependsOn:
                  description: Kustomizations that must be ready first.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: *text
                      namespace: *text
                      readyExpr: {type: string, description: 'CEL over `dep` and `self`, in place of the Ready condition.'}
                serviceAccountName: {type: string, description: The account in this namespace whose rights it has.}
                kubeConfig:
                  description: Not supported; a Kustomization that sets it is Stalled.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                targetNamespace: {type: string, minLength: 1, maxLength: 63, description: Replaces every object's namespace.}
                namePrefix: &affix {type: string, minLength: 1, maxLength: 200}
                nameSuffix: *affix
                components: {type: array, items: *text, description: 'Folders of Kustomize components, from the path.'}
                ignoreMissingComponents: &flag {type: boolean}
                patches:
                  description: Strategic merge patches and JSON patches.
                  type: array
                  items:
                    type: object
                    required: [patch]
                    properties:
                      patch: *text
                      target: &target
                        description: Regular expressions and selectors that an object must all match.
                        type: object
                        properties:
                          group: *text
                          version: *text
                          kind: *text
                          namespace: *text
                          name: *text
                          labelSelector: *text
                          annotationSelector: *text
                patchesStrategicMerge: &anything {type: array, items: {x-kubernetes-preserve-unknown-fields: true}}
                patchesJson6902:
                  type: array
                  items: {type: object, required: [patch, target], properties: {patch: *anything, target: *target}}
                images:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties: {name: *text, newName: *text, newTag: *text, digest: *text}
                buildMetadata: {type: array, items: {type: string, enum: [originAnnotations, transformerAnnotations]}}
                decryption:
                  description: Decrypts what SOPS has encrypted with age or PGP.
                  type: object
                  required: [provider]
                  properties:
                    provider: {type: string, enum: [sops]}
                    secretRef:
                      description: A Secret of this namespace, with keys whose names end in .agekey or .asc.
                      type: object
                      required: [name]
                      properties: {name: *text}
                    serviceAccountName: {type: string, description: Not supported; a Kustomization that sets it is Stalled.}
                postBuild:
                  description: Variables that are filled in after the build.
                  type: object
                  properties:
                    substitute: &texts {type: object, additionalProperties: *text}
                    substituteFrom:
                      description: 'Secrets and ConfigMaps of this namespace. Later ones win, and `substitute` over all.'
                      type: array
                      items:
                        type: object
                        required: [kind, name]
                        properties:
                          kind: {type: string, enum: [Secret, ConfigMap]}
                          name: {type: string, minLength: 1, maxLength: 253}
                          optional: &off {type: boolean, default: false}
                    substituteStrategy:
                      description: With Always, defaults are filled in even if no variable is set.
                      type: string
                      enum: [WithVariables, Always]
                commonMetadata: {type: object, description: Added to every object., properties: {labels: *texts, annotations: *texts}}
                force: {<<: *off, description: 'An object that cannot be changed is created anew, unless it holds data.'}
                validation: {type: string, enum: [none, client, server], description: Has no effect.}
                ignore:
                  description: Fields whose drift is not repaired.
                  type: array
                  items:
                    type: object
                    required: [paths]
                    properties:
                      paths: {type: array, items: *text, description: JSON pointers.}
                      target: *target
                prune: {type: boolean, description: 'Deletes the objects that have left the source, unless they hold data.'}
                deletionPolicy:
                  description: Whether the objects go with the Kustomization. By default they do if `prune` is set.
                  type: string
                  enum: [MirrorPrune, Delete, WaitForTermination, Orphan]
                wait: {type: boolean, description: 'It is ready only once all its objects are, and healthChecks is ignored.'}
                healthChecks:
                  description: The objects that must be ready before it is.
                  type: array
                  items:
                    type: object
                    required: [kind, name]
                    properties: {apiVersion: *text, kind: *text, name: *text, namespace: *text}
                healthCheckExprs:
                  description: CEL over an object. The first of inProgress, failed and current that holds is its health.
                  type: array
                  items:
                    type: object
                    required: [apiVersion, current]
                    properties: {apiVersion: *text, kind: *text, inProgress: *text, failed: *text, current: *text}
            status:
              type: object
              default: {observedGeneration: -1}
              x-kubernetes-preserve-unknown-fields: true
              properties:
                observedGeneration: &count {type: integer, format: int64}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: *text
                      status: *text
                      reason: *text
                      message: *text
                      observedGeneration: *count
                      lastTransitionTime: {type: string, format: date-time}
                history: {<<: *anything, description: 'The latest builds and what came of them, newest first.'}
                inventory: {type: object, properties: {entries: *anything}}
    - {<<: *version, name: v1beta2, storage: false, deprecated: true}
    - {<<: *version, name: v1beta1, storage: false, deprecated: true}
