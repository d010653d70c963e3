//! The rules for an Ansible operator. Its tasks are read, never run.

mod fields;
mod names;
mod tasks;
mod uses;

use std::path::Path;

use opwright_manifest::POD_OVERRIDES_FIELD;

use crate::Report;
use crate::crd::{Crd, Version};
use crate::project::{Content, Entry};
use crate::rules::placement;

const WORKLOADS: [&str; 5] = ["deployments", "statefulsets", "daemonsets", "jobs", "cronjobs"];

pub(crate) fn check(
    root: &Path,
    entry: &Entry,
    crd: Option<Crd>,
    is_on_opwright: bool,
    is_read_elsewhere: &dyn Fn(&str) -> bool,
    content: &mut Content,
    report: &mut Report,
) {
    let reached = tasks::follow(root, entry, report);
    if let Some((crd, version)) = crd.and_then(|crd| Some((crd, crd.version(entry.text("version"))?))) {
        fields::check(crd, &version, entry, &reached, is_read_elsewhere, report);
        if !is_on_opwright || version.spec_schema()["properties"].get(POD_OVERRIDES_FIELD).is_none() {
            check_placement(crd, &version, &reached, report);
        }
    }
    content.is_whole &= reached.is_whole;
    content.text.extend(reached.texts.values().map(String::as_str));
    content.text.extend(reached.other_texts);
    content.files.extend(reached.texts.into_keys());
    content.needs.extend(reached.needs);
}

/// A CRD that keeps unknown fields offers whatever the tasks read.
fn check_placement(crd: Crd, version: &Version, reached: &tasks::Reached, report: &mut Report) {
    let schema = version.spec_schema();
    let is_open = !crd.prunes() || schema.is_null() || placement::can_place(schema);
    let mut texts = reached.texts.values().chain(&reached.other_texts);
    let is_passed_on = texts.any(|text| text.contains("oleration") || text.contains("ffinity"));
    let makes_pods =
        reached.needs.iter().any(|need| WORKLOADS.contains(&need.resource.as_str()) && need.verbs.len() > 1);
    match is_open {
        true if is_passed_on || !reached.is_whole || placement::can_place_inside(schema) => {}
        _ if makes_pods => report.add(placement::finding(crd, "has a task that applies them")),
        _ => placement::check(crd, report),
    }
}
