apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: notificationsconfigurations.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: NotificationsConfiguration
    listKind: NotificationsConfigurationList
    plural: notificationsconfigurations
    singular: notificationsconfiguration
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: The one named default-notifications-configuration fills argocd-notifications-cm beside an ArgoCD.
          properties:
            spec:
              type: object
              properties:
                triggers: &map {type: object, additionalProperties: {type: string}, description: Keys such as trigger.on-deployed.}
                templates: {<<: *map, description: Keys such as template.app-deployed.}
                services: {<<: *map, description: Keys such as service.slack.}
                subscriptions: {<<: *map, description: The key subscriptions.}
                context: {<<: *map, description: Values for all templates.}
