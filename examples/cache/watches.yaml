- group: examples.opwright.dev
  version: v1alpha1
  kind: Cache
  chart: helm-charts/cache
  # Whoever may create a Cache gets objects in its namespace, and nowhere else.
  reach: namespace
