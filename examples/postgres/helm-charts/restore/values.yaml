# A Restore's spec is merged over these values. The CRD describes its fields.
backup: ""
claim: ""
