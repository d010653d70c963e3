//! `crd-upgrade` for the versions of one CRD: without a webhook, nothing converts the fields in which they differ.

use opwright_chart::{Step, ValuePath};
use opwright_manifest::crd::{self, keeps_unknown, member, properties};
use opwright_watches::Rename;

use crate::crd::{Crd, Version};
use crate::{Json, Report, Rule};

const HELP: &str = "give every version the same fields, and list a field's old name under `renamed` in the watch";

/// Holds each served version against the stored one. `old` is the previous release's CRD.
pub(crate) fn check(old: Option<Crd>, new: Crd, renamed: &[Rename], report: &mut Report) {
    let strategy = |crd: Crd| crd.spec()["conversion"]["strategy"].as_str().map(str::to_owned);
    // Kustomize often adds the webhook, so the old CRD's counts unless the new one says otherwise.
    if strategy(new).or(old.and_then(strategy)).is_some_and(|strategy| strategy == "Webhook") {
        return;
    }
    let Some(stored) = stored_version(new).and_then(|name| new.version(name)) else { return };
    for other in new.versions().iter().filter(|other| other.is_served && other.name != stored.name) {
        let was_stored = old.and_then(stored_version) == Some(other.name);
        let mut pair = Pair { crd: new, other, stored: &stored, was_stored, renamed, report };
        pair.compare(&ValuePath::default(), other.spec_schema(), stored.spec_schema());
    }
}

fn stored_version(crd: Crd<'_>) -> Option<&str> {
    crd::versions(&crd.document.object).into_iter().find(|version| version.is_stored).map(|version| version.name)
}

struct Pair<'a, 'r> {
    crd: Crd<'a>,
    other: &'r Version<'a>,
    stored: &'r Version<'a>,
    /// The harm to what the previous release stored in `other` is told of already.
    was_stored: bool,
    renamed: &'r [Rename],
    report: &'r mut Report,
}

impl Pair<'_, '_> {
    fn compare(&mut self, path: &ValuePath, other: &Json, stored: &Json) {
        let (other_name, stored_name) = (self.other.name, self.stored.name);
        if other == stored || other.is_null() || stored.is_null() {
            return;
        }
        if let Some((one, another)) = other["type"].as_str().zip(stored["type"].as_str()).filter(|(a, b)| a != b) {
            if !self.was_stored {
                self.tell(
                    self.other,
                    path,
                    &format!("is of type {one} in {other_name} but {another} in {stored_name}"),
                    true,
                );
            }
            return;
        }
        let prunes = self.crd.prunes();
        let is_closed = |schema: &Json| prunes && !keeps_unknown(schema);
        for (key, field) in properties(other) {
            let (path, only) = (path.key(key), format!("is in {other_name} but not in {stored_name}"));
            match member(stored, key) {
                Some(twin) => self.compare(&path, field, twin),
                None if is_closed(stored) && self.was_stored => {}
                None if is_closed(stored) => {
                    self.tell(self.other, &path, &format!("{only}, which stores it, so it is lost"), true)
                }
                None if self.is_renamed(&path) => {}
                None => self.tell(self.other, &path, &only, false),
            }
        }
        for (key, _) in properties(stored).filter(|(key, _)| is_closed(other) && member(other, key).is_none()) {
            let what = format!("is in {stored_name} but not in {other_name}, so a write through that version loses it");
            self.tell(self.stored, &path.key(key), &what, false);
        }
        self.compare(&path.then(Step::Item), &other["items"], &stored["items"]);
    }

    fn is_renamed(&self, path: &ValuePath) -> bool {
        let mut old_paths = self.renamed.iter().map(|rename| ValuePath::of_keys(&rename.old));
        old_paths.any(|old| path.starts_with(&old) || old.starts_with(path))
    }

    fn tell(&mut self, version: &Version, path: &ValuePath, what: &str, is_error: bool) {
        let field = format!("spec.{path}");
        let message =
            format!("nothing converts the versions of {}, yet {} {what}", self.crd.name(), field.trim_end_matches('.'));
        let place = version.place(["spec"].into_iter().chain(path.keys()));
        self.report.add(Rule::CrdUpgrade.warning(place, message, HELP).error_if(is_error));
    }
}
