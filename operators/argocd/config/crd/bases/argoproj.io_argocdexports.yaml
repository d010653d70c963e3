apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: argocdexports.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: ArgoCDExport, listKind: ArgoCDExportList, plural: argocdexports, singular: argocdexport}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: An encrypted backup of an Argo CD instance's Applications, projects, repositories and accounts.
          properties:
            spec:
              type: object
              required: [argocd]
              properties:
                argocd: {type: string, description: The ArgoCD in this namespace.}
                schedule: {type: string, description: "When to back up, as for a CronJob. Without it, one backup is made."}
                image: {type: string, description: The image that encrypts and stores the backup.}
                version: {type: string, description: Its tag or digest.}
                podOverrides: &object {type: object, x-kubernetes-preserve-unknown-fields: true, description: "Opwright's overrides for the pod."}
                storage:
                  type: object
                  properties:
                    backend: {type: string, description: "local (the default), aws, azure or gcp."}
                    pvc: {<<: *object, description: "The spec with which the claim of a local backup is created; 2Gi by default."}
                    secretName: {type: string, description: "The Secret with backup.key and a cloud's settings; NAME-export by default."}
            status:
              type: object
              properties:
                phase: {type: string, description: "Pending, Completed or Failed. With a schedule, that of the latest backup."}
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {message: {type: string, default: ""}}}
