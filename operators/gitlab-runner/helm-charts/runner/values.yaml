# The CRD describes the values. Defaults are in the templates, because an empty text or a zero also asks for them.
s3: {}
gcs: {}
azure: {}
settings: {}
