- group: argoproj.io
  version: v1beta1
  kind: ArgoCD
  chart: helm-charts/argocd
  # Only a namespace's label or the administrator's settings lead an instance out of its own namespace.
  reach: namespace
  reachExceptions:
    - {kind: Namespace, access: write}
    - {group: rbac.authorization.k8s.io, kind: Role, access: write}
    - {group: rbac.authorization.k8s.io, kind: RoleBinding, access: write}
    - {group: rbac.authorization.k8s.io, kind: ClusterRole, access: write}
    - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding, access: write}
    - {group: argoproj.io, kind: ArgoCDExport, access: read}
  settings:
    clusterConfigNamespaces: $ARGOCD_CLUSTER_CONFIG_NAMESPACES
    controllerClusterRole: $CONTROLLER_CLUSTER_ROLE
    serverClusterRole: $SERVER_CLUSTER_ROLE
    argocdImage: $ARGOCD_IMAGE
    dexImage: $ARGOCD_DEX_IMAGE
    backupImage: $ARGOCD_BACKUP_IMAGE
    extensionImage: $ARGOCD_EXTENSION_IMAGE
    grafanaImage: $ARGOCD_GRAFANA_IMAGE
    redisImage: $ARGOCD_REDIS_IMAGE
    redisHAImage: $ARGOCD_REDIS_HA_IMAGE
    haproxyImage: $ARGOCD_REDIS_HA_PROXY_IMAGE
    imagePullPolicy: $IMAGE_PULL_POLICY
    httpProxy: $HTTP_PROXY
    httpsProxy: $HTTPS_PROXY
    noProxy: $NO_PROXY
  statusTemplate: argocd.status
  keepManagedBy: true
  predecessor:
    finalizers: [argoproj.io/finalizer]
    fieldManagers: [manager]
  objects:
    # Users may bring their own of each of these.
    - match: {template: config/credentials.yaml, kind: Secret}
      generateOnce: [admin.password]
      ownership: ownedOrBorrowed
    - match: {template: config/credentials.yaml, name: argocd-secret}
      generateOnce: [admin.password, admin.passwordMtime, server.secretkey]
    - match: {template: config/credentials.yaml, kind: Secret, name: "*-grafana"}
      generateOnce: [secret.key]
    - match: {template: config/credentials.yaml, name: "*-ca"}
      write: once
      ownership: ownedOrBorrowed
    - match: {template: config/credentials.yaml, name: "*-tls"}
      write: once
    - match: {template: config/redis-password.yaml}
      generateOnce: ["*"]
      ownership: ownedOrBorrowed
    - match: {template: config/seeds.yaml}
      write: once
      ownership: ownedOrBorrowed
    - match: {template: config/trust.yaml}
      write: whole
    - match: {template: config/rbac.yaml}
      ownership: ownedOrBorrowed
    - match: {template: config/local-cluster.yaml}
      generateOnce: [name, server, config]
      ownership: ownedOrBorrowed
    - match: {template: config/notifications.yaml}
      ownership: ownedOrBorrowed
    - match: {template: config/settings.yaml}
      write: whole
    - match: {kind: Namespace}
      ownership: borrowed
    - match: {template: import.yaml}
      run: once

- group: argoproj.io
  version: v1alpha1
  kind: ArgoCDExport
  chart: helm-charts/export
  reach: namespace
  settings:
    backupImage: $ARGOCD_BACKUP_IMAGE
  statusTemplate: export.status
  keepManagedBy: true
  publicFields: [storage.secretName]
  predecessor:
    fieldManagers: [manager]
  objects:
    - match: {kind: Secret}
      generateOnce: [backup.key]
      ownership: ownedOrBorrowed
    - match: {kind: PersistentVolumeClaim}
      write: once
      ownership: ownedOrBorrowed
    - match: {kind: Job}
      run: once
