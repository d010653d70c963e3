//! `dead-field` for what a watch entry needs its CRD to store: old paths of the spec, and a status template's fields.

use std::collections::BTreeSet;

use opwright_chart::ValuePath;
use opwright_explore::schema::{self, Slot};
use opwright_explore::{MADE_UP, Trial, values};

use super::Served;
use crate::{Report, Rule};

/// Adds the topmost fields that the status template printed in this trial and that the CRD prunes.
pub(super) fn note_pruned_status(served: &Served, trial: &Trial, pruned: &mut BTreeSet<ValuePath>) {
    let Some((_, version)) = served.crd.as_ref().filter(|(crd, version)| crd.prunes() && version.schema.is_object())
    else {
        return;
    };
    let printed = trial.statuses.iter().flatten();
    for (key, value) in
        printed.filter(|(key, value)| !value.is_null() && !["conditions", "notices"].contains(&key.as_str()))
    {
        for path in values::leaves(value, &ValuePath::of_keys("status").key(key)) {
            if let Slot::Pruned(length) = schema::slot(version.schema, &path) {
                let top = ValuePath(path.0[..length].to_vec());
                pruned.extend(top.keys().all(|key| !key.contains(MADE_UP)).then(|| top.clone()));
            }
        }
    }
}

pub(super) fn check(served: &Served, pruned_status: &BTreeSet<ValuePath>, report: &mut Report) {
    let Some((crd, version)) = &served.crd else { return };
    for path in pruned_status {
        let message = format!("the status template prints {path}, but the CRD of {} prunes it", crd.kind());
        let help =
            "set `x-kubernetes-preserve-unknown-fields: true` on the status, as `opwright create api --force` does";
        report.add(Rule::DeadField.error(version.place(path.keys()), message, help));
    }
    let Some(described) = served.schema() else { return };
    for old in served.extras.renamed.iter().map(|rename| ValuePath::of_keys(&rename.old)) {
        if matches!(schema::slot(described, &old), Slot::Pruned(_)) {
            let message = format!("the watch renames spec.{old}, but the CRD of {} prunes it before that", crd.kind());
            let help = "keep the old field in the CRD's schema, as `opwright create api --force` does";
            report.add(Rule::DeadField.error(version.place(["spec"].into_iter().chain(old.keys())), message, help));
        }
    }
}
