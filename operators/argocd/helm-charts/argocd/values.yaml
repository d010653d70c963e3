# The CRD describes every field. Stored resources hold empty values that mean "the default", so most defaults are applied
# in the templates. `applicationSet` and `sso` are absent here because their presence has a meaning.
controller:
  enabled: true
  processors: {}
  sharding: {}
grafana:
  ingress: {}
  route: {}
ha: {}
initialSSHKnownHosts: {}
monitoring: {}
networkPolicy:
  enabled: true
nodePlacement: {}
notifications: {}
prometheus: {}
rbac: {}
redis:
  enabled: true
repo:
  enabled: true
server:
  enabled: true
  autoscale: {}
  grpc:
    ingress: {}
  ingress: {}
  route: {}
  service: {}
tls:
  ca: {}

# The administrator's; see watches.yaml.
settings: {}
