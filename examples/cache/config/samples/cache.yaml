apiVersion: examples.opwright.dev/v1alpha1
kind: Cache
metadata:
  name: sessions
spec:
  memoryMiB: 256
  storage:
    size: 1Gi
  podOverrides:
    tolerations:
      - {key: dedicated, operator: Equal, value: cache, effect: NoSchedule}
