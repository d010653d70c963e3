//! What `opwright diff` shows is what the next pass does.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::harness::{Case, Outcome, Resource, assert_mentions};
use crate::templates::SETTINGS;

const FORCE: &str = "helm.sdk.operatorframework.io/upgrade-force";
const RECREATE: &str = "opwright.dev/recreate";
const STEPS: u32 = 10;

fn diff(case: &Case, app: &Resource, spec: &Json) -> Outcome {
    let metadata = json!({"name": app.name, "annotations": app.at("/metadata/annotations")});
    let input = json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "metadata": metadata, "spec": spec});
    case.opwright_with_input(&["diff", "-"], &input.to_string())
}

#[test]
fn diff_shows_the_key_that_a_forced_upgrade_deletes() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    case.object("ConfigMap", "web-settings").patch(json!({"data": {"added": "mine"}}));
    let spec = json!({"greeting": "bye"});
    assert!(!diff(&case, &app, &spec).stdout.contains("-  added: mine"));

    app.annotate(FORCE, "true");

    assert_mentions(&diff(&case, &app, &spec).stdout, &["-  added: mine", "+  greeting: bye"]);
}

#[test]
fn diff_foretells_each_pass() {
    foretells_each_pass(1, &[]);
}

#[test]
fn diff_foretells_each_pass_under_force() {
    foretells_each_pass(2, &[FORCE]);
}

#[test]
fn diff_foretells_each_pass_under_recreate() {
    foretells_each_pass(3, &[RECREATE]);
}

#[test]
fn diff_foretells_each_pass_under_force_and_recreate() {
    foretells_each_pass(4, &[FORCE, RECREATE]);
}

const CHART: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {word: {{ .Values.word }}, {{ .Values.key }}: set}
---
{{- if eq .Values.extra "a" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
data: {word: {{ .Values.word }} }
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: frozen}
immutable: true
data: {word: {{ .Values.frozen }} }
---
apiVersion: v1
kind: Service
metadata: {name: service}
spec: {ports: [{name: http, port: {{ eq .Values.port "a" | ternary 80 8080 }} }]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  replicas: 0
  {{- if eq .Values.strategy "a" }}
  strategy: {type: Recreate}
  {{- end }}
  selector: {matchLabels: {app: it} }
  template:
    metadata: {labels: {app: it} }
    spec: {containers: [{name: main, image: example.com/{{ .Values.image }}, env: [{name: {{ .Values.key }}, value: set}]}]}
"#;
const KEYS: [&str; 7] = ["word", "key", "extra", "frozen", "port", "strategy", "image"];
const OBJECTS: [(&str, &str); 5] = [
    ("ConfigMap", "settings"),
    ("ConfigMap", "extra"),
    ("ConfigMap", "frozen"),
    ("Service", "service"),
    ("Deployment", "server"),
];

/// What becomes of an object that does not stay as it is.
#[derive(Debug, PartialEq)]
enum Effect {
    Created,
    Deleted,
    Recreated,
    /// How many times more each line of its YAML occurs, or less.
    Changed(BTreeMap<String, i32>),
}

fn foretells_each_pass(seed: u64, consents: &[&str]) {
    let (case, mut random) = (Case::new(&[CHART]), Rng::with_seed(seed));
    let mut spec: Json = KEYS.into_iter().map(|key| (key, "b")).collect();
    let annotations: Json = consents.iter().map(|consent| (*consent, "true")).collect();
    let app = case.create_with("web", json!({"annotations": annotations}), spec.clone());
    let settle = |is_ready: bool| {
        let operator = case.start_ticking();
        operator.wait_passes(3);
        app.wait_condition("Ready", is_ready, if is_ready { &[] } else { &["frozen", "immutable"] });
        operator.assert_stops_writing();
    };
    settle(true);

    for step in 0..STEPS {
        let mut next = spec.clone();
        for key in KEYS {
            if random.u32(..5) == 0 {
                next[key] = random.choice(["a", "b", "c"]).into();
            }
        }
        // During a refusal drift is still repaired, which `diff` of another spec does not speak of.
        let is_refused = next["frozen"] != spec["frozen"] && !consents.contains(&RECREATE);
        let edits = if is_refused { 0 } else { random.usize(..4) };
        let edits: Vec<String> = (0..edits).map(|_| drift(&case, &mut random)).collect();
        let before = snapshot(&case);
        let shown = diff(&case, &app, &next);
        let story = format!("step {step}: {spec} to {next}, after {edits:?}\n{}{}", shown.stdout, shown.stderr);
        assert_eq!(shown.stderr.contains("error:"), is_refused, "{story}");
        assert_eq!(snapshot(&case), before, "diff wrote something, at {story}");

        app.set(next.clone());
        settle(!is_refused);

        let foretold = if is_refused { BTreeMap::new() } else { effects_shown(&case, &shown) };
        assert_eq!(effects_between(&before, &snapshot(&case)), foretold, "{story}");
        if is_refused {
            app.set(spec.clone());
            settle(true);
        } else {
            spec = next;
        }
    }
}

/// Makes one edit by hand, and says which.
fn drift(case: &Case, random: &mut Rng) -> String {
    let container = |container| json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let (kind, name) = OBJECTS[random.usize(..OBJECTS.len())];
    let patch = match (name, random.u32(..5)) {
        _ if !case.object(kind, name).exists() => return format!("{name} is absent"),
        (_, 0) => {
            case.object(kind, name).delete();
            return format!("{name} deleted");
        }
        ("frozen", _) | (_, 1) => json!({"metadata": {"labels": {"team": "theirs"}}}),
        ("service", 2) => json!({"spec": {"ports": [{"$patch": "replace"}, {"name": "http", "port": 81}]}}),
        ("service", _) => json!({"spec": {"ports": [{"name": "debug", "port": 9000}]}}),
        ("server", 2) => container(json!({"name": "main", "image": "example.com/by-hand"})),
        ("server", _) => container(json!({"name": "sidecar", "image": "example.com/sidecar"})),
        (_, 2) => json!({"data": {"word": "by hand"}}),
        _ => json!({"data": {"added": "by hand"}}),
    };
    case.kubectl(&["patch", kind, name, "--patch", &patch.to_string()]);
    format!("{name} patched with {patch}")
}

/// Each object that exists, with its UID and the YAML that `diff` would show of it.
fn snapshot(case: &Case) -> BTreeMap<&'static str, (Json, String)> {
    let read = |(kind, name)| {
        let mut object = case.object(kind, name).get()?;
        let uid = object["metadata"]["uid"].clone();
        object.as_object_mut()?.remove("status");
        for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
            object["metadata"].as_object_mut()?.remove(field);
        }
        object["metadata"]["annotations"].as_object_mut()?.remove(ROLLOUT_COUNT);
        Some((name, (uid, opwright_yaml::from_json(&object))))
    };
    OBJECTS.into_iter().filter_map(read).collect()
}

