# The first content of the NotificationsConfiguration. Subscriptions in Applications refer to these names.
triggers:
  trigger.on-created: |
    - when: "true"
      oncePer: app.metadata.name
      send: [app-created]
  trigger.on-deleted: |
    - when: app.metadata.deletionTimestamp != nil
      oncePer: app.metadata.name
      send: [app-deleted]
  trigger.on-deployed: |
    - when: app.status.operationState != nil and app.status.operationState.phase == 'Succeeded' and app.status.health.status == 'Healthy'
      oncePer: app.status.operationState?.syncResult?.revision
      send: [app-deployed]
  trigger.on-health-degraded: |
    - when: app.status.health.status == 'Degraded'
      send: [app-health-degraded]
  # The controller may not see a quick sync running. Without `oncePer` it would take its result for that of the last.
  trigger.on-sync-failed: |
    - when: app.status.operationState != nil and app.status.operationState.phase in ['Error', 'Failed']
      oncePer: app.status.operationState?.startedAt
      send: [app-sync-failed]
  trigger.on-sync-running: |
    - when: app.status.operationState != nil and app.status.operationState.phase == 'Running'
      oncePer: app.status.operationState?.startedAt
      send: [app-sync-running]
  trigger.on-sync-status-unknown: |
    - when: app.status.sync.status == 'Unknown'
      send: [app-sync-status-unknown]
  trigger.on-sync-succeeded: |
    - when: app.status.operationState != nil and app.status.operationState.phase == 'Succeeded'
      oncePer: app.status.operationState?.startedAt
      send: [app-sync-succeeded]
templates:
  template.app-created: |
    email: {subject: "{{.app.metadata.name}} was created"}
    message: "The application {{.app.metadata.name}} was created."
  template.app-deleted: |
    email: {subject: "{{.app.metadata.name}} is being deleted"}
    message: "The application {{.app.metadata.name}} is being deleted."
  template.app-deployed: |
    email: {subject: "{{.app.metadata.name}} is deployed and healthy"}
    message: "The application {{.app.metadata.name}} is deployed and healthy."
  template.app-health-degraded: |
    email: {subject: "{{.app.metadata.name}} is degraded"}
    message: "The application {{.app.metadata.name}} is degraded."
  template.app-sync-failed: |
    email: {subject: "{{.app.metadata.name}} failed to sync"}
    message: "The application {{.app.metadata.name}} failed to sync: {{.app.status.operationState.message}}"
  template.app-sync-running: |
    email: {subject: "{{.app.metadata.name}} is syncing"}
    message: "The application {{.app.metadata.name}} is syncing."
  template.app-sync-status-unknown: |
    email: {subject: "{{.app.metadata.name}} cannot be compared with its source"}
    message: "The application {{.app.metadata.name}} cannot be compared with its source."
  template.app-sync-succeeded: |
    email: {subject: "{{.app.metadata.name}} has synced"}
    message: "The application {{.app.metadata.name}} has synced."
