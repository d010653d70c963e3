//! The chart of a history. The label `role` says what the invariants expect of an object: `data` must last, and `child`
//! must be as in a fresh install.

use super::history::{Event, Part, Policy};
use crate::site::when;
use crate::steps::{deployment, expiring, job};
use crate::templates::held_hook;

/// What every chart has. The value `mistake` names the mistake in force, and `other` is another namespace.
const COMMON: &str = r#"
{{- $mistake := .Values.mistake | default "" }}
{{- if eq $mistake "Render" }}{{ fail "the spec asks for a failure" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: web-settings, labels: {role: child}}
data: {greeting: {{ .Values.greeting | quote }}}
---
apiVersion: v1
kind: Service
metadata: {name: web-service, labels: {role: child}}
spec:
  ports: [{port: {{ eq $mistake "Invalid" | ternary 70000 80 }}}]
{{- if has $mistake (list "OtherNamespace" "SomebodyElsesObject") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: bystander, namespace: {{ .Values.other | default .Release.Namespace }}}
data: {greeting: overwritten}
{{- end }}
{{- if eq $mistake "Quoted" }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace "outside" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web-quoted, labels: {password: "{{ $secret.data.password | b64dec }}!"}}
{{- end }}
"#;

const CLAIM: &str = r#"
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: NAME, labels: {role: data}, annotations: {ANNOTATIONS}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"#;

const DATABASE: &str = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: NAME, labels: {role: child}}
spec:
  serviceName: web-service
  selector: {matchLabels: {app: NAME}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain}
  template:
    metadata: {labels: {app: NAME}}
    spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: example.com/database}]}
  volumeClaimTemplates:
    - metadata: {name: volume, labels: {role: data}}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"#;

const PASSWORD: &str = r#"
{{- $password := randAlphaNum 24 }}
apiVersion: v1
kind: Secret
metadata: {name: NAME, labels: {role: data}, annotations: {ANNOTATIONS}}
data: {password: {{ $password | b64enc }}, url: {{ printf "db://%s@host" $password | b64enc }}}
"#;

const LOOKED_UP_PASSWORD: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "NAME" }}
apiVersion: v1
kind: Secret
metadata: {name: NAME, labels: {role: data}}
data: {password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $old }}}
"#;

/// Its password changes with each edit, and the first must stay.
const WRITTEN_ONCE: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: NAME, labels: {role: data}, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}
stringData: {password: "drawn-at-{{ .Values.greeting }}"}
"#;

const COPY: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME, labels: {role: child}}
data: {{ (lookup "v1" "ConfigMap" .Release.Namespace "outside").data | toJson }}
"#;

const SERVER: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME, labels: {role: child}}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: "example.com/{{ .Values.greeting }}"}]}
"#;

const CLUSTER_ROLE: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}, labels: {role: child, home: {{ .Release.Namespace }}}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [{{ .Values.greeting }}]}]
"#;

const DEFINITION: &str = r#"
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tables.{{ .Release.Namespace }}.example.org, labels: {role: child, home: {{ .Release.Namespace }}}}
spec:
  group: {{ .Release.Namespace }}.example.org
  names: {kind: Table, plural: tables}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"#;

const HOOK: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME, annotations: {ANNOTATIONS}}
data: {greeting: {{ .Values.greeting | quote }}}
"#;

/// A hook that waits until the test fails it.
pub const FAILING_HOOK: &str = "web-check";

pub fn templates(parts: &[Part]) -> Vec<String> {
    let check = held_hook("check", "post-install,post-upgrade", "");
    let failing = when(r#"eq (.Values.mistake | default "") "FailingHook""#, &check);
    let switched =
        parts.iter().map(|part| when(&format!("not (has {:?} .Values.unused)", part.name()), &part.template()));
    [COMMON.to_owned(), failing].into_iter().chain(switched).collect()
}

impl Part {
    /// Of its switch, and of its object if that has a namespace.
    pub fn name(self) -> String {
        format!("web-{self:?}").to_lowercase().replace(|letter: char| !letter.is_alphabetic() && letter != '-', "")
    }

    /// The part as a Kustomization has it. None for hooks and for what only a lookup can do.
    pub fn manifest(self) -> Option<String> {
        let manifest = match self {
            Self::Claim => CLAIM.replace("ReadWriteOnce", "'${ACCESS}'").replace("NAME", &self.name()),
            Self::DrawnPassword => WRITTEN_ONCE.replace("NAME", &self.name()),
            Self::Copy => {
                COPY.replace("NAME", &self.name()).split("data: {{").next()?.to_owned() + "data: {text: '${text}'}"
            }
            Self::Database | Self::FragileDatabase | Self::Server | Self::ClusterRole | Self::Definition => {
                self.template()
            }
            _ => return None,
        };
        // Kustomize reads the file first, so variables within braces cannot stay as they are.
        let manifest =
            manifest.replace("{{ .Release.Namespace }}", "HOME").replace("{{ .Values.greeting }}", "GREETING");
        let object = opwright_yaml::to_json(&manifest.replace("ANNOTATIONS", "")).unwrap().to_string();
        Some(object.replace("HOME", "${HOME}").replace("GREETING", "${GREETING}"))
    }

    fn template(self) -> String {
        let template = match self {
            Self::Claim => {
                let access =
                    r#"{{ eq (.Values.mistake | default "") "Immutable" | ternary "ReadWriteMany" "ReadWriteOnce" }}"#;
                CLAIM.replace("ReadWriteOnce", access)
            }
            Self::ClaimIfAbsent => {
                when(r#"not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "NAME")"#, CLAIM)
            }
            Self::ClaimHook => CLAIM.into(),
            Self::Database => DATABASE.into(),
            Self::FragileDatabase => DATABASE.replace("Retain", "Delete").replace("role: child", "role: data"),
            Self::DrawnPassword | Self::PasswordHook => PASSWORD.into(),
            Self::LookedUpPassword => LOOKED_UP_PASSWORD.into(),
            Self::Copy => COPY.into(),
            Self::Server => SERVER.into(),
            Self::ClusterRole => CLUSTER_ROLE.into(),
            Self::Definition => DEFINITION.into(),
            Self::Hook(..) => HOOK.into(),
            Self::Steps => {
                [deployment("store"), expiring(&job("restore")), job("migrate"), deployment("app")].join("---\n")
            }
        };
        template.replace("NAME", &self.name()).replace("ANNOTATIONS", &self.annotations())
    }

    fn annotations(self) -> String {
        let (event, policy) = match self {
            Self::ClaimHook | Self::PasswordHook => (Event::Before, Policy::Unset),
            Self::Hook(event, policy) => (event, policy),
            _ => return String::new(),
        };
        let events = match event {
            Event::Before => "pre-install,pre-upgrade,pre-rollback",
            Event::After => "post-install,post-upgrade,post-rollback",
            Event::Deletion => "pre-delete,post-delete",
        };
        // A hook that may still be there at its next event needs `before-hook-creation` too, as with Helm.
        let policy = match policy {
            Policy::Unset => "",
            Policy::BeforeCreation => ", helm.sh/hook-delete-policy: before-hook-creation",
            Policy::Succeeded => ", helm.sh/hook-delete-policy: hook-succeeded",
            Policy::Failed => ", helm.sh/hook-delete-policy: 'hook-failed,before-hook-creation'",
        };
        format!("helm.sh/hook: {events:?}{policy}")
    }
}
