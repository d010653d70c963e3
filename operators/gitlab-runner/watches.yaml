- group: apps.gitlab.com
  version: v1beta2
  kind: Runner
  chart: helm-charts/runner
  reach: namespace
  statusTemplate: runner.status
  publicFields: [token]
  settings:
    runnerImage: $RELATED_IMAGE_GITLAB_RUNNER
    helperImage: $RELATED_IMAGE_GITLAB_RUNNER_HELPER
  keepManagedBy: true
  predecessor:
    finalizers: [finalizer.gitlab.com]
    fieldManagers: [manager]
    managedBy: [gitlab-operator]
  objects:
    - match: {template: rbac.yaml}
      ownership: shared
    - match: {kind: Deployment}
      # A manager that is being deleted needs its rights until its jobs have ended.
      after: [{template: rbac.yaml}]
      patches:
        - {from: deploymentSpec, root: spec}
        - {from: podSpec, root: spec.template.spec}
