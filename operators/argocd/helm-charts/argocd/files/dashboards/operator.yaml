uid: argocd-operator
title: Argo CD's operator
variable: {name: controller, query: 'label_values(controller_runtime_reconcile_total{controller=~"argocd.*"}, controller)'}
rows:
  - - title: Passes, by result
      unit: ops
      query: sum by (result) (rate(controller_runtime_reconcile_total{controller=~"argocd.*", controller=~"$controller"}[5m]))
      legend: "{{result}}"
    - title: Time of a pass, 95th percentile
      unit: s
      query: histogram_quantile(0.95, sum by (le) (rate(controller_runtime_reconcile_time_seconds_bucket{controller=~"argocd.*", controller=~"$controller"}[5m])))
  - - title: Failed passes in 10 minutes
      query: sum(increase(controller_runtime_reconcile_errors_total{controller=~"argocd.*", controller=~"$controller"}[10m]))
    - title: Resources waiting
      query: sum(workqueue_depth{name=~"argocd.*", name=~"$controller"})
