//! The rules that explore a chart.

mod causes;
mod excuses;
mod fields;
mod pods;
mod sources;
mod steps;
mod storing;
mod trials;
mod unreached;
mod unread;
mod usage;

use std::collections::BTreeSet;
use std::path::Path;

use opwright_chart::{Chart, ErrorClass, ValuePath};
use opwright_explore::{Exploration, Extras, Subject, explore, values};
use opwright_manifest::POD_OVERRIDES_FIELD;
use opwright_manifest::Rules;
use opwright_project::Document;

use self::fields::Fields;
use self::pods::Pods;
pub(crate) use self::sources::Sources;
use self::trials::Watcher;
pub(crate) use self::unread::unread_since;
pub(crate) use self::usage::{Making, Usage};
use crate::crd::{Crd, Version};
use crate::{Finding, Json, Map, Place, Report, Rule, Settings};

/// A chart, and the kind whose resources give it values.
pub(crate) struct Served<'a> {
    pub chart: &'a Chart,
    pub overrides: &'a Map,
    pub extras: Extras,
    pub rules: &'a Rules,
    /// The API version and the kind. A chart on its own has neither.
    pub kind: Option<(String, &'a str)>,
    pub crd: Option<(Crd<'a>, Version<'a>)>,
    pub samples: Vec<&'a Document>,
    /// A chart on its own may be run by anything.
    pub is_on_opwright: bool,
    /// The Go code that is handed the same resources.
    pub code: Option<&'a crate::go::Code>,
    /// Where the chart is named.
    pub place: Place,
}

impl Served<'_> {
    /// The schema of `spec`, where the CRD prunes by one.
    fn schema(&self) -> Option<&Json> {
        let (crd, version) = self.crd.as_ref()?;
        Some(version.spec_schema()).filter(|schema| crd.prunes() && schema.is_object())
    }

    fn lacks_dependencies(&self) -> bool {
        !self.chart.missing().is_empty()
    }

    /// The resource with this spec, or for a chart on its own the values.
    fn resource(&self, spec: Map) -> Json {
        let spec = self.extras.without_settings(spec);
        match &self.kind {
            Some((api_version, kind)) => {
                serde_json::json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "sample"}, "spec": spec})
            }
            None => spec.into(),
        }
    }
}

pub(crate) fn check(served: &Served, settings: &Settings, report: &mut Report) -> Usage {
    let specs: Vec<Map> =
        served.samples.iter().map(|sample| sample.object["spec"].as_object().cloned().unwrap_or_default()).collect();
    let subject = Subject {
        chart: served.chart,
        samples: &specs,
        schema: served.schema(),
        overrides: served.overrides,
        extras: &served.extras,
    };
    let sources = Sources::of(served.chart);
    if let Err(error) = served.chart.check_installable()
        && let Some((_, cause)) = error.to_string().split_once(": charts/")
    {
        let (place, message) = (served.place.clone(), format!("the chart's charts/{cause}"));
        // A chart on its own gets its dependencies when it is packaged, and an operator's never does.
        let is_fetchable = served.chart.missing().iter().all(|missing| !missing.repository.is_empty());
        report.add(match served.kind.is_none() && is_fetchable {
            true => Rule::Incomplete.warning(place, message, "run `helm dependency build`, and check it again"),
            false => Rule::MissingFile.error(place, message, "ship every dependency in charts/"),
        });
    }
    let mut watcher = Watcher::new(served, &subject, &sources);
    let (mut pruned_status, mut pods) = (BTreeSet::new(), Pods::default());
    let mut lacks_templates = served.lacks_dependencies();
    let found = explore(&subject, &settings.limits, &mut |trial, parent| {
        storing::note_pruned_status(served, trial, &mut pruned_status);
        lacks_templates |= parent.is_none() && trial.errors.iter().any(|it| it.class() == ErrorClass::MissingTemplate);
        watcher.see(trial, parent);
        pods.see(served, &subject, trial, parent);
    });
    storing::check(served, &pruned_status, report);
    report.renders += found.trials;
    report_if_cut_short(served.chart, &found, &served.place, report);
    let usage = watcher.finish(report);
    pods.finish(served, &sources, report);
    if !served.lacks_dependencies() {
        unreached::check(&sources, report);
    }
    // The templates that are absent may read any field.
    if !lacks_templates {
        check_fields(served, &subject, &sources, &found, report);
    }
    usage
}

/// It is an error, because what was not tried may hold one.
fn report_if_cut_short(chart: &Chart, found: &Exploration, place: &Place, report: &mut Report) {
    if found.is_cut_short {
        let (name, version, renders) = (chart.name(), chart.version(), found.trials);
        let message = format!("the exploration of the chart {name} {version} was cut short after {renders} renders");
        report.add(Rule::Incomplete.error(place.clone(), message, "raise --max-renders"));
    }
}

