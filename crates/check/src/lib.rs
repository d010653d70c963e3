//! Finds the defects of an operator without running it: in a project, a chart, a bundle or plain manifests.
//!
//! It reads files and, if it may, remote bases. What a live cluster holds is handed in as a [`Snapshot`].

mod ansible;
mod chart;
mod crd;
mod dockerfile;
mod finding;
mod go;
mod input;
mod live;
mod object;
pub mod output;
mod previous;
mod project;
mod repeats;
mod rules;
mod suppress;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use opwright_manifest::Policy;
use opwright_manifest::listed;
use regex::Regex;

pub use finding::{Finding, Place, Rule, Test};
pub use input::Input;
use input::Unit;
pub use live::{Reservation, Snapshot, crd_changes};
pub use opwright_explore::Options as Limits;
pub use opwright_yaml::Severity;

type Json = serde_json::Value;
type Map = serde_json::Map<String, Json>;

#[derive(Default)]
pub struct Settings<'a> {
    pub policies: Vec<Arc<Policy>>,
    /// The release before this one, for `crd-upgrade` and `missing-rbac`.
    pub previous: Vec<Input>,
    /// A list of suppressions, besides those in the folders that are checked.
    pub ignore_file: Option<PathBuf>,
    pub cluster: Option<Snapshot>,
    /// For each folder that has a Kustomize tree. Its purpose is not read.
    pub kustomize: opwright_project::kustomize::Options,
    /// For the exploration of each chart.
    pub limits: Limits<'a>,
}

#[derive(Debug, Default)]
pub struct Report {
    /// In the order of their places.
    pub findings: Vec<Finding>,
    /// Each with the reason that was given.
    pub suppressed: Vec<(Finding, String)>,
    /// The CPU that a live cluster's pods reserve, most first.
    pub reservations: Vec<Reservation>,
    pub objects: usize,
    pub renders: usize,
    pub tests: Vec<Test>,
    /// What an upgrade did that is no fault, such as a restart.
    pub notes: Vec<String>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Orders the findings, and sets aside those that a comment, a folder's list or `ignore_file` suppresses.
    pub fn conclude(&mut self, inputs: &[Input], ignore_file: Option<&std::path::Path>) {
        self.findings.sort_by(|left, right| left.order().cmp(&right.order()));
        self.findings.dedup_by(|later, earlier| later.order() == earlier.order());
        suppress::apply(inputs, ignore_file, self);
    }

    fn add(&mut self, finding: Finding) {
        self.findings.push(finding);
    }
}

pub fn check(inputs: &[Input], settings: &Settings) -> Report {
    // Deeply nested files need as much stack as renders do.
    opwright_explore::with_render_stack(|| {
        let mut report = Report::default();
        let units = input::read(inputs, &settings.kustomize, &mut report);
        units.iter().for_each(|unit| check_unit(unit, settings, &mut report));
        if !settings.previous.is_empty() {
            let previous = input::read(&settings.previous, &settings.kustomize, &mut report);
            previous::check(&previous, &units, settings, &mut report);
        }
        if let Some(cluster) = &settings.cluster {
            live::check(cluster, &units, settings, &mut report);
        }
        report.conclude(inputs, settings.ignore_file.as_deref());
        // It comes last, so that suppressing one place hides no other.
        repeats::merge_equal(&mut report.findings);
        report
    })
}

fn check_unit(unit: &Unit, settings: &Settings, report: &mut Report) {
    report.objects += unit.documents.len();
    let image = dockerfile::Image::of(unit, report);
    rules::probes::check(unit, image.as_ref(), report);
    rules::policy::check(unit, &settings.policies, report);
    rules::samples::check(unit, report);
    match &unit.layout {
        input::Layout::Project => project::check(unit, image.as_ref(), settings, report),
        input::Layout::Chart => {
            let documents = chart::check_alone(&unit.root, settings, report);
            let rendered = Unit { documents, layout: unit.layout, code: unit.code.clone(), ..Unit::default() };
            rules::probes::check(&rendered, None, report);
            rules::policy::check(&rendered, &settings.policies, report);
            check_crds(&rendered, report);
        }
        input::Layout::Manifests => {
            check_crds(unit, report);
            rules::home::check(unit, None, &|kind| unit.code.as_ref().is_none_or(|code| code.finalizes(kind)), report);
        }
    }
}

/// For a unit that does not say what it watches.
fn check_crds(unit: &Unit, report: &mut Report) {
    rules::usage::check(unit, report);
    let may_make_pods = |crd: &crd::Crd| unit.code.as_ref().is_none_or(|code| code.makes_unplaced_pods(crd.kind()));
    unit.crds().into_iter().filter(may_make_pods).for_each(|crd| rules::placement::check(crd, report));
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
