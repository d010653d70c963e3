apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmcharts.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  scope: Namespaced
  names:
    kind: HelmChart
    listKind: HelmChartList
    plural: helmcharts
    singular: helmchart
    shortNames: [hc]
    categories: [all, fluxcd, fluxcd-sources]
  # All versions have one schema, so that nothing is lost between them and no webhook is needed.
  versions:
    - &version
      name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Chart, type: string, jsonPath: .spec.chart}
        - {name: Version, type: string, jsonPath: .spec.version}
        - {name: Source Kind, type: string, jsonPath: .spec.sourceRef.kind}
        - {name: Source Name, type: string, jsonPath: .spec.sourceRef.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Keeps a chart from a HelmRepository or a GitRepository.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [chart, interval, sourceRef]
              properties:
                sourceRef:
                  description: A source in the same namespace. Bucket is not supported.
                  type: object
                  required: [kind, name]
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string, enum: [HelmRepository, GitRepository, Bucket]}
                    name: {type: string}
                chart: {description: "A name, or in a GitRepository a path.", type: string}
                version: {description: A range of versions; not used with a GitRepository., type: string, default: "*"}
                reconcileStrategy:
                  description: Whether only a new version in Chart.yaml makes a new chart, or any commit does.
                  type: string
                  enum: [ChartVersion, Revision]
                  default: ChartVersion
                interval:
                  description: How often to look for a change.
                  type: string
                  pattern: '^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$'
                suspend: {description: Stops looking for changes., type: boolean}
                valuesFiles:
                  description: Files that are merged, from first to last, to replace the chart's values.yaml.
                  type: array
                  items: {type: string}
                valuesFile: {description: An older spelling. It comes before valuesFiles., type: string}
                ignoreMissingValuesFiles: {type: boolean}
                verify:
                  description: >-
                    Accepts only what cosign has signed with a key of secretRef, whose names end in .pub, or for one of
                    matchOIDCIdentity under the trusted_root.json of trustedRootSecretRef.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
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
                observedChartName: {type: string}
                observedSourceArtifactRevision: {type: string}
                observedValuesFiles: {type: array, items: {type: string}}
    - {<<: *version, name: v1beta2, storage: false}
    - {<<: *version, name: v1beta1, storage: false}
