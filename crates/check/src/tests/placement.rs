//! Each pod of a chart can be given tolerations.

use super::*;

const JOB_FILE: &str = "helm-charts/app/templates/job.yaml";
const JOB: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: migrate}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: web}]
";

fn project_with_job(more: &str) -> Folder {
    let folder = Folder::helm_project();
    folder.edit(ROLE_FILE, "rules:\n", "rules:\n- {apiGroups: [batch], resources: [jobs], verbs: ['*']}\n");
    folder.write(JOB_FILE, &format!("{{{{ if .Values.board.enabled }}}}\n{JOB}      {more}\n{{{{ end }}}}"));
    folder
}

#[test]
fn a_hook_that_tolerations_miss_is_found() {
    for more in ["", "tolerations: [{key: fixed, operator: Exists}]"] {
        let finding = project_with_job(more).finds(Rule::NoPlacement, "job.yaml:7", "tolerations of this Job");
        assert_eq!(finding.resource.unwrap()["spec"], serde_json::json!({"board": {"enabled": true}}));
    }
}

#[test]
fn a_pod_that_takes_tolerations_by_any_way_or_needs_none_is_placed() {
    let helper = r#"{{ define "outer" }}{{ include "inner" . }}{{ end }}
{{ define "inner" }}{{ if gt (int .Values.replicas) 9 }}tolerations: {{ toJson .Values.tolerations }}{{ end }}{{ end }}"#;
    for more in [
        "tolerations: {{ toJson .Values.tolerations }}",
        r#"{{ include "outer" . }}"#,
        "tolerations: [{operator: Exists}]",
    ] {
        project_with_job(more).write("helm-charts/app/templates/_pods.tpl", helper).is_silent();
    }
}

#[test]
fn pod_overrides_place_every_pod_on_opwright_if_the_crd_stores_them() {
    let folder = project_with_job("");
    folder.on_opwright().finds(Rule::NoPlacement, "job.yaml:7", "this Job");
    folder
        .edit(CRD_FILE, "image:", "podOverrides: {x-kubernetes-preserve-unknown-fields: true}\n              image:")
        .is_silent();
}
