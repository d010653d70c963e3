//! Defects that only a cluster shows, planted among sound settings. `OPWRIGHT_SEEDS` tries other names and company.

use opwright_manifest::items;
use serde_json::json;

use super::{Project, assert_findings, deployment, report};
use crate::harness::text;
use crate::search::for_each_seed;

/// `VALUE` stands for the setting, and `NAME` for the name of the object.
struct Plant {
    rule: &'static str,
    /// A part of the message, where that is not the setting's path.
    sign: Option<&'static str>,
    default: &'static str,
    template: String,
}

const STATEFUL_SET: &str = "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: NAME}\nspec:\n  \
    selector: {matchLabels: {app: NAME}}\n  \
    template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: main, image: shop}]}}\n  \
    volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]\n";
const CLAIM: &str = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: NAME}\n\
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n";
const LOOKUP: &str = r#"(lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-LABEL" .Release.Name))"#;

fn config_map(metadata: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: NAME, {metadata}}}\ndata:\n  word: {value}\n")
}

fn pod(hook: &str, rest: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: NAME, annotations: {{helm.sh/hook: {hook}}}}}\nspec: {{containers: [{{name: main, image: shop}}], {rest}}}\n"
    )
}

fn plants() -> Vec<Plant> {
    let plant = |rule, default, template: String| Plant { rule, sign: None, default, template };
    let word = "{{ quote VALUE }}";
    let mounting = |claim: &str| {
        deployment("LABEL", "", "").replace(
            "spec: {containers",
            &format!("spec: {{volumes: [{{name: v, persistentVolumeClaim: {{claimName: {claim}}}}}], containers"),
        )
    };
    let by_value = "'{{ .Release.Name }}-LABEL-{{ VALUE }}'";
    vec![
        plant("immutable-field", "red", deployment("LABEL", "", "").replace("app: LABEL", &format!("app: {word}"))),
        plant("immutable-field", "1", STATEFUL_SET.replace("1Gi", "'{{ VALUE }}Gi'")),
        plant("immutable-field", "red", STATEFUL_SET.replace("spec:\n", &format!("spec:\n  serviceName: {word}\n"))),
        plant("immutable-field", "red", config_map("", word) + "immutable: true\n"),
        plant("immutable-field", "red", "apiVersion: v1\nkind: Secret\nmetadata: {name: NAME}\ntype: example.com/{{ VALUE }}\n".into()),
        plant("immutable-field", "false", "apiVersion: v1\nkind: Service\nmetadata: {name: NAME}\nspec:\n  ports: [{port: 80}]\n  {{- if VALUE }}\n  clusterIP: None\n  {{- end }}\n".into()),
        plant("lost-change", "red", config_map("", &format!(r#"{{{{ dig "data" "word" VALUE {LOOKUP} | quote }}}}"#))),
        plant("lost-change", "red", config_map("", "a") + &format!("  {{{{- if .Release.IsInstall }}}}\n  first: {word}\n  {{{{- end }}}}\n")),
        plant("lost-change", "red", config_map("annotations: {helm.sh/hook: pre-install, helm.sh/resource-policy: keep}", word)),
        plant("lost-change", "red", config_map("", word) + "---\n" + &deployment("LABEL", "", "envFrom: [{configMapRef: {name: NAME}}]")),
        plant("immutable-field", "red", format!("apiVersion: batch/v1\nkind: Job\nmetadata: {{name: NAME}}\nspec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: shop, args: [{word}]}}]}}}}}}\n")),
        plant("data-loss", "red", STATEFUL_SET.replace("{name: NAME}", &format!("{{name: {by_value}}}"))),
        plant("data-loss", "red", CLAIM.replace("NAME", by_value) + "---\n" + &mounting(by_value)),
        plant("data-loss", "true", format!("{{{{- if VALUE }}}}\n{CLAIM}---\n{}{{{{- end }}}}\n", mounting("NAME"))),
        plant("irreversible", "false", format!("{{{{- if or VALUE {LOOKUP} }}}}\n{}{{{{- end }}}}\n", config_map("", "a"))),
        plant("irreversible", "1", CLAIM.replace("1Gi", "'{{ VALUE }}Gi'")),
        plant("invalid-object", "false", "{{- if VALUE }}\napiVersion: v1\nkind: LimitRange\nmetadata: {name: NAME}\nspec: {limits: [{type: Container, min: {cpu: 2}, max: {cpu: 1}}]}\n{{- end }}\n".into()),
        plant("missing-rbac", "false", "{{- if and VALUE (lookup \"v1\" \"ServiceAccount\" .Release.Namespace \"\") }}\napiVersion: v1\nkind: {{ print \"Resource\" \"Quota\" }}\nmetadata: {name: NAME}\n{{- end }}\n---\n".to_owned() + &config_map("", word)),
        Plant { sign: Some("never ends"), ..plant("chart-test", "red", pod("test", &format!("hostname: {word}"))) },
        Plant { sign: Some("stays after"), ..plant("left-behind", "red", config_map("annotations: {helm.sh/hook: post-install}", "a") + "---\n" + &config_map("", word).replace("NAME", "'{{ .Release.Name }}-LABEL-2'")) },
    ]
}

#[test]
fn defects_that_check_cannot_see_are_found_and_sound_settings_are_not_blamed() {
    for_each_seed(&[1], |seed| {
        let (mut dice, mut plants) = (fastrand::Rng::with_seed(seed), plants());
        let sound = |template: String| Plant { rule: "", sign: None, default: "red", template };
        let checksum = "annotations: {checksum: {{ sha256sum VALUE | quote }}}";
        plants.extend([
            sound(config_map("", "{{ quote VALUE }}") + "  revision: {{ quote .Release.Revision }}\n"),
            sound(config_map("", "{{ quote VALUE }}") + "---\n" + &deployment("LABEL", checksum, "envFrom: [{configMapRef: {name: NAME}}]")),
            sound("apiVersion: v1\nkind: Secret\nmetadata: {name: NAME}\nstringData: {user: {{ quote VALUE }}, password: {{ randAlphaNum 9 | quote }}}\n".into()),
            sound("apiVersion: other.example.com/v1\nkind: Widget\nmetadata: {name: NAME}\nspec: {color: {{ quote VALUE }}}\n".into()),
        ]);
        dice.shuffle(&mut plants);
        let (project, mut values, mut expected) = (Project::new("", "{}"), json!({}), Vec::new());
        for (index, Plant { rule, sign, default, template }) in plants.iter().enumerate() {
            let mut word = || std::iter::repeat_with(|| dice.lowercase()).take(4).collect::<String>();
            let (label, key) = (format!("{}{index}", word()), format!("{}{index}", word()));
            values[&label][&key] = opwright_yaml::to_json(default).unwrap();
            let template = template.replace("VALUE", &format!(".Values.{label}.{key}"));
            project.template(&label, &template.replace("NAME", "'{{ .Release.Name }}-LABEL'").replace("LABEL", &label));
            expected.extend(
                (!rule.is_empty()).then(|| (*rule, sign.map_or(format!("spec.{label}.{key} "), str::to_owned))),
            );
        }
        project.write("helm-charts/shop/values.yaml", &values.to_string());

        let checked = report(&project.run(&["check", "--format=json"]));
        let is_about_placement = |finding: &&serde_json::Value| finding["rule"] == "no-placement";
        assert_eq!(items(&checked["findings"]).iter().find(|it| !is_about_placement(it)), None);

        let outcome = project.run(&["test", "--format=json", &format!("--seed={seed}")]);
        let tested = report(&outcome);
        assert_findings(&tested, &Vec::from_iter(expected.iter().map(|(rule, sign)| (*rule, sign.as_str()))));
        assert_eq!(outcome.code, Some(1));
        for finding in items(&tested["findings"]).iter().filter(|it| it["rule"] == "immutable-field") {
            let (label, _) = finding["edit"]["spec"].as_object().unwrap().iter().next().unwrap();
            assert_eq!(finding["file"], format!("helm-charts/shop/templates/{label}.yaml"));
            assert_eq!(finding["resource"]["spec"], json!({}));
        }
    });
}

#[test]
fn the_suggested_rule_mends_the_finding_and_a_warning_fails_only_when_strict() {
    let project = Project::new("look: {main-color: red}\nword: a\n", "{word: b}");
    let color = r#"{{ index .Values.look "main-color" | quote }}"#;
    project.template("web", &deployment("web", "", "").replace("app: web", &format!("app: {color}")));
    let hook = config_map("annotations: {helm.sh/hook: 'post-install,post-upgrade'}", "{{ quote .Values.word }}");
    project.template("hook", &hook.replace("NAME", "hook"));
    let found = report(&project.run(&["test", "--format=json", "--setting=look"]));
    assert_findings(&found, &[("immutable-field", "spec.look.main-color"), ("left-behind", "ConfigMap default/hook")]);
    let finding = items(&found["findings"]).iter().find(|it| it["rule"] == "immutable-field").unwrap();
    assert_eq!((&finding["resource"]["spec"], &finding["line"]), (&json!({}), &json!(5)));

    let (rule, string) = (text(&finding["help"]).split('`').nth(1).unwrap(), json!({"type": "string"}));
    let look = json!({"type": "object", "properties": {"main-color": string}});
    let schema = json!({"type": "object", "properties": {"look": look, "word": string}, "x-kubernetes-validations": [{"rule": rule}]});
    project.describe_spec(&schema.to_string());
    let mended = project.run(&["test", "--format=json", "--strict"]);
    assert_findings(&report(&mended), &[("left-behind", "hook")]);
    assert_eq!(mended.code, Some(1));
    assert!(
        items(&report(&mended)["tests"])
            .iter()
            .any(|it| text(&it["name"]).contains("main-color") && it["skipped"].is_null())
    );
}

#[test]
fn a_right_that_the_shipped_role_lacks_is_put_down_to_its_setting() {
    let project = Project::new("budget: false\nprivileged: false\nstrategy: RollingUpdate\n", "{}");
    project.template("web", &(deployment("web", "", "") + "  strategy: {type: {{ .Values.strategy }}}\n"));
    let budget = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec: {maxUnavailable: 1}";
    project.template("budget", &format!("{{{{- if .Values.budget }}}}\n{budget}\n{{{{- end }}}}\n"));
    // An upgrade's hook that the API server refuses makes no field immutable.
    let context = "securityContext: {privileged: {{ .Values.privileged }}, allowPrivilegeEscalation: false}";
    let hook = pod("pre-upgrade", "restartPolicy: Never").replace("image: shop", &format!("image: shop, {context}"));
    project.template("hook", &hook.replace("NAME", "hook"));
    let installation = project.run(&["manifests"]).success().replace("poddisruptionbudgets", "others");
    project.write("config/default/all.yaml", &installation);
    project.write("config/default/kustomization.yaml", "resources: [all.yaml]\n");
    let found = report(&project.run(&["test", "--format=json"]));
    assert_findings(&found, &[("missing-rbac", "poddisruptionbudgets.policy, which spec.budget of Shop needs")]);
    assert_eq!(found["findings"][0]["edit"], json!({"spec": {"budget": true}}));
    let passed = |name: &str| items(&found["tests"]).iter().any(|it| it["name"] == name && it["skipped"].is_null());
    assert!(passed(r#"spec.strategy = "Recreate""#), "{}", found["tests"]);
}

#[test]
fn a_chart_that_refuses_every_upgrade_is_one_finding() {
    let project = Project::new("first: a\nsecond: b\n", "{}");
    let refusal = "{{ if .Release.IsUpgrade }}{{ fail \"reinstall it\" }}{{ end }}\n";
    let words = config_map("", "{{ quote .Values.first }}") + "  more: {{ quote .Values.second }}\n";
    project.template("words", &(words.replace("NAME", "words") + refusal));
    let found = report(&project.run(&["test", "--format=json"]));
    assert_findings(&found, &[("render-error", "refuses every edit")]);
    assert_eq!((items(&found["findings"]).len(), &found["findings"][0]["line"]), (1, &json!(7)));
}
