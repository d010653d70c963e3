# `name` is a pattern for the end of a field's dotted path, in lower case and without `-` and `_`. The first match counts.

# Parts of a pod.
- name: tolerations
  values: [[{key: made-up, operator: Exists, effect: NoSchedule}]]
- {name: 'tolerations\.operator', values: [Equal]}
- {name: 'tolerations\.effect', values: [NoSchedule]}
- name: nodeselector
  values: [{kubernetes.io/os: linux}]
- name: (^|\.)affinity
  values:
    - nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: made-up, operator: Exists}]}}
- name: topologyspreadconstraints
  values: [[{maxSkew: 1, topologyKey: made-up, whenUnsatisfiable: ScheduleAnyway}]]
- name: sidecars|containers
  values: [[{name: made-up, image: "example.com/made-up:1"}]]
- name: volumemounts
  values: [[{name: made-up, mountPath: /made-up}]]
- name: volumes
  values: [[{name: made-up, emptyDir: {}}]]
- name: envfrom
  values: [[{configMapRef: {name: made-up, optional: true}}]]
- name: (^|\.|extra)envs?|envvars
  values: [[{name: made-up, value: made-up}], {made-up: made-up}]
- name: hostaliases
  values: [[{ip: 192.0.2.1, hostnames: [made-up.example.com]}]]
- name: dnsconfig
  values: [{searches: [made-up.example.com]}]
- name: securitycontext
  values: [{runAsUser: 1234}]
- name: probe
  values: [{exec: {command: [made-up]}}]
- name: lifecycle(hooks)?
  values: [{preStop: {exec: {command: [made-up]}}}]
- name: command|args
  values: [[made-up]]
- name: containerports
  values: [[{name: made-up, containerPort: 8765}]]
- name: (rbac|role).*rules
  values: [[{apiGroups: [made-up.example.com], resources: [made-up], verbs: [get]}]]
- name: resources
  values: [{limits: {memory: 1234Mi}}]
- name: limits
  values: [{memory: 1234Mi}]
- name: requests
  values: [{memory: 12Mi}]
- name: labels|annotations
  values: [{made-up: made-up}]
- name: strategy
  values: [{type: RollingUpdate}]

# Words that Kubernetes knows.
- {name: pullpolicy, values: [Always, IfNotPresent]}
- {name: dnspolicy, values: [ClusterFirstWithHostNet]}
- {name: 'priorityclass(name)?', values: [system-cluster-critical]}
- {name: schedulername, values: [default-scheduler]}
- {name: podmanagementpolicy, values: [Parallel]}
- {name: trafficpolicy, values: [Local, Cluster]}
- {name: sessionaffinity, values: [ClientIP, None]}
- {name: ipfamilypolicy, values: [PreferDualStack]}
- {name: ipfamilies, values: [[IPv4]]}
- {name: accessmodes, values: [[ReadWriteOnce]]}
- {name: accessmode, values: [ReadWriteOnce]}
- {name: fsgroupchangepolicy, values: [OnRootMismatch, Always]}
- {name: medium, values: [Memory]}
- {name: 'storageclass(name)?', values: [made-up]}

# Amounts and times.
- {name: 'requests\.cpu', values: [12m]}
- {name: cpu, values: [1234m]}
- {name: 'requests\.memory', values: [12Mi]}
- {name: memory, values: [1234Mi]}
- {name: '(persist|storage|volume|disk|pvc).*size|sizelimit|requests\.storage', values: [12Gi]}
- {name: schedule|cron, values: ["17 3 * * *"]}
- {name: timezone, values: [Etc/UTC]}
- {name: seconds, values: [123]}
- {name: interval|timeout|duration, values: [123s]}
- {name: maxreplicas, values: [12]}
- {name: replicas|replicacount|minavailable|maxunavailable|maxsurge|historylimit, values: [1]}
- {name: percentage|target(cpu|memory), values: [67]}
- {name: runasuser|runasgroup|fsgroup, values: [1234]}

# Addresses.
- {name: 'nodeports?(\.[a-z]+)?', values: [30765]}
- {name: '(^|\.|container|host|target|service|https?|metrics)port', values: [8765]}
- {name: sourceranges|cidrs, values: [[192.0.2.0/24]]}
- {name: externalips, values: [[192.0.2.1]]}
- {name: clusterip, values: [None]}
- {name: loadbalancerip, values: [192.0.2.1]}
- {name: url|uri|endpoint, values: ["https://made-up.example.com"]}
- {name: host|hostname|domain|registry, values: [made-up.example.com]}
- {name: email, values: [made-up@example.com]}
- {name: '(mount|host|\.)path', values: [/made-up]}
- {name: '(^|\.)image', values: [example.com/made-up]}
- {name: digest, values: ["sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"]}
