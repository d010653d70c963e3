# A Database's spec is merged over these values. The CRD describes its fields.
connections: 100
attempt: 1
storage:
  size: 1Gi
