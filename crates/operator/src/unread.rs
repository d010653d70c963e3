//! Finds the keys of a spec that its chart never reads.
//!
//! A key is named only if both the chart's text and a render say so. The text covers the branches that this spec does
//! not reach, and mostly saves the render. That render sees no cluster, so `render`, `diff` and a pass agree.

use std::sync::{Arc, OnceLock};

use opwright_chart::mentions::Mentions;
use opwright_chart::{Capabilities, Chart, HelmVersion, Offline, Release, Request, Tape, Trace, ValuePath};
use opwright_manifest::closest;
use opwright_watches::Watch;
use serde_json::{Map, Value as Json};
use tokio::sync::Mutex;

const MOST_NAMED: usize = 20;

/// What is known of the keys that one watch reads.
pub(crate) struct Vocabulary {
    chart: Arc<Chart>,
    /// Those that the watch reads itself.
    of_watch: Vec<ValuePath>,
    /// What the chart's text mentions, and its default values.
    of_chart: OnceLock<(Mentions, Json)>,
    /// One render at a time keeps memory bounded.
    turn: Mutex<()>,
}

impl Vocabulary {
    pub fn of(watch: &Watch) -> Arc<Self> {
        let of_watch = watch.needs.iter().map(|need| ValuePath::of_keys(&need.name_from)).collect();
        Arc::new(Self { chart: watch.chart.clone(), of_watch, of_chart: OnceLock::new(), turn: Mutex::default() })
    }

    /// `values` is what the chart gets for the spec.
    pub async fn notices(self: &Arc<Self>, spec: Map<String, Json>, values: &Arc<Map<String, Json>>) -> Vec<String> {
        if spec.is_empty() {
            return Vec::new();
        }
        let (_turn, vocabulary, values) = (self.turn.lock().await, self.clone(), values.clone());
        tokio::task::spawn_blocking(move || vocabulary.find(&spec, &values)).await.unwrap_or_default()
    }

    fn of_chart(&self) -> &(Mentions, Json) {
        self.of_chart.get_or_init(|| {
            let defaults = self.chart.merged_values(&Map::new(), HelmVersion::V3).unwrap_or_default();
            let mut mentions = Mentions::of(&self.chart.parts(), std::slice::from_ref(&defaults));
            mentions.paths.extend(self.of_watch.iter().cloned());
            (mentions, defaults)
        })
    }

    fn find(&self, spec: &Map<String, Json>, values: &Map<String, Json>) -> Vec<String> {
        let mut suspects = Vec::new();
        self.add_unmentioned(spec, &self.of_chart().1, &ValuePath::default(), &mut suspects);
        if suspects.is_empty() {
            return Vec::new();
        }
        let release = Release { name: "name".into(), namespace: "namespace".into(), revision: 1, is_upgrade: false };
        let capabilities = &Capabilities::offline(HelmVersion::V3);
        let request = Request { values, release, capabilities, helm_version: HelmVersion::V3 };
        let trace = self.chart.probe(&request, &mut Offline, &Tape::default());
        suspects.iter().filter_map(|(holder, key)| self.notice(holder, key, &trace)).take(MOST_NAMED).collect()
    }

    /// The topmost keys that the chart's text does not account for, each with the map that holds it.
    fn add_unmentioned<'s>(
        &self,
        fields: &'s Map<String, Json>,
        defaults: &Json,
        holder: &ValuePath,
        found: &mut Vec<(ValuePath, &'s str)>,
    ) {
        let mentions = &self.of_chart().0;
        // In a map that may be copied whole, only what looks like a slip is worth a render.
        let is_open = holder.ancestry().skip(1).any(|map| mentions.taken_whole.contains(&map));
        let known = || defaults.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let is_suspect = |key: &str| !is_open || (defaults.get(key).is_none() && closest(key, known()).is_some());
        // Samples and CRDs repeat the chart's defaults, unread ones included.
        for (key, value) in fields.iter().filter(|(key, value)| *key != "global" && defaults[*key] != **value) {
            let path = holder.key(key);
            if !mentions.has_at_or_below(&path) && !mentions.words.contains(key) {
                found.extend(is_suspect(key).then(|| (holder.clone(), key.as_str())));
            } else if let Some(inner) = value.as_object() {
                self.add_unmentioned(inner, &defaults[key], &path, found);
            }
        }
    }

