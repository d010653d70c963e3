//! Each test starts from a sound operator, shows that it has no findings, and then breaks one thing.

mod ansible;
mod charts;
mod go;
mod kustomize;
mod layouts;
mod made_up;
mod manifests;
mod placement;
mod previous;
mod projects;
mod purposes;
mod repeats;
mod reports;
mod templates;
mod unknown_fields;
mod watch_fields;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Finding, Input, Report, Rule, Settings, check};

const CRD_FILE: &str = "config/crd/bases/apps.yaml";
const KUSTOMIZATION: &str = "config/default/kustomization.yaml";
const MANAGER_FILE: &str = "config/manager/manager.yaml";
const ROLE_FILE: &str = "config/rbac/role.yaml";
const SAMPLE_FILE: &str = "config/samples/app.yaml";
const SERVER_FILE: &str = "helm-charts/app/templates/server.yaml";
const BOARD_FILE: &str = "helm-charts/app/templates/board.yaml";

const CRD: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: apps.example.com}
spec:
  group: example.com
  names: {kind: App, plural: apps}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              image: {type: string}
              replicas: {type: integer}
              tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
              board:
                type: object
                properties:
                  enabled: {type: boolean}
                  theme: {type: string, enum: [light, dark]}
";

const MANAGER: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager, namespace: system}
spec:
  template:
    spec:
      containers:
      - name: manager
        image: controller:latest
        args: [--leader-elect]
        resources: {requests: {cpu: 0}, limits: {cpu: 500m, memory: 64Mi}}
        readinessProbe:
          httpGet: {path: /readyz, port: 8081}
";

const ROLE: &str = "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: manager}
rules:
- {apiGroups: [example.com], resources: [apps, apps/status], verbs: ['*']}
- {apiGroups: [''], resources: [secrets, configmaps], verbs: ['*']}
- {apiGroups: [apps], resources: [deployments], verbs: [create, delete, get, list, patch, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: manager}
roleRef: {kind: ClusterRole, name: manager}
subjects: [{kind: ServiceAccount, name: manager, namespace: system}]
";

const SERVER: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
      - name: web
        image: {{ .Values.image | quote }}
";

const BOARD: &str = r#"{{- if .Values.board.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ include "board.name" . }}}
data:
  theme: {{ .Values.board.theme }}
  layout: {{ .Files.Get (printf "boards/%s.json" .Values.board.theme) | quote }}
{{- end }}
"#;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::Builder::new().prefix("operator").tempdir().unwrap());
        for (path, content) in files {
            folder.write(path, content);
        }
        folder
    }

    fn sound(files: &[(&str, &str)]) -> Self {
        let folder = Self::with(files);
        folder.is_silent();
        folder
    }

    fn helm_project() -> Self {
        Self::sound(&[
            ("watches.yaml", "- {group: example.com, version: v1, kind: App, chart: helm-charts/app}\n"),
            (
                "Dockerfile",
                "FROM quay.io/operator-framework/helm-operator:v1.38.0\nCOPY watches.yaml .\nCOPY helm-charts helm-charts\n",
            ),
            (CRD_FILE, CRD),
            (MANAGER_FILE, MANAGER),
            (ROLE_FILE, ROLE),
            (SAMPLE_FILE, "apiVersion: example.com/v1\nkind: App\nmetadata: {name: web}\nspec:\n  replicas: 2\n"),
            ("helm-charts/app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            (
                "helm-charts/app/values.yaml",
                "image: web\nreplicas: 1\ntolerations: []\nboard: {enabled: false, theme: light}\n",
            ),
            ("helm-charts/app/boards/light.json", "{}"),
            ("helm-charts/app/boards/dark.json", "{}"),
            ("helm-charts/app/templates/_names.tpl", r#"{{ define "board.name" }}board{{ end }}"#),
            (SERVER_FILE, SERVER),
            (BOARD_FILE, BOARD),
        ])
    }

    /// A chart on its own, with one template.
    fn chart(values: &str, template: &str) -> Self {
        let metadata = "{apiVersion: v2, name: app, version: 1.0.0}";
        Self::with(&[("Chart.yaml", metadata), ("values.yaml", values), ("templates/a.yaml", template)])
    }

    /// Leaves the Helm project as `opwright init` would, with no image or role of its own.
    fn on_opwright(&self) -> &Self {
        self.remove("Dockerfile").remove(MANAGER_FILE).remove(ROLE_FILE);
        fs::remove_dir(self.path("config/manager")).unwrap();
        self
    }

    /// Makes `config/default` build the Helm project's files, with these further settings.
    fn kustomize(&self, settings: &str) -> &Self {
        self.write("config/crd/kustomization.yaml", "resources: [bases/apps.yaml]")
            .write("config/rbac/kustomization.yaml", "resources: [role.yaml]")
            .write("config/manager/kustomization.yaml", "resources: [manager.yaml]")
            .write(KUSTOMIZATION, &format!("resources: [../crd, ../rbac, ../manager]\nnamePrefix: app-\n{settings}"))
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, content: &str) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    #[track_caller]
    fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let content = fs::read_to_string(self.path(path)).unwrap();
        assert!(content.contains(from), "{path} lacks {from}");
        self.write(path, &content.replace(from, to))
    }

    fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.path(path)).unwrap();
        self
    }

    fn rename(&self, from: &str, to: &str) -> &Self {
        self.write(to, &fs::read_to_string(self.path(from)).unwrap()).remove(from)
    }

    fn report_with(&self, settings: &Settings) -> Report {
        check(&[Input::Path(self.0.path().to_owned())], settings)
    }

    fn report(&self) -> Report {
        self.report_with(&Settings::default())
    }

    #[track_caller]
    fn is_silent(&self) {
        assert_eq!(crate::output::text(&self.report()), "");
    }

    #[track_caller]
    fn finds(&self, rule: Rule, place: &str, words: &str) -> Finding {
        only(self.report(), rule, place, words)
    }
}

/// The report's one finding, which must be of this rule, at a place that ends so, and have these words.
#[track_caller]
fn only(mut report: Report, rule: Rule, place: &str, words: &str) -> Finding {
    let shown = crate::output::text(&report);
    assert_eq!(report.findings.len(), 1, "{shown}");
    let finding = report.findings.remove(0);
    let is_there = format!("{}:{}", finding.place.file, finding.place.line).ends_with(place);
    assert!(finding.rule == rule && is_there && finding.message.contains(words), "{shown}");
    finding
}
