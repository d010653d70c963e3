# A Backup's spec is merged over these values. The CRD describes its fields.
storage:
  size: 1Gi