    fn notice(&self, holder: &ValuePath, key: &str, trace: &Trace) -> Option<String> {
        let (path, reads) = (holder.key(key), &trace.reads.values);
        if reads.iter().any(|read| read.path.starts_with(&path) || (read.is_used_whole && path.starts_with(&read.path)))
        {
            return None;
        }
        let read_beside: Vec<&str> = keys_within(holder, reads.iter().map(|read| &read.path)).collect();
        let known = read_beside.iter().copied().chain(keys_within(holder, self.of_chart().0.paths.iter()));
        let meant = closest(key, known);
        // A map of which no key was read by name may be printed whole in a branch that was not reached. So may any map
        // in a file that failed.
        let is_certain =
            (holder.0.is_empty() || !read_beside.is_empty()) && (trace.errors.is_empty() || meant.is_some());
        let help = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        is_certain.then(|| format!("spec.{path} has no effect: the chart never reads it{help}"))
    }
}

/// The key of `holder` through which each of these paths leads, if it does.
fn keys_within<'p>(holder: &ValuePath, paths: impl Iterator<Item = &'p ValuePath>) -> impl Iterator<Item = &'p str> {
    paths.filter(|path| path.starts_with(holder)).filter_map(|path| path.keys().nth(holder.0.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEMPLATE: &str = r#"
kind: ConfigMap
replicas: {{ .Values.replicaCount }}
{{- with .Values.image }}
image: {{ .name }}:{{ .tag }}
{{- end }}
labels: {{ toJson .Values.labels }}
picked: {{ index .Values.sizes .Values.size }}
{{- if .Values.ingress.enabled }}
host: {{ .Values.ingress.host }}
annotations: {{ toJson .Values.ingress.annotations }}
{{- end }}
{{- if .Values.broken }}{{ fail "asked for" }}{{ end }}
"#;

    fn notices(template: &str, spec: &str) -> Vec<String> {
        let files = [
            ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
            (
                "values.yaml",
                "{image: {name: web, tag: a}, labels: {team: a}, ingress: {}, sizes: {small: 1}, size: small, unused: 1}",
            ),
            ("templates/all.yaml", template),
        ];
        let chart = Chart::from_files("shop", files.into_iter().map(|(path, text)| (path, text.as_bytes()))).unwrap();
        let (of_chart, turn) = Default::default();
        let vocabulary = Vocabulary { chart: chart.into(), of_watch: vec![ValuePath::of_keys("db")], of_chart, turn };
        let spec = opwright_yaml::to_json(spec).unwrap();
        vocabulary.find(spec.as_object().unwrap(), spec.as_object().unwrap())
    }

    #[test]
    fn a_key_that_nothing_reads_is_named_with_the_one_that_was_probably_meant() {
        for (spec, path, help) in [
            ("{replicaCuont: 9}", "replicaCuont", "; did you mean `replicaCount`?"),
            ("{image: {tga: 1}}", "image.tga", "; did you mean `tag`?"),
            ("{ingress: {hots: a}}", "ingress.hots", "; did you mean `host`?"),
            ("{backup: {at: noon}}", "backup", ""),
            ("{unused: 2}", "unused", ""),
            ("{broken: true, lables: {}, other: 1}", "lables", "; did you mean `labels`?"),
        ] {
            assert_eq!(notices(TEMPLATE, spec), [format!("spec.{path} has no effect: the chart never reads it{help}")]);
        }
    }

    #[test]
    fn a_key_that_may_be_read_is_not_named() {
        for spec in [
            "{replicaCount: 2, image: {tag: 1}, labels: {any: thing, teams: b}}",
            "{ingress: {host: a, annotations: {any: thing}}}",
            "{size: huge, sizes: {huge: 9}}",
            "{unused: 1, other: null, global: {any: thing}, db: main}",
        ] {
            assert_eq!(notices(TEMPLATE, spec), [""; 0], "{spec}");
        }
        assert_eq!(notices("{kind: ConfigMap, all: {{ toJson .Values }}}", "{any: thing}"), [""; 0]);
    }
}
