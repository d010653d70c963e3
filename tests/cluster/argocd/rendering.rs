//! What the chart makes of a spec, with no cluster.

use std::io::Write;
use std::process::Command;

use serde_json::{Value as Json, json};
use tempfile::NamedTempFile;

use super::{ARGOCD_CRD, PROJECT};
use crate::harness::text;

pub struct Rendered(Vec<Json>);

impl Rendered {
    #[track_caller]
    pub fn of(name: &str, spec: &Json, settings: &[(&str, &str)]) -> Self {
        Self::beside("", name, spec, settings)
    }

    /// `documents` go before the resource.
    #[track_caller]
    fn beside(documents: &str, name: &str, spec: &Json, settings: &[(&str, &str)]) -> Self {
        let mut file = NamedTempFile::new().unwrap();
        let metadata = json!({"name": name, "namespace": "home"});
        write!(
            file,
            "{documents}{}",
            json!({"apiVersion": "argoproj.io/v1beta1", "kind": "ArgoCD", "metadata": metadata, "spec": spec})
        )
        .unwrap();
        let output = Command::new(env!("CARGO_BIN_EXE_opwright"))
            .args(["render", "--project", PROJECT, "-a", "route.openshift.io/v1", "-a", "monitoring.coreos.com/v1"])
            .arg(file.path())
            .env_clear()
            .envs(settings.iter().copied())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let documents = String::from_utf8(output.stdout).unwrap();
        Self(documents.split("\n---\n").map(|document| opwright_yaml::to_json(document).unwrap()).collect())
    }

    #[track_caller]
    pub fn object(&self, kind: &str, name: &str) -> &Json {
        self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).expect(name)
    }

    #[track_caller]
    pub fn container(&self, kind: &str, name: &str) -> &Json {
        &self.object(kind, name)["spec"]["template"]["spec"]["containers"][0]
    }
}

/// A CRD that allows every field at once, with any text.
fn without_limits(mut schema: Json) -> Json {
    match &mut schema {
        Json::Object(fields) => {
            fields.retain(|key, value| key != "x-kubernetes-validations" && !(key == "pattern" && value.is_string()));
            fields.values_mut().for_each(|inner| *inner = without_limits(inner.take()));
        }
        Json::Array(items) => items.iter_mut().for_each(|inner| *inner = without_limits(inner.take())),
        _ => {}
    }
    schema
}

/// A value with every field of the schema set, and `words` wherever any text is allowed.
fn filled(schema: &Json, words: &str) -> Json {
    match (text(&schema["type"]), schema["properties"].as_object()) {
        ("string", _) => schema["enum"].get(0).cloned().unwrap_or(words.into()),
        ("integer", _) => 2.into(),
        ("boolean", _) => true.into(),
        ("array", _) => json!([filled(&schema["items"], words)]),
        (_, Some(fields)) => fields.iter().map(|(name, field)| (name.clone(), filled(field, words))).collect(),
        _ => json!({"name": words}),
    }
}

