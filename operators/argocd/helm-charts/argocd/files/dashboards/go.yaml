uid: argocd-processes
title: Argo CD's processes
variable: {name: namespace, query: "label_values(argocd_cluster_info, namespace)"}
rows:
  - - title: CPU, in cores
      query: sum by (job) (rate(process_cpu_seconds_total{namespace=~"$namespace"}[5m]))
      legend: "{{job}}"
    - title: Resident memory
      unit: bytes
      query: sum by (job) (process_resident_memory_bytes{namespace=~"$namespace"})
      legend: "{{job}}"
  - - title: Heap in use
      unit: bytes
      query: sum by (job) (go_memstats_heap_inuse_bytes{namespace=~"$namespace"})
      legend: "{{job}}"
    - title: Goroutines
      query: sum by (job) (go_goroutines{namespace=~"$namespace"})
      legend: "{{job}}"
    - title: Open files
      query: sum by (job) (process_open_fds{namespace=~"$namespace"})
      legend: "{{job}}"
