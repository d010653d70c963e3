# The other fields without effect are read, for the notices that name them.
- rule: dead-field
  message: spec.monitoring.disableMetrics
  reason: it is for OpenShift GitOps, and is kept so that its resources apply
- rule: data-loss
  message: spec.storage.backend
  reason: later backups go to the new backend, and the claim stays with the earlier ones
