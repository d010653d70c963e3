//! The rules for an Ansible operator. Its tasks are read, never run.

mod fields;
mod names;
mod tasks;

use std::path::Path;

use crate::Report;
use crate::crd::Crd;
use crate::project::{Content, Entry};

pub(crate) fn check(root: &Path, entry: &Entry, crd: Option<Crd>, content: &mut Content, report: &mut Report) {
    let reached = tasks::follow(root, entry, report);
    if let Some((crd, version)) = crd.and_then(|crd| Some((crd, crd.version(entry.text("version"))?))) {
        fields::check(crd, &version, entry, &reached, report);
    }
    content.is_whole &= reached.is_whole;
    content.text.extend(reached.texts.values().map(String::as_str));
    content.text.extend(reached.other_texts);
    content.files.extend(reached.texts.into_keys());
    content.needs.extend(reached.needs);
}
