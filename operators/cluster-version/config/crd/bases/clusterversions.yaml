apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterversions.config.openshift.io
spec:
  group: config.openshift.io
  names: {kind: ClusterVersion, listKind: ClusterVersionList, plural: clusterversions, singular: clusterversion}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: '.status.history[?(@.state=="Completed")].version'}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
        - {name: Progressing, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].status'}
        - {name: Since, type: date, jsonPath: '.status.conditions[?(@.type=="Progressing")].lastTransitionTime'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].message'}
      schema:
        openAPIV3Schema:
          description: Which release of the platform the cluster should run, and how far it has got.
          type: object
          x-kubernetes-validations:
            - {rule: self.metadata.name == 'version', message: the one ClusterVersion must be named version}
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                clusterID:
                  description: A version-4 UUID that names the cluster. Opwright only checks its form.
                  type: string
                desiredUpdate:
                  description: The release to go to. Without it, the operator's own release is the one.
                  type: object
                  properties:
                    image:
                      description: The release's image, by digest.
                      type: string
                    version:
                      description: Must be the image's. Alone, it names the operator's own release or one of the history.
                      type: string
                    force:
                      description: Go ahead although signatures are demanded or a precondition fails.
                      type: boolean
                    architecture:
                      description: Has no effect.
                      type: string
                capabilities:
                  description: Which optional parts of the payload to switch on. None is ever switched off.
                  type: object
                  properties:
                    baselineCapabilitySet:
                      description: None, vCurrent (all, the default), or a set that the payload declares.
                      type: string
                    additionalEnabledCapabilities:
                      type: array
                      items: {type: string}
                overrides:
                  description: Objects of the payload to leave alone.
                  type: array
                  items:
                    type: object
                    required: [kind, name, unmanaged]
                    properties:
                      group: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      unmanaged:
                        description: If true, the object is not created, changed or deleted, and minor updates are refused.
                        type: boolean
                channel:
                  description: Has no effect.
                  type: string
                upstream:
                  description: Has no effect.
                  type: string
                signatureStores:
                  description: Has no effect.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                desired:
                  description: The accepted release.
                  type: object
                  properties:
                    version: {type: string}
                    image: {type: string}
                    url: {type: string}
                    channels:
                      type: array
                      items: {type: string}
                history:
                  description: The accepted releases, newest first.
                  type: array
                  items:
                    type: object
                    properties:
                      state:
                        description: Partial, or Completed once every manifest was done.
                        type: string
                      version: {type: string}
                      image: {type: string}
                      startedTime: {type: string, format: date-time}
                      completionTime:
                        description: When it was completed or given up.
                        type: string
                        format: date-time
                        nullable: true
                      verified:
                        description: Whether its signatures were checked.
                        type: boolean
                      acceptedRisks:
                        description: The checks that it did not pass.
                        type: string
                capabilities:
                  type: object
                  properties:
                    enabledCapabilities:
                      type: array
                      items: {type: string}
                    knownCapabilities:
                      type: array
                      items: {type: string}
                versionHash:
                  description: Changes with the manifests that are included.
                  type: string
                observedGeneration: {type: integer, format: int64}
                availableUpdates:
                  description: Empty, as no update service is asked.
                  type: array
                  nullable: true
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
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
                      lastTransitionTime: {type: string, format: date-time}
