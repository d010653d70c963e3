//! `no-placement` for each pod: one that no field gives tolerations, in a chart whose other pods take them.
//!
//! A pod is called out only if both the renders and the chart's text say so.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use opwright_chart::ValuePath;
use opwright_explore::schema::{self, Slot};
use opwright_explore::{MADE_UP, Subject, Trial};
use opwright_manifest::{POD_OVERRIDES_FIELD, PodPaths, items, text};
use regex::Regex;

use super::sources::DEFINITION;
use super::{Served, Sources};
use crate::{Json, Place, Report, Rule, pattern};

/// Tolerations that a template takes from somewhere, or a value or a computed template that may hold some.
static MAY_TOLERATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?ix) \{\{ [^}]* toleration
        | tolerations: \s* \{\{
        | \.Values [\w.]* (spec|podtemplate|scheduling|placement|patch|patches) [\s)]
        | \b include \s+ (\$ | \( \s* printf)"#,
    )
});
static CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b(?:include|template)\s+["`]([^"`]+)"#));

/// A template and a kind of workload that it makes.
type Workload = (String, String);

#[derive(Default)]
pub(super) struct Pods {
    /// Each with a resource that makes it, unless some trial gave it tolerations.
    workloads: BTreeMap<Workload, Option<Json>>,
    /// A field that gives some pod its tolerations.
    field: Option<ValuePath>,
}

impl Pods {
    pub fn see(&mut self, served: &Served, subject: &Subject, trial: &Trial, parent: Option<&Trial>) {
        if trial.is_refused() || is_covered_by_overrides(served) {
            return;
        }
        let paths = PodPaths::default();
        let judged = parent.filter(|parent| !parent.is_refused());
        for object in trial.new_objects(judged).filter(|object| paths.has_pods(&object.json)) {
            let setting = trial.case.settings.last().map(|setting| &setting.path);
            let is_for_tolerations = |path: &&ValuePath| path.to_string().to_lowercase().ends_with("tolerations");
            self.field = self.field.take().or_else(|| setting.filter(is_for_tolerations).cloned());

            let workload = (object.template.clone(), text(&object.json["kind"]).to_owned());
            let pods_in = |trial: &Trial| {
                let alike =
                    trial.objects.iter().filter(|it| it.template == workload.0 && it.json["kind"] == workload.1);
                Vec::from_iter(alike.flat_map(|it| paths.templates(&it.json)).map(|pod| is_placed(&pod["spec"])))
            };
            if !pods_in(trial).contains(&false) {
                self.workloads.insert(workload, None);
                continue;
            }
            self.workloads.entry(workload.clone()).or_insert_with(|| {
                let spec = subject.shrink(trial, &|smaller| !smaller.is_refused() && pods_in(smaller).contains(&false));
                Some(served.resource(spec))
            });
        }
    }

    pub fn finish(self, served: &Served, sources: &Sources, report: &mut Report) {
        let Some(field) = self.field else { return };
        let texts = Vec::from_iter(sources.parts.iter().filter(|part| part.is_template).map(|part| part.text()));
        let mut helpers: HashMap<&str, Vec<&str>> = HashMap::new();
        texts
            .iter()
            .flat_map(|text| definitions(text))
            .for_each(|(name, body)| helpers.entry(name).or_default().push(body));
        for ((template, kind), resource) in self.workloads.into_iter().filter(|(_, resource)| resource.is_some()) {
            let Some(place) = unplaced_document(sources, &template, &kind, &helpers) else { continue };
            let message = format!("no field sets the tolerations of this {kind}, although {field} does for other pods");
            let help = match served.is_on_opwright {
                true => {
                    "pass tolerations to this pod too, or let the CRD store `podOverrides`, which reaches every pod"
                }
                false => "pass tolerations to this pod too, or it stays Pending where every node is tainted",
            };
            report.add(crate::Finding { resource, ..Rule::NoPlacement.warning(place, message, help) });
        }
    }
}

/// Opwright applies `podOverrides` to every pod, hooks included, and a patch may reach any.
fn is_covered_by_overrides(served: &Served) -> bool {
    let is_stored = |field: &str| {
        served.schema().is_none_or(|it| !matches!(schema::slot(it, &ValuePath::of_keys(field)), Slot::Pruned(_)))
    };
    served.is_on_opwright && is_stored(POD_OVERRIDES_FIELD) || served.extras.patch_fields.iter().any(|it| is_stored(it))
}

/// Whether a made-up value reached the pod's tolerations or its own keys, or it tolerates every taint anyway.
fn is_placed(spec: &Json) -> bool {
    let tolerates_all = |toleration: &Json| toleration["operator"] == "Exists" && text(&toleration["key"]).is_empty();
    spec["tolerations"].to_string().contains(MADE_UP)
        || items(&spec["tolerations"]).iter().any(tolerates_all)
        || spec.get(MADE_UP).is_some()
}

/// Each named template with its text, which is taken to last until the next.
fn definitions(text: &str) -> Vec<(&str, &str)> {
    let names = Vec::from_iter(DEFINITION.captures_iter(text).filter_map(|found| found.get(1)));
    let ends = names.iter().skip(1).map(|next| next.start()).chain([text.len()]);
    names.iter().zip(ends).map(|(name, end)| (name.as_str(), &text[name.end()..end])).collect()
}

/// The `kind` line of the template's first document of this kind that cannot take tolerations.
fn unplaced_document(
    sources: &Sources,
    template: &str,
    kind: &str,
    helpers: &HashMap<&str, Vec<&str>>,
) -> Option<Place> {
    let source = sources.part(template)?.text();
    let names_kind =
        |line: &str| line.strip_prefix("kind:").is_some_and(|rest| rest.trim().trim_matches(['"', '\'']) == kind);
    let mut lines_before = 0;
    for document in source.split("\n---") {
        if let Some(index) = document.lines().position(names_kind).filter(|_| !may_tolerate(document, helpers)) {
            return sources.line(template, lines_before + index + 1);
        }
        lines_before += document.matches('\n').count() + 1;
    }
    None
}

/// Looks in the text and in every named template that it leads to.
fn may_tolerate(document: &str, helpers: &HashMap<&str, Vec<&str>>) -> bool {
    let (mut pending, mut seen) = (vec![document], HashSet::new());
    while let Some(text) = pending.pop() {
        if MAY_TOLERATE.is_match(text) {
            return true;
        }
        let called = CALL.captures_iter(text).filter_map(|found| found.get(1)).map(|name| name.as_str());
        pending.extend(called.filter(|name| seen.insert(*name)).filter_map(|name| helpers.get(name)).flatten());
    }
    false
}
