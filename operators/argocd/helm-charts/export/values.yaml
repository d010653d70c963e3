# The CRD describes every field.
storage: {}

# The administrator's; see watches.yaml.
settings: {}
