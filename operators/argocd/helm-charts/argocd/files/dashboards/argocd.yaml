# Argo CD's counters appear with their first event, which increase() misses. So a series that is new counts in full.
uid: argocd-overview
title: Argo CD
variable: {name: namespace, query: "label_values(argocd_cluster_info, namespace)"}
rows:
  - - title: Applications
      type: stat
      query: count(argocd_app_info{namespace=~"$namespace"}) or vector(0)
    - title: Out of sync
      type: stat
      query: count(argocd_app_info{namespace=~"$namespace", sync_status="OutOfSync"}) or vector(0)
    - title: Degraded or missing
      type: stat
      query: count(argocd_app_info{namespace=~"$namespace", health_status=~"Degraded|Missing"}) or vector(0)
    - title: Unreachable clusters
      type: stat
      query: count(argocd_cluster_connection_status{namespace=~"$namespace"} == 0) or vector(0)
  - - title: Applications by health
      query: count by (health_status) (argocd_app_info{namespace=~"$namespace"})
      legend: "{{health_status}}"
    - title: Applications by sync status
      query: count by (sync_status) (argocd_app_info{namespace=~"$namespace"})
      legend: "{{sync_status}}"
  - - title: Syncs in 10 minutes, by result
      query: |-
        sum by (phase) (
          max_over_time(argocd_app_sync_total{namespace=~"$namespace"}[10m])
          unless argocd_app_sync_total{namespace=~"$namespace"} offset 10m
          or increase(argocd_app_sync_total{namespace=~"$namespace"}[10m]))
      legend: "{{phase}}"
    - title: Applications with failed syncs in the last hour
      query: |-
        topk(10, sum by (name) (
          max_over_time(argocd_app_sync_total{namespace=~"$namespace", phase=~"Error|Failed"}[1h])
          unless argocd_app_sync_total{namespace=~"$namespace", phase=~"Error|Failed"} offset 1h
          or increase(argocd_app_sync_total{namespace=~"$namespace", phase=~"Error|Failed"}[1h])) > 0)
      legend: "{{name}}"
  - - title: Time to reconcile, 95th percentile
      unit: s
      query: histogram_quantile(0.95, sum by (le, dest_server) (rate(argocd_app_reconcile_bucket{namespace=~"$namespace"}[5m])))
      legend: "{{dest_server}}"
    - title: Work waiting in the controller
      query: sum by (name) (workqueue_depth{namespace=~"$namespace", name=~"app_.*"})
      legend: "{{name}}"
    - title: Objects cached, by cluster
      query: sum by (server) (argocd_cluster_api_resource_objects{namespace=~"$namespace"})
      legend: "{{server}}"
  - - title: Git requests
      unit: reqps
      query: sum by (request_type) (rate(argocd_git_request_total{namespace=~"$namespace"}[5m]))
      legend: "{{request_type}}"
    - title: Time of a Git request, 95th percentile
      unit: s
      query: histogram_quantile(0.95, sum by (le, request_type) (rate(argocd_git_request_duration_seconds_bucket{namespace=~"$namespace"}[5m])))
      legend: "{{request_type}}"
    - title: Failed Redis requests in 10 minutes
      query: |-
        sum by (initiator) (
          max_over_time(argocd_redis_request_total{namespace=~"$namespace", failed="true"}[10m])
          unless argocd_redis_request_total{namespace=~"$namespace", failed="true"} offset 10m
          or increase(argocd_redis_request_total{namespace=~"$namespace", failed="true"}[10m]))
      legend: "{{initiator}}"