/// The Deployment's controller writes it.
const ROLLOUT_COUNT: &str = "deployment.kubernetes.io/revision";

fn changed<'a>(lines: impl Iterator<Item = (&'a str, i32)>) -> Option<Effect> {
    let mut counts = BTreeMap::<String, i32>::new();
    lines.for_each(|(line, count)| *counts.entry(line.to_owned()).or_default() += count);
    counts.retain(|line, count| *count != 0 && !line.contains(ROLLOUT_COUNT));
    (!counts.is_empty()).then_some(Effect::Changed(counts))
}

fn effects_between(
    before: &BTreeMap<&str, (Json, String)>,
    after: &BTreeMap<&str, (Json, String)>,
) -> BTreeMap<&'static str, Effect> {
    let effect = |name| match (before.get(name), after.get(name)) {
        (None, None) => None,
        (None, Some(_)) => Some(Effect::Created),
        (Some(_), None) => Some(Effect::Deleted),
        (Some(old), Some(new)) if old.0 != new.0 => Some(Effect::Recreated),
        (Some(old), Some(new)) => {
            changed(old.1.lines().map(|line| (line, -1)).chain(new.1.lines().map(|line| (line, 1))))
        }
    };
    OBJECTS.into_iter().filter_map(|(_, name)| Some((name, effect(name)?))).collect()
}

fn effects_shown(case: &Case, shown: &Outcome) -> BTreeMap<&'static str, Effect> {
    let effect = |kind, name| {
        let id = format!("{kind} {}/{name}", case.namespace);
        let part = shown.stdout.split(&format!("+++ {id} (")).nth(1)?;
        let lines = part.lines().skip(1).take_while(|line| !line.is_empty() && !line.starts_with("--- "));
        let counted = lines.filter_map(|line| match line.split_at(1) {
            ("+", text) => Some((text, 1)),
            ("-", text) => Some((text, -1)),
            _ => None,
        });
        match () {
            () if shown.stdout.contains(&format!("--- {id} (absent)")) => Some(Effect::Created),
            () if part.starts_with("deleted") => Some(Effect::Deleted),
            () if shown.stderr.contains(&format!("{id} would be deleted and created anew")) => Some(Effect::Recreated),
            () => changed(counted),
        }
    };
    OBJECTS.into_iter().filter_map(|(kind, name)| Some((name, effect(kind, name)?))).collect()
}
