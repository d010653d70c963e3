//! `crd-upgrade`: changes to a CRD that would refuse or lose the objects that a cluster already stores.

use opwright_chart::Chart;
use opwright_manifest::crd::{Location, breaking_changes};
use opwright_project::Document;

use crate::crd::Crd;
use crate::input::{Layout, Unit};
use crate::{Place, Report, Rule};

pub fn check(previous: &[Unit], current: &[Unit], report: &mut Report) {
    let (old_documents, new_documents) = (crd_documents(previous), crd_documents(current));
    let mut seen = std::collections::HashSet::new();
    for old in old_documents.iter().filter_map(Crd::of).filter(|old| seen.insert(old.name())) {
        match new_documents.iter().filter_map(Crd::of).find(|new| new.name() == old.name()) {
            Some(new) => compare(old, new, report),
            None => {
                let message =
                    format!("{} is no longer shipped, so its objects would be left without an operator", old.name());
                report.add(Rule::CrdUpgrade.warning(
                    old.place(),
                    message,
                    "keep it for a release, and tell users how to move their objects",
                ));
            }
        }
    }
}

fn crd_documents(units: &[Unit]) -> Vec<Document> {
    let of_unit = |unit: &Unit| match unit.layout {
        Layout::Chart => Chart::open(&unit.root).map(|chart| crate::chart::crd_documents(&chart)).unwrap_or_default(),
        _ => unit.crds().into_iter().map(|crd| crd.document.clone()).collect(),
    };
    units.iter().flat_map(of_unit).collect()
}

pub(crate) fn compare(old: Crd, new: Crd, report: &mut Report) {
    for change in breaking_changes(&old.document.object, &new.document.object) {
        let place = match change.location {
            Location::Field(field) => Place::of(new.document, field),
            Location::Schema { version, keys } => new.version(version).map_or_else(|| new.place(), |it| it.place(keys)),
        };
        report.add(Rule::CrdUpgrade.error(place, change.message, change.help).error_if(change.is_certain));
    }
}
