# Both versions have every field of either, so no conversion is needed and nothing is pruned.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: argocds.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: ArgoCD, listKind: ArgoCDList, plural: argocds, singular: argocd}
  # The null removes the webhook of a CRD that this one is applied over.
  conversion: {strategy: None, webhook: null}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Host, type: string, jsonPath: .status.host}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: An Argo CD instance. A namespace can hold one.
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - rule: "!(has(self.sso) && has(self.oidcConfig))"
                  message: spec.sso and spec.oidcConfig cannot both be set
              properties: &spec
                # All pods
                image: {type: string, description: Argo CD's image.}
                version: {type: string, description: The image's tag or digest.}
                imagePullPolicy: {type: string, enum: [Always, IfNotPresent, Never], description: For all pods.}
                clusterDomain: {type: string, description: The cluster's DNS domain; cluster.local by default.}
                nodePlacement:
                  type: object
                  description: Where all pods run.
                  properties:
                    nodeSelector: &map {type: object, additionalProperties: {type: string}}
                    tolerations: &objects {type: array, items: &object {type: object, x-kubernetes-preserve-unknown-fields: true}}
                podOverrides: {<<: *object, description: "Opwright's overrides for all pods, such as affinity."}
                networkPolicy:
                  type: object
                  properties:
                    enabled: {type: boolean, description: False removes every NetworkPolicy but Redis's.}

                # Components
                server:
                  type: object
                  description: The API server and web interface.
                  properties:
                    enabled: &enabled {type: boolean, description: False removes the component.}
                    resources: &resources {<<: *object, description: The containers' requests and limits.}
                    env: &env {<<: *objects, description: Variables of the main container.}
                    logLevel: &logLevel {type: string, description: "debug, info (the default), warn or error."}
                    logFormat: &logFormat {type: string, description: text (the default) or json.}
                    labels: &labels {<<: *map, description: Labels of the pods.}
                    annotations: &annotations {<<: *map, description: Annotations of the pods.}
                    volumes: &volumes {<<: *objects, description: More volumes of the pods.}
                    volumeMounts: &volumeMounts {<<: *objects, description: More mounts of the main container.}
                    initContainers: &initContainers {<<: *objects, description: More init containers.}
                    sidecarContainers: &sidecarContainers {<<: *objects, description: More containers.}
                    extraCommandArgs: &arguments
                      type: array
                      items: &text {type: string}
                      description: More arguments. A flag replaces the operator's of the same name.
                    metrics: &metrics
                      type: object
                      description: Tunes the ServiceMonitor.
                      properties: {interval: *text, scrapeTimeout: *text}
                    replicas: {type: integer, format: int32, description: Ignored under autoscaling.}
                    autoscale:
                      type: object
                      properties:
                        enabled: {type: boolean, description: Makes a HorizontalPodAutoscaler.}
                        hpa: {<<: *object, description: Its autoscaling/v1 spec; 1 to 3 replicas at 50% CPU by default.}
                    insecure: {type: boolean, description: Serves plain HTTP.}
                    enableRolloutsUI: {type: boolean, description: Installs the extension for Argo Rollouts.}
                    host: &host {type: string, description: The host of the Ingress and the Route.}
                    service:
                      type: object
                      properties:
                        type: {type: string, description: The Service's type; ClusterIP by default.}
                    ingress: &ingress
                      type: object
                      properties:
                        enabled: {type: boolean, description: Makes an Ingress.}
                        annotations: {<<: *map, description: "Replace the defaults, which are for ingress-nginx."}
                        ingressClassName: *text
                        path: *text
                        tls: {<<: *objects, description: Replaces the Ingress's TLS settings.}
                    route: &route
                      type: object
                      properties:
                        enabled: {type: boolean, description: "Makes a Route, where that API exists."}
                        annotations: *map
                        labels: *map
                        path: *text
                        tls: {<<: *object, description: Replaces the Route's TLS settings.}
                        wildcardPolicy: *text
                    grpc:
                      type: object
                      description: A second Ingress, for the command line.
                      properties: {host: *text, ingress: *ingress}
                repo:
                  type: object
                  description: The repository server, which renders manifests.
                  properties:
                    enabled: *enabled
                    image: &image {type: string, description: The component's own image.}
                    version: &version {type: string, description: Its tag or digest.}
                    resources: *resources
                    env: *env
                    logLevel: *logLevel
                    logFormat: *logFormat
                    labels: *labels
                    annotations: *annotations
                    volumes: *volumes
                    volumeMounts: *volumeMounts
                    initContainers: *initContainers
                    sidecarContainers: {<<: *objects, description: More containers. One with no image gets this component's.}
                    extraRepoCommandArgs: *arguments
                    metrics: *metrics
                    replicas: &count {type: integer, format: int32}
                    remote: &remote {type: string, description: The address of a server to use instead of running one.}
                    serviceaccount: {type: string, description: The pods' service account.}
                    mountsatoken: {type: boolean, description: Mounts that account's token.}
                    execTimeout: {type: integer, description: Seconds that a tool such as Helm may run.}
                    verifytls: {type: boolean, description: Makes the API server check this server's certificate.}
                    autotls: &autotls {type: string, description: With "openshift" the platform issues the certificate.}
                    systemCATrust:
                      type: object
                      description: More certificate authorities to trust, each given as in a projected volume.
                      properties:
                        secrets: *objects
                        configMaps: *objects
                        clusterTrustBundles: *objects
                        dropImageCertificates: {type: boolean, description: Trusts only these.}
                controller:
                  type: object
                  description: The application controller.
                  properties:
                    enabled: *enabled
                    resources: *resources
                    env: *env
                    logLevel: *logLevel
                    logFormat: *logFormat
                    labels: *labels
                    annotations: *annotations
                    volumes: *volumes
                    volumeMounts: *volumeMounts
                    initContainers: *initContainers
                    sidecarContainers: *sidecarContainers
                    extraCommandArgs: *arguments
                    metrics: *metrics
                    appSync: {type: string, description: "How often applications are compared with their source, such as 10m."}
                    parallelismLimit: {<<: *count, description: kubectl calls at once; 10 by default.}
                    processors:
                      type: object
                      properties:
                        operation: {<<: *count, description: Syncs at once; 10 by default.}
                        status: {<<: *count, description: Comparisons at once; 20 by default.}
                    respectRBAC: {type: string, description: With normal or strict it watches only the kinds that it may read.}
                    sharding:
                      type: object
                      description: Spreads clusters over several controllers.
                      properties:
                        enabled: &switch {type: boolean}
                        replicas: *count
                        algorithm: {type: string, enum: [legacy, round-robin, consistent-hashing]}
                        dynamicScalingEnabled: {type: boolean, description: Derives the replicas from the number of clusters.}
                        clustersPerShard: {<<: *count, minimum: 1}
                        minShards: {<<: *count, minimum: 1}
                        maxShards: *count
                redis:
                  type: object
                  description: The cache.
                  properties:
                    enabled: *enabled
                    image: *image
                    version: *version
                    resources: *resources
                    labels: *labels
                    annotations: *annotations
                    remote: *remote
                    autotls: *autotls
                    disableTLSVerification: {type: boolean, description: Clients accept any certificate from Redis.}
                ha:
                  type: object
                  properties:
                    enabled: {type: boolean, description: Runs three Redis servers behind HAProxy. Needs three nodes.}
                    resources: *resources
                    redisProxyImage: {type: string, description: HAProxy's image.}
                    redisProxyVersion: *version
                applicationSet:
                  type: object
                  description: The ApplicationSet controller, which runs if this field is present.
                  properties:
                    enabled: *enabled
                    image: *image
                    version: *version
                    resources: *resources
                    env: *env
                    logLevel: *logLevel
                    logFormat: *logFormat
                    logformat: &oldLogFormat {type: string, description: An older spelling of logFormat.}
                    labels: *labels
                    annotations: *annotations
                    volumes: *volumes
                    volumeMounts: *volumeMounts
                    extraCommandArgs: *arguments
                    sourceNamespaces: &componentNamespaces
                      type: array
                      items: *text
                      description: Those of spec.sourceNamespaces that this controller serves too.
                    scmProviders: {type: array, items: *text, description: The provider URLs that generators may call.}
                    scmRootCAConfigMap: {type: string, description: A ConfigMap whose key "cert" holds the provider's authority.}
                    webhookServer:
                      type: object
                      description: Exposes the controller's webhook.
                      properties: {host: *host, ingress: *ingress, route: *route}
                notifications:
                  type: object
                  description: The notifications controller.
                  properties:
                    enabled: *switch
                    image: *image
                    version: *version
                    resources: *resources
                    env: *env
                    logLevel: *logLevel
                    logFormat: *logFormat
                    logformat: *oldLogFormat
                    metrics: *metrics
                    replicas: {<<: *count, description: One at most.}
                    sourceNamespaces: *componentNamespaces

                # Logging in
                sso:
                  type: object
                  description: Single sign-on through Dex.
                  properties:
                    provider: {type: string, description: Must be dex.}
                    dex:
                      type: object
                      properties:
                        <<: &dex
                          config: {type: string, description: "Dex's configuration, as YAML."}
                          openShiftOAuth: {type: boolean, description: Logs users in through OpenShift.}
                          groups: {type: array, items: *text, description: The OpenShift groups that may log in.}
                          image: *image
                          version: *version
                          resources: *resources
                          labels: *labels
                          annotations: *annotations
                        env: *env
                        volumes: *volumes
                        volumeMounts: *volumeMounts
                        enableSATokenRenewal: {type: boolean, description: 'With openShiftOAuth, replaces and revokes the token of Dex every hour.'}
                    keycloak: {<<: *object, description: &keycloak Refused; Keycloak is no longer supported.}
                    image: {type: string, description: *keycloak}
                    version: {type: string, description: *keycloak}
                    resources: {<<: *object, description: *keycloak}
                    verifyTLS: {type: boolean, description: *keycloak}
                dex:
                  type: object
                  description: The older place of sso.dex. It wins if it has config or openShiftOAuth.
                  properties: *dex
                oidcConfig: {type: string, description: "An OIDC provider to use without Dex, as YAML."}
                disableAdmin: {type: boolean, description: Switches the admin account off.}
                localUsers:
                  type: array
                  description: Accounts of Argo CD's own. Each that may have tokens gets one, in the Secret NAME-local-user.
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: *text
                      enabled: {type: boolean, description: True by default.}
                      apiKey: {type: boolean, description: Whether it may have tokens; true by default.}
                      login: {type: boolean, description: Whether it may log in with a password.}
                      tokenLifetime: {type: string, description: "How long its token lasts, such as 24h; for ever by default."}
                      autoRenewToken: {type: boolean, description: Whether its token is replaced before it expires; true by default.}
                usersAnonymousEnabled: {type: boolean, description: Gives visitors the default role.}
                rbac:
                  type: object
                  description: Keys of argocd-rbac-cm. One that is removed here returns to its default, and may be edited there.
                  properties:
                    policy: {type: string, description: policy.csv.}
                    defaultPolicy: {type: string, description: "Everyone's role: role:readonly by default, and none if empty."}
                    scopes: {type: string, description: "The OIDC scopes to read; [groups] by default."}
                    policyMatcherMode: {type: string, description: glob or regex.}

                # Reach
                sourceNamespaces:
                  type: array
                  items: *text
                  description: Names or patterns of other namespaces that may hold Applications. For cluster-scoped instances.
                defaultClusterScopedRoleDisabled: {type: boolean, description: Makes no ClusterRole for a cluster-scoped instance.}
                aggregatedClusterRoles: {type: boolean, description: Builds the controller's ClusterRole by aggregation.}

                # Trust and secrets
                tls:
                  type: object
                  properties:
                    initialCerts: {<<: *map, description: "Entries of argocd-tls-certs-cm, from host to PEM. Users may add theirs."}
                    ca:
                      type: object
                      properties:
                        configMapName: {type: string, description: The ConfigMap that publishes the instance's authority.}
                        secretName: &deprecated {type: string, description: &noEffect Deprecated; has no effect.}
                initialSSHKnownHosts:
                  type: object
                  description: Entries of argocd-ssh-known-hosts-cm. Users may add theirs.
                  properties:
                    excludedefaulthosts: {type: boolean, description: Leaves out the keys of public Git hosts.}
                    keys: {type: string, description: Lines to add.}
                webhookSecrets:
                  type: object
                  description: Keys of Secrets in this namespace, which are copied into argocd-secret.
                  properties:
                    github: &webhook
                      type: object
                      properties:
                        webhookSecretRef: &reference {type: object, required: [name, key], properties: {name: *text, key: *text}}
                    gitlab: *webhook
                    gogs: *webhook
                    bitbucketServer: *webhook
                    bitbucket: {type: object, properties: {webhookUUIDSecretRef: *reference}}
                    azureDevOps:
                      type: object
                      properties: {usernameSecretRef: *reference, passwordSecretRef: *reference}
                      x-kubernetes-validations:
                        - rule: has(self.usernameSecretRef) == has(self.passwordSecretRef)
                          message: give both usernameSecretRef and passwordSecretRef, or neither

                # Keys of argocd-cm
                applicationInstanceLabelKey: {type: string, description: The label that names an object's application.}
                resourceTrackingMethod: {type: string, description: "annotation (the default), label or annotation+label."}
                installationID: {type: string, description: Tells this instance's objects from another's in one cluster.}
                gaTrackingID: {type: string, description: A Google Analytics id.}
                gaAnonymizeUsers: {type: boolean, description: Hashes user ids for Google Analytics.}
                helpChatURL: {type: string, description: Where the help link leads.}
                helpChatText: {type: string, description: The help link's text.}
                statusBadgeEnabled: {type: boolean, description: Serves status badges.}
                webTerminalEnabled: {type: boolean, description: Allows a terminal into pods from the web interface.}
                banner:
                  type: object
                  description: A message on every page.
                  properties: {content: *text, url: *text, permanent: *switch, position: *text}
                kustomizeBuildOptions: {type: string, description: Flags for kustomize build.}
                kustomizeVersions:
                  type: array
                  description: More Kustomize programs in the repository server.
                  items: {type: object, properties: {version: *text, path: *text}}
                resourceInclusions: {type: string, description: "The only kinds to watch, as YAML."}
                resourceExclusions: {type: string, description: "Kinds not to watch, as YAML. Replaces the default list."}
                resourceHealthChecks:
                  type: array
                  description: Health checks in Lua.
                  items: {type: object, properties: {group: *text, kind: *text, check: *text}}
                resourceActions:
                  type: array
                  description: Actions on objects.
                  items: {type: object, properties: {group: *text, kind: *text, action: *text}}
                resourceIgnoreDifferences:
                  type: object
                  description: Fields that do not put an object out of sync.
                  properties:
                    all: &ignored
                      type: object
                      properties:
                        jqPathExpressions: &texts {type: array, items: *text}
                        jsonPointers: *texts
                        managedFieldsManagers: *texts
                    resourceIdentifiers:
                      type: array
                      items: {type: object, properties: {group: *text, kind: *text, customization: *ignored}}
                extraConfig: {<<: *map, description: Any keys of argocd-cm. They win over the other fields.}
                cmdParams: {<<: *map, description: Any keys of argocd-cmd-params-cm.}

                # Monitoring
                grafana:
                  type: object
                  description: Grafana, with dashboards for Argo CD.
                  properties:
                    enabled: *switch
                    prometheusURL: {type: string, description: "The data source; http://prometheus-operated:9090 by default."}
                    image: *image
                    version: *version
                    resources: *resources
                    size: {<<: *count, description: The number of replicas.}
                    host: *host
                    ingress: *ingress
                    route: *route
                prometheus:
                  type: object
                  properties:
                    enabled: {type: boolean, description: "Makes ServiceMonitors, where that API exists. No Prometheus is run."}
                    host: *deprecated
                    size: {<<: *count, description: *noEffect}
                    ingress: {<<: *object, description: *noEffect}
                    route: {<<: *object, description: *noEffect}
                monitoring:
                  type: object
                  properties:
                    enabled: {type: boolean, description: Makes a PrometheusRule that alerts on unready components.}
                    disableMetrics: {type: boolean, description: Has no effect; it is for OpenShift GitOps.}
                import:
                  type: object
                  description: An ArgoCDExport whose backup is restored, once in the life of the instance.
                  properties:
                    name: *text
                    namespace: {type: string, description: That of the ArgoCDExport. Its claim and Secret must be in this one.}

                # Stored, and without effect
                argoCDAgent: {<<: *object, description: &unsupported Not supported; the status says so.}
                imageUpdater: {<<: *object, description: *unsupported}
                namespaceManagement: {<<: *objects, description: *unsupported}
                configManagementPlugins: &lacking {type: string, description: Deprecated; a first install waits while it is set.}
                initialRepositories: *lacking
                repositoryCredentials: *lacking
                resourceCustomizations: *lacking
            status: &status
              type: object
              properties:
                phase: {type: string, description: "Available, Pending or Failed."}
                host: {type: string, description: The admitted host of the server's Route or the addresses of its Ingress.}
                applicationController: &state {type: string, description: "Running, Pending, Failed, or Unknown without a workload."}
                applicationSetController: *state
                notificationsController: *state
                redis: *state
                repo: *state
                server: *state
                sso: *state
                redisTLSChecksum: {type: string, description: The digest of the Secret argocd-operator-redis-tls.}
                repoTLSChecksum: {type: string, description: The digest of the Secret argocd-repo-server-tls.}
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  items: {<<: *object, properties: {message: {type: string, default: ""}}}
    - name: v1alpha1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: argoproj.io/v1alpha1 ArgoCD is deprecated; use argoproj.io/v1beta1, which takes the same fields
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema:
        openAPIV3Schema:
          type: object
          description: An Argo CD instance. A namespace can hold one.
          properties:
            spec: {type: object, properties: *spec}
            status: *status
