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
      patches:
        - {from: deploymentSpec, root: spec}
        - {from: podSpec, root: spec.template.spec}
