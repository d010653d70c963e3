//! Reads one entry of `watches.yaml`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use opwright_chart::Chart;
use opwright_manifest::Rules;
use opwright_manifest::{POD_OVERRIDES_FIELD, PodPath, PodPaths, Selector, parse_duration};
use opwright_yaml::{Diagnostic, Entry, Node, Span};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::source::{Fields, SELECTOR_PARTS, Source};
use super::{Error, Files, Reach, SETTINGS, Surroundings, Watch, environment};
use crate::ClusterOperator;

const KEYS: [&str; 23] = [
    "group",
    "version",
    "kind",
    "chart",
    "selector",
    "reconcilePeriod",
    "watchDependentResources",
    "overrideValues",
    // It turns lookups on in helm-operator's comparison; ours always see the cluster.
    "dryRunOption",
    "reach",
    "podPaths",
    "specPodOverrides",
    "clusterOperator",
    "reachExceptions",
    "settings",
    "statusTemplate",
    "objects",
    "keepManagedBy",
    "predecessor",
    "publicFields",
    "renamed",
    "needs",
    "rollout",
];

const GUARDS: [&str; 10] = [
    "reach",
    "selector",
    "overrideValues",
    "settings",
    "objects",
    "podPaths",
    "specPodOverrides",
    "renamed",
    "needs",
    "rollout",
];

/// The working folder of an operator's image, which older projects spell out.
const IMAGE_FOLDER: &str = "/opt/helm";

pub struct Reader<'a> {
    pub source: Source<'a>,
    pub folder: &'a Path,
    pub surroundings: &'a Surroundings<'a>,
    /// The project's files, where it is not on disk.
    embedded: Option<&'a Files<'a>>,
    /// By canonical path.
    charts: HashMap<PathBuf, Arc<Chart>>,
}

#[derive(Default)]
struct OverrideValues {
    parsed: Map<String, Json>,
    keys: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(
        source: Source<'a>,
        folder: &'a Path,
        surroundings: &'a Surroundings,
        embedded: Option<&'a Files>,
    ) -> Self {
        Self { source, folder, surroundings, embedded, charts: HashMap::new() }
    }

    pub fn read(&mut self, node: &Node) -> Result<Watch, Error> {
        self.refuse_stray_rollout_keys(node)?;
        let fields = self.entry_fields(node, &KEYS, &GUARDS)?;
        let flag = |key| fields.get(key).map(|node| self.source.flag(node)).transpose();
        let (watch_dependents, spec_overrides) = (flag("watchDependentResources")?, flag("specPodOverrides")?);
        let keeps_managed_by = flag("keepManagedBy")?.unwrap_or_default();
        let (version, kind) = (self.source.required(&fields, "version")?.0, self.source.required(&fields, "kind")?.0);
        let mut values = self.optional(&fields, "overrideValues", Self::override_values)?;
        let settings = self.optional(&fields, "settings", Self::settings)?;
        let has_settings = settings.is_some();
        values.parsed.extend(settings.map(|settings| (SETTINGS.to_owned(), settings.into())));
        let (chart_path, chart) = self.chart(&fields)?;
        let reach = self.optional(&fields, "reach", Self::reach)?;
        let objects = fields.get("objects").map(|node| self.source.object_rules(node, &chart)).transpose()?;
        let (objects, patch_points) = objects.unwrap_or_default();
        let group = self.group(&fields)?;
        let needs = fields.get("needs").map(|node| self.source.needs(node, &group, &chart)).transpose()?;
        let rules = Rules {
            is_confined: reach == Reach::Namespace,
            confines_values: fields.get("reach").is_none() || reach == Reach::Namespace,
            watch_values: values.parsed.clone(),
            exceptions: self
                .optional(&fields, "reachExceptions", |reader, node| reader.source.reach_exceptions(node))?,
            objects,
            keeps_managed_by,
            predecessor: fields.get("predecessor").map(|node| self.source.predecessor(node)).transpose()?,
        };
        Ok(Watch {
            group,
            version,
            kind,
            selector: self.optional(&fields, "selector", Self::selector)?,
            reconcile_period: self.optional(&fields, "reconcilePeriod", Self::period)?,
            watch_dependent_resources: watch_dependents.unwrap_or(true),
            override_values: values.parsed,
            override_keys: values.keys,
            has_settings,
            public_fields: self.optional(&fields, "publicFields", |reader, node| reader.source.texts(node))?,
            renamed: self.optional(&fields, "renamed", |reader, node| reader.source.renames(node))?,
            needs: needs.unwrap_or_default(),
            rollout: self.optional(&fields, "rollout", Self::rollout)?,
            reach,
            rules: Arc::new(rules),
            patch_points,
            status_template: fields.get("statusTemplate").map(|node| self.status_template(node, &chart)).transpose()?,
            pod_paths: self.optional(&fields, "podPaths", Self::pod_paths)?,
            cluster_operator: self.cluster_operator(&fields, chart.version())?,
            spec_has_pod_overrides: spec_overrides.unwrap_or_else(|| !chart.mentions(POD_OVERRIDES_FIELD)),
            chart,
            chart_path,
        })
    }

