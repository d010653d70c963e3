//! Chart templates and tasks that several topics use. For a resource named `web`, a template's object is
//! `web-settings` and so on.

pub const SETTINGS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-settings"}
data: {greeting: {{ .Values.greeting | quote }}}
"#;

/// Rendered only while the value `extra` is true.
pub const EXTRA: &str = r#"
{{- if .Values.extra }}
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-extra"}
{{- end }}
"#;

/// Fails to render while the value `broken` is true.
pub const BREAKABLE: &str = r#"{{ if .Values.broken }}{{ fail "the spec asks for a failure" }}{{ end }}"#;

/// The API server refuses it when the value `port` is above 65535.
pub const SERVICE: &str = r#"
apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}-service"}
spec:
  ports: [{port: {{ .Values.port | default 80 }}}]
"#;

/// The values `env` and `nodeSelector` go into its pods.
pub const SERVER: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}-server"}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      nodeSelector: {{ .Values.nodeSelector | default dict | toJson }}
      containers:
        - name: main
          image: {{ .Values.image | default "example.com/server:1" }}
          env: {{ .Values.env | default list | toJson }}
"#;

/// Its image is named after the greeting.
pub const JOB: &str = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .Release.Name }}-job"}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.com/{{ .Values.greeting }}"}]}}
"#;

pub const CLAIM: &str = r#"
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: "{{ .Release.Name }}-data"}
spec:
  accessModes: [{{ .Values.access | default "ReadWriteOnce" }}]
  resources: {requests: {storage: 1Gi}}
"#;

/// Holds the value `password`, or else a new random one at each render.
pub const PASSWORD: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}-password"}
data: {password: {{ .Values.password | default (randAlphaNum 24) | b64enc | quote }}}
"#;

/// Holds a random password that it looks up and keeps, and fails an upgrade that cannot find it.
pub const KEPT_PASSWORD: &str = r#"
{{- $name := printf "%s-password" .Release.Name }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
{{- if and .Release.IsUpgrade (not $old) }}{{ fail "an upgrade needs the old password" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
data:
  password: {{ if $old }}{{ $old.data.password | quote }}{{ else }}{{ randAlphaNum 24 | b64enc | quote }}{{ end }}
"#;

/// A ClusterRole named as the release's namespace.
pub const CLUSTER_ROLE: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
"#;

/// A hook that is done as soon as it exists: a ConfigMap that holds the greeting.
pub fn instant_hook(name: &str, events: &str, annotations: &str) -> String {
    hook("ConfigMap", name, events, annotations) + "data: {greeting: {{ .Values.greeting | quote }}}\n"
}

/// A hook that runs until the test calls `enter_phase` on it: a Pod that no scheduler takes.
pub fn held_hook(name: &str, events: &str, annotations: &str) -> String {
    hook("Pod", name, events, annotations)
        + "spec: {schedulerName: nobody, restartPolicy: Never, containers: [{name: main, image: example.com/hook}]}\n"
}

fn hook(kind: &str, name: &str, events: &str, annotations: &str) -> String {
    format!(
        "apiVersion: v1\nkind: {kind}\nmetadata:\n  name: \"{{{{ .Release.Name }}}}-{name}\"\n  \
         annotations: {{helm.sh/hook: {events:?}, {annotations}}}\n"
    )
}

/// A role's tasks, which make the pod `web`.
pub const POD_TASKS: &str = r#"
- kubernetes.core.k8s:
    namespace: "{{ ansible_operator_meta.namespace }}"
    definition: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: main, image: server}]}}
"#;
