apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpolicies.opwright.dev
spec:
  group: opwright.dev
  scope: Cluster
  names: {kind: WorkloadPolicy, listKind: WorkloadPolicyList, plural: workloadpolicies, singular: workloadpolicy}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Admission, type: string, jsonPath: '.status.conditions[?(@.type=="Admission")].reason'}
        - {name: Compliant, type: string, jsonPath: '.status.conditions[?(@.type=="Compliant")].status'}
        - {name: Violations, type: integer, jsonPath: .status.violations.count}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Rules for the pods of some namespaces.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              x-kubernetes-validations:
                - rule: (has(self.namespaces) && size(self.namespaces) > 0) || has(self.namespaceSelector)
                  message: expected namespaces or namespaceSelector
                # A lenient client drops a misspelt field, which would leave a policy that does nothing.
                - rule: has(self.set) || has(self.require) || has(self.denyOverrides)
                  message: expected set, require or denyOverrides
              properties:
                namespaces:
                  description: Names of the namespaces to govern. * stands for any characters, and ? for one.
                  type: array
                  items: &pattern {type: string, pattern: '^[a-z0-9.*?-]+$'}
                namespaceSelector: &selector
                  description: Selects by labels.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: &texts {type: array, items: {type: string}}
                scope:
                  description: ManagedPods, the default, reaches the pods that Opwright makes. AllPods also holds at admission.
                  type: string
                  enum: [ManagedPods, AllPods]
                set:
                  description: Pod overrides, applied after the chart and the resource's own.
                  type: object
                  properties:
                    affinity: &affinity
                      description: Each part that is given replaces the chart's. The parts are those of a Pod.
                      type: object
                      properties:
                        nodeAffinity: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        podAffinity: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        podAntiAffinity: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    annotations: &byKey
                      description: Each key replaces the chart's, and null removes it.
                      type: object
                      additionalProperties: {type: string, nullable: true}
                    labels: *byKey
                    nodeSelector: *byKey
                    imagePullSecrets: &imagePullSecrets
                      description: Added to the chart's.
                      type: array
                      items: {type: object, required: [name], properties: {name: {type: string}}}
                    priorityClassName: &priorityClassName
                      description: Replaces the chart's.
                      type: string
                    resources: &resources
                      description: For every container, init containers too. Each amount replaces the chart's, and null removes it.
                      type: object
                      properties:
                        limits: &amounts
                          type: object
                          additionalProperties:
                            # Untyped, so that 0.5 is as good as 500m.
                            x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                        requests: *amounts
                    tolerations: &tolerations
                      description: Added to the chart's.
                      type: array
                      items:
                        type: object
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: ["", Equal, Exists, Gt, Lt]}
                          value: {type: string}
                          effect: {type: string, enum: ["", NoSchedule, PreferNoSchedule, NoExecute]}
                          tolerationSeconds: {type: integer, format: int64}
                    topologySpreadConstraints: &topologySpreadConstraints
                      description: Added to the chart's, in place of one with the same topologyKey and whenUnsatisfiable.
                      type: array
                      items:
                        type: object
                        required: [maxSkew, topologyKey, whenUnsatisfiable]
                        properties:
                          maxSkew: {type: integer, format: int32, minimum: 1}
                          topologyKey: {type: string}
                          whenUnsatisfiable: {type: string, enum: [DoNotSchedule, ScheduleAnyway]}
                          labelSelector: *selector
                          minDomains: {type: integer, format: int32, minimum: 1}
                          matchLabelKeys: *texts
                          nodeAffinityPolicy: {type: string, enum: [Honor, Ignore]}
                          nodeTaintsPolicy: {type: string, enum: [Honor, Ignore]}
                    workloads:
                      description: Narrower entries, applied in order after the fields above.
                      type: array
                      items:
                        type: object
                        required: [match]
                        properties:
                          match:
                            description: All that is given must fit. The name and the container may hold * and ?.
                            type: object
                            properties: {kind: {type: string}, name: *pattern, container: *pattern}
                          affinity: *affinity
                          annotations: *byKey
                          labels: *byKey
                          nodeSelector: *byKey
                          imagePullSecrets: *imagePullSecrets
                          priorityClassName: *priorityClassName
                          resources: *resources
                          tolerations: *tolerations
                          topologySpreadConstraints: *topologySpreadConstraints
                require:
                  description: Resources, such as memory, that every container must have a limit or a request for.
                  type: object
                  properties: {limits: *texts, requests: *texts}
                denyOverrides:
                  description: What a resource's own overrides may not set.
                  type: array
                  items:
                    type: string
                    enum:
                      - affinity
                      - annotations
                      - imagePullSecrets
                      - labels
                      - nodeSelector
                      - priorityClassName
                      - resources
                      - resources.limits
                      - resources.requests
                      - tolerations
                      - topologySpreadConstraints
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                      reportedBy: {type: string, description: The operator that wrote it.}
                violations:
                  description: The pods in the policy's namespaces that break it, whoever made them.
                  type: object
                  properties:
                    count: {type: integer}
                    pods:
                      description: The first 20, each with the first thing that is wrong with it.
                      type: array
                      items:
                        type: object
                        properties: {namespace: {type: string}, name: {type: string}, message: {type: string}}
                operators:
                  description: What the policy governs. Each operator keeps its own entry.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      resources: {type: integer, description: Custom resources with pods under the policy.}
                      workloads: {type: integer, description: Their objects that hold pods.}