    /// The fields of an entry, for a chart or a role.
    pub(super) fn entry_fields<'n>(
        &mut self,
        node: &'n Node,
        known: &[&'static str],
        guards: &[&str],
    ) -> Result<Fields<'n>, Diagnostic> {
        self.source.refuse_empty(node, &["reach", "selector"])?;
        self.source.guarded_fields(node, known, guards)
    }

    pub(super) fn optional<T: Default>(
        &mut self,
        fields: &Fields,
        key: &str,
        read: fn(&mut Self, &Node) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        fields.get(key).map_or_else(|| Ok(T::default()), |node| read(self, node))
    }

    pub(super) fn group(&mut self, fields: &Fields) -> Result<String, Diagnostic> {
        self.optional(fields, "group", |reader, node| reader.source.text(node))
    }

    fn chart(&mut self, fields: &Fields) -> Result<(PathBuf, Arc<Chart>), Error> {
        let (written, span) = self.source.required(fields, "chart")?;
        let (path, canonical) = match self.embedded {
            Some(_) => (self.folder.join(&written), PathBuf::from(&written)),
            None => {
                let path = self.find_chart(Path::new(&written), span)?;
                (path.clone(), path.canonicalize().map_err(|source| Error::Read { file: path, source })?)
            }
        };
        if let Some(chart) = self.charts.get(&canonical) {
            return Ok((path, chart.clone()));
        }
        let load_embedded = |files: &Files| {
            let within =
                files.iter().filter_map(|(file, data)| Some((file.strip_prefix(&written)?.strip_prefix('/')?, *data)));
            Chart::from_files(&path.to_string_lossy(), within)
        };
        let chart = self.embedded.map_or_else(|| Chart::load(&path), load_embedded).map(Arc::new).map_err(|error| {
            Error::Chart { place: self.source.place(span), path: path.clone(), source: Box::new(error) }
        })?;
        self.charts.insert(canonical, chart.clone());
        Ok((path, chart))
    }

    /// helm-operator knows only the working folder. The other places let a checkout run without being
    /// laid out as its image is.
    fn find_chart(&self, written: &Path, span: Span) -> Result<PathBuf, Diagnostic> {
        let relative = written.strip_prefix(IMAGE_FOLDER).unwrap_or(written);
        let places = [self.surroundings.working_folder.join(written), self.folder.join(relative)];
        let found = places.into_iter().chain([self.folder.join("..").join(relative)]).find(|place| place.exists());
        found.ok_or_else(|| {
            let error = self.source.error(span, format!("there is no chart at {}", written.display()));
            error.help("the path starts at the working folder, or at this file's folder")
        })
    }

    pub(super) fn selector(&mut self, node: &Node) -> Result<Selector, Diagnostic> {
        let fields = self.source.strict_fields(node, &SELECTOR_PARTS)?;
        let mut selector = Map::new();
        for (part, node) in SELECTOR_PARTS.into_iter().filter_map(|part| Some((part, fields.get(part)?))) {
            selector.insert(part.to_owned(), scalars_as_text(node.to_json()));
        }
        Selector::deserialize(Json::from(selector)).map_err(|cause| self.source.error(node.span, cause.to_string()))
    }

    pub(super) fn period(&mut self, node: &Node) -> Result<Option<Duration>, Diagnostic> {
        let period = parse_duration(&self.source.text(node)?);
        let period = period.map_err(|cause| self.source.error(node.span, cause.to_string()))?;
        // Zero leaves the period to the flag.
        Ok(Some(period).filter(|period| !period.is_zero()))
    }

    pub(super) fn reach(&mut self, node: &Node) -> Result<Reach, Diagnostic> {
        self.source.choice(node, &[("namespace", Reach::Namespace), ("cluster", Reach::Cluster)])
    }

    pub(super) fn cluster_operator(
        &mut self,
        entry: &Fields,
        version: &str,
    ) -> Result<Option<ClusterOperator>, Diagnostic> {
        let Some(node) = entry.get("clusterOperator") else { return Ok(None) };
        let fields = self.source.fields(node, &["name", "version"])?;
        let (name, span) = self.source.required(&fields, "name")?;
        let given = fields.get("version").map(|node| self.source.text(node)).transpose()?.unwrap_or_default();
        let given = environment::expand(&given, self.surroundings.variable).0;
        let version = if given.is_empty() { version } else { &given };
        ClusterOperator::new(&name, version).map(Some).map_err(|cause| self.source.error(span, cause))
    }

    fn status_template(&self, node: &Node, chart: &Chart) -> Result<String, Diagnostic> {
        let name = self.source.text(node)?;
        if !chart.defines(&name) {
            let error = self.source.error(node.span, format!("the chart defines no template named `{name}`"));
            return Err(
                error.help(format!("write it as {{{{ define \"{name}\" }}}} in a file such as templates/_status.tpl"))
            );
        }
        Ok(name)
    }

    fn settings(&mut self, node: &Node) -> Result<Option<Map<String, Json>>, Diagnostic> {
        let expand = |Entry { key, value, .. }: &Entry| {
            Ok((key.clone(), environment::expand(&self.source.text(value)?, self.surroundings.variable).0.into()))
        };
        self.source.map(node)?.iter().map(expand).collect::<Result<_, _>>().map(Some)
    }

    fn override_values(&mut self, node: &Node) -> Result<OverrideValues, Diagnostic> {
        let mut values = OverrideValues::default();
        for Entry { key, value, .. } in self.source.map(node)? {
            if value.as_map().is_some() {
                return Err(self.source.error(value.span, "expected text").help("write a nested key as `a.b: text`"));
            }
            let (template, unset) = environment::expand(&self.source.text(value)?, self.surroundings.variable);
            // The parsers' own messages quote parts of the value, which may be a secret.
            let refuse = |cause| self.source.error(value.span, format!("cannot use the value of `{key}`: {cause}"));
            let text = opwright_chart::expand_template(&template).map_err(|_| refuse("it fails as a Go template"))?;
            opwright_chart::set_string(&mut values.parsed, &format!("{key}={text}"))
                .map_err(|_| refuse("`--set-string` does not take it; write a comma as `\\,`"))?;
            if let Some(name) = unset.filter(|_| text.is_empty()) {
                self.source.warn(value.span, format!("`{key}` is set to nothing, because ${name} is not set"), None);
            }
            values.keys.push(key.clone());
        }
        Ok(values)
    }

    pub(super) fn pod_paths(&mut self, node: &Node) -> Result<PodPaths, Diagnostic> {
        self.source.list(node, "a list of kinds, each with a path")?.iter().map(|node| self.pod_path(node)).collect()
    }

    fn pod_path(&mut self, node: &Node) -> Result<PodPath, Diagnostic> {
        let fields = self.source.strict_fields(node, &["group", "kind", "template", "podSpec"])?;
        let is_template = fields.get("podSpec").is_none();
        if !is_template && fields.get("template").is_some() {
            return Err(self.source.error(node.span, "expected `template` or `podSpec`, not both"));
        }
        let (path, span) = self.source.required(&fields, if is_template { "template" } else { "podSpec" })?;
        if path.split('.').any(|step| step.is_empty() || step.contains(['[', '/', ' '])) {
            return Err(self.source.error(span, "expected keys joined by dots, such as `spec.groups.*.template`"));
        }
        let (group, kind) = (self.source.required(&fields, "group")?.0, self.source.required(&fields, "kind")?.0);
        Ok(PodPath { group, kind, path, is_template })
    }
}

/// helm-operator takes `shard: 1` for the label value "1".
fn scalars_as_text(value: Json) -> Json {
    match value {
        Json::Bool(_) | Json::Number(_) => value.to_string().into(),
        Json::Array(items) => items.into_iter().map(scalars_as_text).collect(),
        Json::Object(entries) => entries.into_iter().map(|(key, value)| (key, scalars_as_text(value))).collect(),
        Json::Null | Json::String(_) => value,
    }
}
