//! Makes one finding of those that have one cause.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::{Finding, Rule, Severity, listed};

/// Of the findings that share a cause, keeps the gravest with the smallest resource, and names the others' places in it.
pub(crate) fn merged<C: Ord>(findings: impl IntoIterator<Item = (C, Finding)>) -> Vec<Finding> {
    let mut groups: BTreeMap<C, Vec<Finding>> = BTreeMap::new();
    for (cause, finding) in findings {
        groups.entry(cause).or_default().push(finding);
    }
    groups.into_values().map(one_of).collect()
}

/// Merges the findings that say the same of different places. Each input that was not read stays a finding of its own.
pub(crate) fn merge_equal(findings: &mut Vec<Finding>) {
    let with_cause = |finding: Finding| {
        let own_file = matches!(finding.rule, Rule::Unreadable | Rule::Incomplete).then(|| finding.place.file.clone());
        ((finding.rule, finding.message.clone(), own_file), finding)
    };
    *findings = merged(findings.drain(..).map(with_cause));
    findings.sort_by(|left, right| left.order().cmp(&right.order()));
}

fn one_of(mut group: Vec<Finding>) -> Finding {
    let size = |finding: &Finding| finding.resource.as_ref().map_or(0, |resource| resource.to_string().len());
    group.sort_by_cached_key(|finding| (finding.severity != Severity::Error, size(finding)));
    let mut first = group.remove(0);
    let mut others = BTreeSet::from_iter(group.iter().map(|other| (Path::new(&other.place.file), other.place.line)));
    let own = Path::new(&first.place.file);
    others.remove(&(own, first.place.line));
    if !others.is_empty() {
        let shared = own.ancestors().skip(1).find(|folder| others.iter().all(|(file, _)| file.starts_with(folder)));
        let name = |(file, line): &(&Path, usize)| {
            format!("{}:{line}", shared.and_then(|folder| file.strip_prefix(folder).ok()).unwrap_or(file).display())
        };
        let (count, noun) = (others.len(), if others.len() == 1 { "place" } else { "places" });
        first.message += &format!("; likewise in {count} other {noun}: {}", listed(others.iter().map(name)));
    }
    first
}