#[test]
fn text_in_any_field_stays_text() {
    const PLAIN: &str = "harmlesswords";
    const HOSTILE: &str = "x\"' #, [{{ fail 1 }}]\n---\nkind: Pod\n\t- &a *b \\ <no value> %s\n";
    let crd = opwright_yaml::to_json(ARGOCD_CRD).unwrap();
    let lenient = format!("{}\n---\n", without_limits(crd.clone()));
    let render = |words, ha: bool| {
        let mut spec = filled(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"], words);
        // These are refused with any text, or would switch a component off.
        for pointer in
            ["/podOverrides", "/controller/appSync", "/localUsers/0/tokenLifetime", "/repo/remote", "/redis/remote"]
        {
            *spec.pointer_mut(pointer).unwrap() = Json::Null;
        }
        spec["sso"] = json!({"provider": "dex", "dex": spec["sso"]["dex"]});
        spec["sso"]["dex"]["openShiftOAuth"] = false.into();
        spec["dex"] = Json::Null;
        // Only a plain name can be that of a token's Secret, or a key of a ConfigMap.
        spec["localUsers"][0]["apiKey"] = false.into();
        for list in ["/resourceHealthChecks", "/resourceActions", "/resourceIgnoreDifferences/resourceIdentifiers"] {
            spec.pointer_mut(list).unwrap()[0]["group"] = "*".into();
        }
        spec["defaultClusterScopedRoleDisabled"] = false.into();
        spec["ha"]["enabled"] = ha.into();
        Rendered::beside(&lenient, "cd", &spec, &[("ARGOCD_CLUSTER_CONFIG_NAMESPACES", "*")]).0
    };
    for ha in [false, true] {
        assert_same_but_for(&render(PLAIN, ha).into(), &render(HOSTILE, ha).into(), PLAIN, HOSTILE);
    }
}

/// Texts that hold a YAML document are compared as documents.
fn assert_same_but_for(expected: &Json, found: &Json, plain: &str, hostile: &str) {
    match (expected, found) {
        (Json::Array(expected), Json::Array(found)) if expected.len() == found.len() => {
            expected.iter().zip(found).for_each(|(a, b)| assert_same_but_for(a, b, plain, hostile));
        }
        (Json::Object(expected), Json::Object(found)) if expected.len() == found.len() => {
            // A digest changes with the text, and in an image's name a colon starts the tag.
            for (key, value) in expected.iter().filter(|(key, _)| !["checksum/config", "image"].contains(&key.as_str()))
            {
                assert_same_but_for(value, &found[&key.replace(plain, hostile)], plain, hostile);
            }
        }
        (Json::String(expected), Json::String(found)) if expected.contains(plain) && expected.contains('\n') => {
            if expected.replace(plain, hostile) != *found {
                let [expected, found] = [expected, found].map(|document| opwright_yaml::to_json(document).unwrap());
                assert_same_but_for(&expected, &found, plain, hostile);
            }
        }
        (Json::String(expected), Json::String(found)) => {
            // Texts without the words may be drawn at random.
            assert!(!expected.contains(plain) || expected.replace(plain, hostile) == *found, "{expected}: {found}");
        }
        _ => assert_eq!(expected, found),
    }
}

#[test]
fn extra_arguments_replace_our_flag_and_are_not_repeated() {
    let extra =
        ["--loglevel", "info", "--logformat", "json", "--header", "a", "--header", "a", "--header", "b", "--x=1"];
    let rendered = Rendered::of("cd", &json!({"repo": {"extraRepoCommandArgs": extra}}), &[]);
    let words: Vec<_> =
        rendered.container("Deployment", "cd-repo-server")["command"].as_array().unwrap().iter().map(text).collect();
    assert_eq!(
        words.join(" "),
        "uid_entrypoint.sh argocd-repo-server --redis cd-redis.home.svc.cluster.local.:6379 \
         --loglevel info --logformat json --header a --header b --x=1"
    );
}

#[test]
fn the_spec_wins_over_the_administrators_images() {
    let spec = json!({"version": "v9", "repo": {"image": "mirror:5000/repo", "version": "sha256:abc"}, "grafana": {"enabled": true, "image": "g:1"}});
    let settings = [("ARGOCD_IMAGE", "mirror:5000/argocd:v1"), ("ARGOCD_REDIS_IMAGE", "mirror/redis:7")];
    let rendered = Rendered::of("cd", &spec, &settings);
    let images = ["cd-server", "cd-repo-server", "cd-redis", "cd-grafana"]
        .map(|name| text(&rendered.container("Deployment", name)["image"]));
    assert_eq!(images, ["mirror:5000/argocd:v9", "mirror:5000/repo@sha256:abc", "mirror/redis:7", "g:1"]);
}

#[test]
fn a_long_name_is_cut_to_fit_every_object() {
    let spec = json!({"ha": {"enabled": true}, "applicationSet": {}, "notifications": {"enabled": true}});
    let rendered = Rendered::of(&"n".repeat(53), &spec, &[]);
    for object in &rendered.0 {
        let longest = if object["kind"] == "StatefulSet" { 52 } else { 63 };
        assert!(text(&object["metadata"]["name"]).len() <= longest, "{}", object["metadata"]["name"]);
    }
}

#[test]
fn every_panel_has_a_query_on_the_provisioned_data_source() {
    let rendered = Rendered::of("cd", &json!({"grafana": {"enabled": true, "prometheusURL": "http://p/$a"}}), &[]);
    let sources = text(&rendered.object("ConfigMap", "cd-grafana-config")["data"]["datasource.yaml"]);
    let source = &opwright_yaml::to_json(sources).unwrap()["datasources"][0];
    assert_eq!(source["url"], "http://p/$$a");
    for file in ["argocd.json", "go.json", "operator.json"] {
        let dashboard = text(&rendered.object("ConfigMap", "cd-grafana-dashboards")["data"][file]);
        let dashboard: Json = serde_json::from_str(dashboard).unwrap();
        let panels = dashboard["panels"].as_array().unwrap();
        assert!(!panels.is_empty());
        for panel in panels {
            assert!(panel["targets"][0]["expr"].is_string() && panel["datasource"]["uid"] == source["uid"], "{panel}");
        }
    }
}

#[test]
fn panels_that_count_events_count_the_first_of_a_series() {
    let rendered = Rendered::of("cd", &json!({"grafana": {"enabled": true}}), &[]);
    let dashboard = text(&rendered.object("ConfigMap", "cd-grafana-dashboards")["data"]["argocd.json"]);
    let dashboard: Json = serde_json::from_str(dashboard).unwrap();
    let queries = dashboard["panels"].as_array().unwrap().iter().map(|panel| text(&panel["targets"][0]["expr"]));
    let counts: Vec<_> = queries.filter_map(|query| Some((query, query.split_once("increase(")?.1))).collect();
    assert_eq!(counts.len(), 3);
    for (query, counted) in counts {
        let (series, window) = counted.split_once(']').unwrap().0.split_once('[').unwrap();
        let words = query.split_whitespace().collect::<Vec<_>>().join(" ");
        let new_series = format!("max_over_time({series}[{window}]) unless {series} offset {window} or increase(");
        assert!(words.contains(&new_series), "{query}");
    }
}

#[test]
fn the_server_may_record_events_in_a_source_namespace() {
    let team = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n---\n";
    let settings = [("ARGOCD_CLUSTER_CONFIG_NAMESPACES", "home")];
    let rendered = Rendered::beside(team, "cd", &json!({"sourceNamespaces": ["team"]}), &settings);
    let rules = rendered.object("Role", "cd_team")["rules"].as_array().unwrap();
    assert!(rules.contains(&json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]})), "{rules:?}");
    assert_eq!(rendered.object("RoleBinding", "cd_team")["subjects"][0]["name"], "cd-argocd-server");
}

#[test]
fn the_stock_triggers_tell_one_sync_from_the_next() {
    let rendered = Rendered::of("cd", &json!({"notifications": {"enabled": true}}), &[]);
    let stock = &rendered.object("ConfigMap", "argocd-notifications-cm")["data"];
    for name in ["trigger.on-sync-running", "trigger.on-sync-succeeded", "trigger.on-sync-failed"] {
        let conditions = opwright_yaml::to_json(text(&stock[name])).unwrap();
        assert_eq!(conditions[0]["oncePer"], "app.status.operationState?.startedAt", "{name}");
    }
}
