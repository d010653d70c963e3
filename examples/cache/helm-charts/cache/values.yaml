# A Cache's spec is merged over these values. The CRD describes its fields.
version: "8.1"
memoryMiB: 128
eviction: allkeys-lru
storage: {}

# Not in the CRD, so only `overrideValues` in watches.yaml can change it.
repository: docker.io/valkey/valkey
