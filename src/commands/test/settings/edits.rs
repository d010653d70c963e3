//! The edits worth making: one for each value of a setting that changes some object.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use indicatif::ProgressBar;
use opwright_chart::{Step, ValuePath};
use opwright_explore::{Case, Options, Subject, Trial, explore};
use opwright_manifest::{difference, overlay};
use serde_json::{Map, Value as Json};

use super::dry_runs::Refusal;
use crate::commands::test::objects::{Field, differences, rendered_beside};

pub type Spec = Map<String, Json>;

pub struct Edit {
    /// The setting, down to the list that holds it, if one does.
    pub path: ValuePath,
    /// The spec of the sample that it is made to.
    pub base: Spec,
    /// What must be set for the setting to have an effect.
    pub before: Spec,
    /// The setting, and the fields that the CRD requires beside it.
    pub patch: Spec,
    /// Some value is made up, so that a refusal may be right.
    pub is_guess: bool,
    pub changes: BTreeSet<Field>,
    pub from: std::sync::Arc<Trial>,
    pub to: Trial,
    pub refusal: Option<Refusal>,
}

impl Edit {
    /// The same edit with another value, if the chart renders that and it changes something.
    pub fn with_value(&self, chart: &Subject, value: Json) -> Option<Self> {
        let patch = with(self.patch.clone(), &nested(&self.path, value));
        let to =
            chart.run(Case { spec: with(self.from.case.spec.clone(), &patch), ..Case::default() }, Some(&self.from));
        let changes = Some(changes_between(&self.from, &to)).filter(|it| !it.is_empty() && to.errors.is_empty())?;
        let (path, base, before, from) = (self.path.clone(), self.base.clone(), self.before.clone(), self.from.clone());
        Some(Self { path, base, before, patch, is_guess: true, changes, from, to, refusal: None })
    }
}

/// The spec that has only this value.
fn nested(path: &ValuePath, value: Json) -> Spec {
    let spec = path.keys().rev().fold(value, |inner, key| Json::from_iter([(key, inner)]));
    spec.as_object().cloned().unwrap_or_default()
}

impl fmt::Display for Edit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "spec.{} = {}", self.path, value_at(&self.patch, &self.path))
    }
}

pub fn value_at<'s>(spec: &'s Spec, path: &ValuePath) -> &'s Json {
    let mut keys = path.keys();
    let first = keys.next().and_then(|key| spec.get(key)).unwrap_or_default();
    keys.fold(first, |value, key| &value[key])
}

pub fn with(mut spec: Spec, patch: &Spec) -> Spec {
    overlay(&mut spec, patch.clone());
    spec
}

fn added(before: &Spec, after: &Spec) -> Spec {
    difference(&before.clone().into(), &after.clone().into()).as_object().cloned().unwrap_or_default()
}

/// A setting as the exploration has changed it.
struct Candidate {
    path: ValuePath,
    sample: usize,
    before: Spec,
    patch: Spec,
    is_guess: bool,
}

/// Also says whether the exploration was cut short.
pub fn find(chart: &Subject, only: &[String], bar: &ProgressBar) -> (Vec<Edit>, bool) {
    let only: Vec<_> = only.iter().map(|path| ValuePath::of_keys(path.strip_prefix("spec.").unwrap_or(path))).collect();
    let progress = |done: usize, left: usize| {
        bar.set_length((done + left) as u64);
        bar.set_position(done as u64);
    };
    let (mut candidates, mut least) = (Vec::new(), Spec::new());
    let found =
        explore(chart, &Options { progress: &progress, ..Options::default() }, &mut |trial, parent| match parent {
            None if trial.case.sample.is_none() => least = trial.case.spec.clone(),
            None => {}
            Some(parent) => candidates.extend(candidates_of(chart, trial, parent, &least)),
        });
    candidates.retain(|it| only.is_empty() || only.iter().any(|path| it.path.starts_with(path)));

    let (mut edits, mut tried, mut starts) = (Vec::new(), HashSet::new(), Vec::<std::sync::Arc<Trial>>::new());
    for Candidate { path, sample, before, patch, is_guess } in candidates {
        let identity = (path.clone(), value_at(&patch, &path).clone());
        if tried.contains(&identity) {
            continue;
        }
        let base = chart.samples[sample].clone();
        let spec = with(base.clone(), &before);
        let from = starts.iter().find(|start| start.case.spec == spec).cloned().unwrap_or_else(|| {
            let first = starts.first().map(|first| &**first);
            starts.push(chart.run(Case { spec: spec.clone(), ..Case::default() }, first).into());
            starts[starts.len() - 1].clone()
        });
        let to = chart.run(Case { spec: with(spec, &patch), ..Case::default() }, Some(&from));
        let changes = changes_between(&from, &to);
        // What the chart cannot render is for `check` to judge.
        if from.errors.is_empty() && to.errors.is_empty() && !changes.is_empty() {
            tried.insert(identity);
            edits.push(Edit { path, base, before, patch, is_guess, changes, from, to, refusal: None });
        }
    }
    (edits, found.is_cut_short)
}

pub fn changes_between(from: &Trial, to: &Trial) -> BTreeSet<Field> {
    differences(&rendered_beside(from, Some(to)), &rendered_beside(to, Some(from)))
}

fn candidates_of(chart: &Subject, trial: &Trial, parent: &Trial, least: &Spec) -> Vec<Candidate> {
    let case = &trial.case;
    let is_another_cluster = !case.apis.is_empty() || case.settings.iter().any(|it| chart.is_setting(&it.path));
    if is_another_cluster || case.is_upgrade || !trial.errors.is_empty() || !parent.errors.is_empty() {
        return Vec::new();
    }
    // What grew from the least resource is tried on the first sample, which is known to install.
    let root = case.sample.map_or(least, |sample| &chart.samples[sample]);
    let (before, whole) = (added(root, &parent.case.spec), added(&parent.case.spec, &case.spec));
    let new = &case.settings[parent.case.settings.len()..];
    let is_made_up = |setting: &opwright_explore::Setting| setting.is_guess && !setting.path.0.is_empty();
    let names_another = |path: &ValuePath| chart.extras.name_fields.contains(&path.to_string());
    let candidates = new.iter().filter(|it| !names_another(&it.path)).map(|setting| {
        let path = ValuePath(setting.path.0.iter().take_while(|step| **step != Step::Item).cloned().collect());
        let patch = if new.len() == 1 { whole.clone() } else { nested(&path, value_at(&case.spec, &path).clone()) };
        let is_guess = case.settings.iter().any(is_made_up);
        Candidate { path, sample: case.sample.unwrap_or(0), before: before.clone(), patch, is_guess }
    });
    candidates.collect()
}