fn check_fields(served: &Served, subject: &Subject, sources: &Sources, found: &Exploration, report: &mut Report) {
    let fields = Fields::new(subject, sources, found);
    let mut dead = Vec::new();
    let is_read_by_code = |path: &ValuePath| served.code.is_some_and(|code| path.keys().any(|key| code.reads(key)));
    if let Some(((crd, version), schema)) = served.crd.as_ref().zip(served.schema()) {
        dead = fields.dead_in_schema(schema);
        for path in dead.iter().filter(|path| path.to_string() != POD_OVERRIDES_FIELD && !is_read_by_code(path)) {
            let (cause, help) = match subject.is_overridden(path) {
                true => (
                    "`overrideValues` in the watches file hides it",
                    "take it out of the CRD, or out of `overrideValues`",
                ),
                false => ("no template uses it", "use it in a template, or take it out of the CRD"),
            };
            let message = format!("spec.{path} of {} changes no output: {cause}", crd.kind());
            report.add(Rule::DeadField.warning(version.place(["spec"].into_iter().chain(path.keys())), message, help));
        }
        for (path, place) in fields.pruned(schema) {
            let is_sampled = subject
                .samples
                .iter()
                .any(|spec| values::get(&spec.clone().into(), &path.0).is_some_and(|value| !value.is_null()));
            let message = format!("the chart reads {path}, but the CRD of {} prunes spec.{path}", crd.kind());
            let finding =
                Rule::DeadField.warning(place, message, "add the field to the CRD's schema, so that users can set it");
            report.add(finding.error_if(is_sampled));
        }
    }
    for sample in &served.samples {
        for path in fields.dead_in(&sample.object["spec"]) {
            let is_told = dead.iter().any(|told| path.starts_with(told) || told.starts_with(&path));
            let is_pruned = served.schema().is_some_and(|schema| fields::is_pruned(schema, &path));
            if !is_told
                && !is_pruned
                && !is_read_by_code(&path)
                && !subject.is_overridden(&path)
                && path != ValuePath::of_keys(POD_OVERRIDES_FIELD)
            {
                let message = format!("spec.{path} in the sample changes no output: no template uses it");
                let place = Place::of(sample, &format!("spec.{path}"));
                report.add(Rule::DeadField.warning(
                    place,
                    message,
                    "use it in a template, or take it out of the sample",
                ));
            }
        }
    }
}

/// Returns what the chart makes of the first values that it accepts.
pub(crate) fn check_alone(path: &Path, settings: &Settings, report: &mut Report) -> Vec<Document> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let place = Place::whole(if path.is_dir() { path.join("Chart.yaml") } else { path.to_owned() }.display());
    match Chart::load(path) {
        Ok(chart) => {
            let served = Served {
                chart: &chart,
                overrides: &Map::new(),
                extras: Extras::default(),
                rules: &Rules::default(),
                kind: None,
                crd: None,
                samples: Vec::new(),
                is_on_opwright: false,
                code: None,
                place,
            };
            let (usage, sources) = (check(&served, settings, report), Sources::of(&chart));
            usage.first_objects.iter().filter_map(|object| sources.document(object)).collect()
        }
        Err(error) => {
            report.add(load_failure(path, &error, place));
            Vec::new()
        }
    }
}

pub(crate) fn load_failure(path: &Path, error: &opwright_chart::Error, fallback: Place) -> Finding {
    let opened = Chart::open(path).ok();
    let place = error.location().map(|(file, line)| {
        let in_chart = opened.as_ref().and_then(|chart| Sources::of(chart).line(file, line));
        in_chart.unwrap_or_else(|| Place { line, ..Place::whole(file) })
    });
    let rule = match error.of_template() {
        Some(_) => Rule::RenderError,
        None if path.is_dir() && !path.join("Chart.yaml").exists() => Rule::MissingFile,
        None => Rule::Unreadable,
    };
    rule.error(
        place.unwrap_or(fallback),
        format!("the chart cannot be loaded: {}", sources::cause(error)),
        "no chart of this project is explored until that is mended",
    )
}

/// The CRDs in the `crds/` folders of a chart and its subcharts.
pub(crate) fn crd_documents(chart: &Chart) -> Vec<Document> {
    let mut documents = Vec::new();
    for part in chart.parts().iter().filter(|part| part.path.starts_with("crds/")) {
        let (file, source) = (Path::new(part.origin).join(part.path), std::sync::Arc::<str>::from(part.text()));
        let nodes = opwright_yaml::parse(&source).unwrap_or_default().into_iter();
        documents.extend(nodes.map(|node| Document {
            object: node.to_json(),
            file: file.clone(),
            source: source.clone(),
            node,
            patches: Vec::new(),
        }));
    }
    documents
}
