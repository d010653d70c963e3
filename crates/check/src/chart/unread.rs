//! The fields that one release of a chart read, and that the next does not.

use std::collections::BTreeSet;

use opwright_chart::ValuePath;
use opwright_explore::{Options, Subject, explore};

use super::fields::{Fields, is_pruned};
use super::{Sources, report_if_cut_short};
use crate::{Place, Report};

/// The topmost paths that a resource could set for `old` and that have no effect on `new`. Those that the new CRD
/// prunes are left to the comparison of the CRDs.
pub(crate) fn unread_since(
    old: &Subject,
    new: &Subject,
    limits: &Options,
    place: &Place,
    report: &mut Report,
) -> BTreeSet<ValuePath> {
    let [old_sources, new_sources] = [old, new].map(|subject| Sources::of(subject.chart));
    let [old_found, new_found] = [old, new].map(|subject| explore(subject, limits, &mut |_, _| {}));
    // The check of the new chart reports on its own exploration.
    report_if_cut_short(old.chart, &old_found, place, report);
    let (before, after) = (Fields::new(old, &old_sources, &old_found), Fields::new(new, &new_sources, &new_found));
    let is_pruned_by = |subject: &Subject, path: &ValuePath| subject.schema.is_some_and(|it| is_pruned(it, path));
    let old_names = old.extras.renamed.iter().map(|rename| ValuePath::of_keys(&rename.old));
    let used = before.settable().chain(old_names.filter(|path| !before.is_dead(path)));
    let is_lost = |path: &ValuePath| after.is_dead(path) || new.is_overridden(&new.extras.current_path(path));
    used.filter(|path| !is_pruned_by(old, path) && !is_pruned_by(new, path))
        .filter_map(|path| path.ancestry().skip(1).find(is_lost))
        .collect()
}
