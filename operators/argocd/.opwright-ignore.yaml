# The other fields without effect are read, for the notices that name them.
- rule: dead-field
  message: spec.monitoring.disableMetrics
  reason: it is for OpenShift GitOps, and is kept so that its resources apply
- rule: dead-field
  message: tokenLifetime
  reason: no token is issued for local users, and the status says so
- rule: dead-field
  message: autoRenewToken
  reason: no token is issued for local users, and the status says so
