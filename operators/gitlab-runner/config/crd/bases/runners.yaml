apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runners.apps.gitlab.com
spec:
  group: apps.gitlab.com
  names: {kind: Runner, listKind: RunnerList, plural: runners, singular: runner}
  scope: Namespaced
  # Written out, so that applying this removes a predecessor's webhook.
  conversion: {strategy: None, webhook: null}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Registration, type: string, jsonPath: .status.registration}
        - {name: Message, type: string, priority: 1, jsonPath: .status.message}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A GitLab Runner manager, which takes jobs from GitLab and runs each in a pod.
          type: object
          properties:
            spec:
              description: How the manager registers and runs. Secrets and ConfigMaps are named in the Runner's namespace.
              type: object
              required: [gitlabUrl, token]
              properties:
                gitlabUrl:
                  description: GitLab's address, such as https://gitlab.example.com.
                  type: string
                token:
                  description: A Secret with either runner-token (an authentication token) or runner-registration-token.
                  type: string
                ca:
                  description: A Secret whose tls.crt holds the authorities to trust for GitLab's certificate.
                  type: string
                cloneURL:
                  description: Where jobs clone from, if they cannot reach gitlabUrl.
                  type: string
                tags:
                  description: The tags of the jobs to take, joined by commas. Only with a registration token.
                  type: string
                runUntagged:
                  description: Take jobs that have no tag too. A Runner without tags always does. Only with a registration token.
                  type: boolean
                locked:
                  description: Keep other projects from enabling this runner. Only with a registration token.
                  type: boolean
                protected:
                  description: Take only the jobs of protected branches and tags. Only with a registration token.
                  type: boolean
                concurrent:
                  description: How many jobs run at once. The default is 10.
                  type: integer
                  format: int32
                interval:
                  description: Seconds between requests for a job. The default is 30.
                  type: integer
                  format: int32
                namespace:
                  description: Where job pods run, if not beside the Runner. An administrator must grant the manager's account rights there.
                  type: string
                buildImage:
                  description: The image of a job that names none.
                  type: string
                helperImage:
                  description: The image that clones, caches and uploads in a job's pod.
                  type: string
                runnerImage:
                  description: The manager's image.
                  type: string
                imagePullPolicy:
                  description: When the manager's image is pulled. One of Always, IfNotPresent and Never.
                  type: string
                serviceaccount:
                  description: An existing account for the manager, which is given no rights. The default is the namespace's gitlab-runner-app-sa.
                  type: string
                env:
                  description: A ConfigMap whose entries become the manager's variables. They win over those made from this spec.
                  type: string
                config:
                  description: A ConfigMap whose config.toml has one [[runners]] table. It fills what this spec and env leave empty, and wins over their defaults.
                  type: string
                logLevel:
                  description: One of debug, info (the default), warn, error, fatal and panic.
                  type: string
                logFormat:
                  description: One of runner (the default), text and json.
                  type: string
                listenAddr:
                  description: Where the manager serves metrics. The default is [::]:9252.
                  type: string
                sentryDsn:
                  description: The Sentry project that the manager reports its own errors to.
                  type: string
                connectionMaxAge:
                  description: How long a connection to GitLab is reused. The default is 15m, and 0 sets no limit.
                  type: string
                shutdownTimeout:
                  description: Seconds that running jobs get to end when the manager is replaced or deleted. They are then aborted. The default is 3600.
                  type: integer
                  format: int32
                cacheType:
                  description: Where jobs' caches are kept. One of s3, gcs and azure.
                  type: string
                cachePath:
                  description: A prefix for the caches in the bucket or container.
                  type: string
                cacheShared:
                  description: Use the same caches as other runners.
                  type: boolean
                s3:
                  description: The store for the cache type s3.
                  type: object
                  properties:
                    server:
                      description: The host and port.
                      type: string
                    bucket:
                      description: The bucket.
                      type: string
                    location:
                      description: The bucket's region.
                      type: string
                    insecure:
                      description: Use HTTP instead of HTTPS.
                      type: boolean
                    credentials:
                      description: A Secret with accesskey and secretkey.
                      type: string
                gcs:
                  description: The store for the cache type gcs.
                  type: object
                  properties:
                    bucket:
                      description: The bucket.
                      type: string
                    credentials:
                      description: A Secret with access-id and private-key.
                      type: string
                    credentialsFile:
                      description: A Secret whose keys.json is a service account's key. It is not read if credentials is set.
                      type: string
                azure:
                  description: The store for the cache type azure.
                  type: object
                  properties:
                    container:
                      description: The blob container.
                      type: string
                    storageDomain:
                      description: The storage service's domain, if not blob.core.windows.net.
                      type: string
                    credentials:
                      description: A Secret with accountName and privateKey.
                      type: string
                deploymentSpec:
                  description: Patches for the spec of the manager's Deployment, applied in order.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        description: A name for readers.
                        type: string
                      patchType:
                        description: One of strategic (the default), merge (RFC 7386) and json (RFC 6902).
                        type: string
                      patch:
                        description: The patch, as YAML or JSON.
                        type: string
                      patchFile:
                        description: Refused, because a resource may not read the operator's files.
                        type: string
                podSpec:
                  description: Patches for the spec of the manager's pod, applied after deploymentSpec. Its container is named runner.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        description: A name for readers.
                        type: string
                      patchType:
                        description: One of strategic (the default), merge (RFC 7386) and json (RFC 6902).
                        type: string
                      patch:
                        description: The patch, as YAML or JSON.
                        type: string
                      patchFile:
                        description: Refused, because a resource may not read the operator's files.
                        type: string
                podOverrides:
                  description: Tolerations, affinity, resources and the like for the manager's pod, applied after the patches.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              description: What the operator last saw.
              type: object
              properties:
                phase:
                  description: Running once the spec is in force and a pod has registered, and otherwise Pending.
                  type: string
                registration:
                  description: Reads succeeded while a pod is registered with GitLab.
                  type: string
                message:
                  description: Why the phase is Pending.
                  type: string
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
