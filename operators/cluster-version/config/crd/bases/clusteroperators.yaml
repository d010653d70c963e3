apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteroperators.config.openshift.io
spec:
  group: config.openshift.io
  names: {kind: ClusterOperator, listKind: ClusterOperatorList, plural: clusteroperators, singular: clusteroperator, shortNames: [co]}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: '.status.versions[?(@.name=="operator")].version'}
        - {name: Available, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}
        - {name: Progressing, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].status'}
        - {name: Degraded, type: string, jsonPath: '.status.conditions[?(@.type=="Degraded")].status'}
        - {name: Since, type: date, jsonPath: '.status.conditions[?(@.type=="Available")].lastTransitionTime'}
      schema:
        openAPIV3Schema:
          description: What one component of a platform says of itself. Installs and upgrades wait for it.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: Empty.
              type: object
            status:
              description: Written by the component.
              type: object
              properties:
                conditions:
                  description: Available, Progressing, Degraded and, to stop minor updates, Upgradeable.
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
                versions:
                  description: The one named `operator` changes when the component has finished updating.
                  type: array
                  items:
                    type: object
                    required: [name, version]
                    properties:
                      name: {type: string}
                      version: {type: string}
                relatedObjects:
                  description: Where to look when the component is in trouble.
                  type: array
                  items:
                    type: object
                    required: [resource]
                    properties:
                      group: {type: string}
                      resource: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                extension:
                  description: Whatever else the component has to say.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
