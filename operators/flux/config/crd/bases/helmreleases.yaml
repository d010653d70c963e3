# One schema serves every version, so nothing is lost between them and no webhook is needed.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmreleases.helm.toolkit.fluxcd.io
spec:
  group: helm.toolkit.fluxcd.io
  names: {kind: HelmRelease, listKind: HelmReleaseList, plural: helmreleases, singular: helmrelease, shortNames: [hr], categories: [all, fluxcd, fluxcd-appliers]}
  scope: Namespaced
  versions:
    - &version
      name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A Helm release, kept as described.
          type: object
          properties:
            apiVersion: &text {type: string}
            kind: *text
            metadata: {type: object}
            spec:
              type: object
              required: [interval]
              x-kubernetes-validations:
                - {rule: has(self.chart) != has(self.chartRef), message: either chart or chartRef must be set}
              properties:
                interval:
                  description: How often to look at what is not watched.
                  <<: &duration {type: string, pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'}
                timeout: {<<: *duration, description: 'For each hook and each wait. Default: 5m.'}
                suspend: {type: boolean, description: 'Nothing is done while this is set, not even an uninstall.'}
                chart:
                  description: Describes a HelmChart, which is made beside its source.
                  type: object
                  required: [spec]
                  properties:
                    metadata: &metadata
                      type: object
                      properties:
                        labels: &texts {type: object, additionalProperties: *text}
                        annotations: *texts
                    spec:
                      type: object
                      required: [chart, sourceRef]
                      properties:
                        chart: {type: string, minLength: 1, description: 'A name in a repository, or a path in Git.'}
                        version: {type: string, default: '*', description: A version or a range.}
                        interval: *duration
                        reconcileStrategy: {type: string, enum: [ChartVersion, Revision], default: ChartVersion}
                        sourceRef:
                          type: object
                          required: [kind, name]
                          properties:
                            apiVersion: *text
                            kind: {type: string, enum: [HelmRepository, GitRepository, Bucket]}
                            name: &name {type: string, minLength: 1, maxLength: 253}
                            namespace: &namespace {type: string, minLength: 1, maxLength: 63}
                        valuesFile: {type: string, description: Comes before valuesFiles.}
                        valuesFiles: {type: array, items: *text, description: Files of the chart that replace its values.yaml.}
                        ignoreMissingValuesFiles: &flag {type: boolean}
                        verify:
                          description: Accepts only what cosign has signed with a key of secretRef, whose names end in .pub.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                chartRef:
                  description: The OCIRepository or HelmChart that holds the chart.
                  type: object
                  required: [kind, name]
                  properties:
                    apiVersion: *text
                    kind: {type: string, enum: [OCIRepository, HelmChart, ExternalArtifact]}
                    name: *name
                    namespace: *namespace
                releaseName:
                  description: 'Default: [targetNamespace-]name. A change uninstalls the old release.'
                  type: string
                  minLength: 1
                  maxLength: 53
                targetNamespace: {<<: *namespace, description: Where the objects go. A change uninstalls the old release.}
                storageNamespace: {<<: *namespace, description: Where the records go. A change uninstalls the old release.}
                maxHistory: {type: integer, minimum: 0, description: 'Revisions to keep; 0 keeps all. Default: 5.'}
                serviceAccountName: {<<: *name, description: The account in this namespace whose rights the release has.}
                kubeConfig:
                  description: Not supported; a release that sets it is Stalled.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                persistentClient: {type: boolean, description: Has no effect.}
                dependsOn:
                  description: HelmReleases that must be ready first.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: *text
                      namespace: *text
                      readyExpr: {type: string, description: 'CEL over `dep` and `self`, in place of the Ready condition.'}
                values: {x-kubernetes-preserve-unknown-fields: true, description: They win over files of valuesFrom.}
                valuesFrom:
                  description: Secrets and ConfigMaps of this namespace. Later ones win.
                  type: array
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      kind: {type: string, enum: [Secret, ConfigMap]}
                      name: *name
                      valuesKey: {type: string, description: 'Default: values.yaml.'}
                      targetPath: {type: string, description: 'Where the key goes as one value, as with `helm --set`.'}
                      literal: {type: boolean, description: Takes that value as text.}
                      optional: *flag
                install:
                  type: object
                  properties:
                    <<: &releasing
                      <<: &acting
                        timeout: *duration
                        disableHooks: *flag
                        disableWait: *flag
                        disableWaitForJobs: *flag
                      disableTakeOwnership: {type: boolean, description: Refuses to adopt objects that exist.}
                      disableSchemaValidation: *flag
                      disableOpenAPIValidation: {type: boolean, description: Has no effect; unknown fields are left out and named.}
                      crds: {type: string, enum: [Skip, Create, CreateReplace], description: For the chart's crds/ folder.}
                      strategy:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, enum: [RemediateOnFailure, RetryOnFailure]}
                          retryInterval: *duration
                    createNamespace: *flag
                    skipCRDs: *flag
                    replace: {type: boolean, description: Has no effect; an uninstalled release's name is always used again.}
                    serverSideApply: {type: boolean, description: Has no effect; objects are always applied server-side.}
                    remediation:
                      type: object
                      properties: &remediating
                        retries: {type: integer, description: Attempts after the first; below 0 for no end.}
                        ignoreTestFailures: *flag
                        remediateLastFailure: *flag
                upgrade:
                  type: object
                  properties:
                    <<: *releasing
                    cleanupOnFail: &cleanup {type: boolean, description: A failure deletes what the revision added.}
                    force: &force {type: boolean, description: Has no effect under server-side apply.}
                    preserveValues: {type: boolean, description: Keeps the values and the chart's defaults of the revision before.}
                    chartNameChangeStrategy: {type: string, enum: [InPlaceUpdate, Reinstall]}
                    serverSideApply: &method
                      description: Has no effect; objects are always applied server-side.
                      type: string
                      enum: [enabled, disabled, auto]
                    remediation:
                      type: object
                      properties:
                        <<: *remediating
                        strategy: {type: string, enum: [rollback, uninstall]}
                rollback:
                  type: object
                  properties:
                    <<: *acting
                    cleanupOnFail: *cleanup
                    force: *force
                    recreate: {type: boolean, description: Has no effect.}
                    serverSideApply: *method
                uninstall:
                  type: object
                  properties:
                    timeout: *duration
                    disableHooks: *flag
                    disableWait: *flag
                    keepHistory: *flag
                    deletionPropagation: {type: string, enum: [background, foreground, orphan], default: background}
                test:
                  description: Runs the chart's test hooks, once for each revision.
                  type: object
                  properties:
                    enable: *flag
                    ignoreFailures: *flag
                    timeout: *duration
                    filters:
                      type: array
                      items: {type: object, required: [name], properties: {name: *name, exclude: *flag}}
                driftDetection:
                  type: object
                  properties:
                    mode: {type: string, enum: [enabled, warn, disabled], description: By default hand edits stay.}
                    ignore:
                      type: array
                      items:
                        type: object
                        required: [paths]
                        properties:
                          paths: {type: array, items: *text, description: JSON pointers; an empty one is the whole object.}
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
                commonMetadata: {<<: *metadata, description: Added to every object.}
                postRenderStrategy: {type: string, enum: [nohooks, combined, separate], description: Whether hooks are post-rendered.}
                postRenderers:
                  description: Changes to the chart's output, in order.
                  type: array
                  items:
                    type: object
                    properties:
                      kustomize:
                        type: object
                        properties:
                          patches:
                            type: array
                            items: {type: object, required: [patch], properties: {patch: *text, target: *target}}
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
                healthCheckExprs:
                  description: CEL over an object. The first of inProgress, failed and current that holds is its health.
                  type: array
                  items:
                    type: object
                    required: [apiVersion, current]
                    properties: {apiVersion: *text, kind: *text, inProgress: *text, failed: *text, current: *text}
                waitStrategy:
                  description: Has no effect; readiness always goes by kstatus.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string, enum: [poller, legacy]}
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
                history: {<<: *anything, description: 'The latest revisions, newest first.'}
                inventory: {type: object, properties: {entries: *anything}}
                helmChart: {type: string, description: The HelmChart that spec.chart describes.}
                failures: *count
                installFailures: *count
                upgradeFailures: *count
    - {<<: *version, name: v2beta2, storage: false, deprecated: true}
    - {<<: *version, name: v2beta1, storage: false, deprecated: true}
