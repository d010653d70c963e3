//! Decides which edits share a round. That only saves time: a fault is found in any company, and reported alone.

use std::collections::BTreeSet;

use opwright_chart::ValuePath;
use opwright_explore::schema::{Slot, slot};
use opwright_explore::{Case, RELEASE_NAME, RELEASE_NAMESPACE, Subject, Trial};
use opwright_manifest::{ObjectId, built_in_kinds, items, text};
use serde_json::Value as Json;

use super::Run;
use super::dry_runs::Refusal;
use super::edits::{Edit, Spec, changes_between, value_at, with};
use crate::commands::test::objects::{Field, overlaps, rendered};
use crate::commands::test::pods;

const MOST_TOGETHER: usize = 48;
/// Keys below which Kubernetes allows no change, in some kind or other.
const FIXED_KEYS: [&str; 8] = [
    "selector",
    "volumeClaimTemplates",
    "serviceName",
    "podManagementPolicy",
    "roleRef",
    "clusterIP",
    "immutable",
    "loadBalancerClass",
];

pub fn is_fixed_key(keys: &[String]) -> bool {
    keys.iter().take(2).any(|key| FIXED_KEYS.contains(&key.as_str()))
}

/// Edits that are made at once.
pub struct Batch<'a> {
    pub edits: Vec<&'a Edit>,
    pub from: Trial,
    pub to: Trial,
    pub changes: BTreeSet<Field>,
}

impl<'a> Batch<'a> {
    pub fn of(chart: &Subject, edits: Vec<&'a Edit>) -> Self {
        let before = edits.iter().fold(edits[0].base.clone(), |spec, edit| with(spec, &edit.before));
        let after = edits.iter().fold(before.clone(), |spec, edit| with(spec, &edit.patch));
        let from = chart.run(Case { spec: before, ..Case::default() }, Some(&edits[0].from));
        let to = chart.run(Case { spec: after, ..Case::default() }, Some(&from));
        Self { changes: changes_between(&from, &to), edits, from, to }
    }

    pub fn is_rendered(&self) -> bool {
        self.from.errors.is_empty() && self.to.errors.is_empty()
    }

    /// Whether the edit still has its effect in this company.
    fn shows(&self, edit: &Edit) -> bool {
        edit.changes.iter().all(|own| self.changes.iter().any(|field| overlaps(own, field)))
    }

    /// Whether a second release would collide with this one, even under another name and in another namespace.
    pub fn has_fixed_names(&self) -> bool {
        [&self.from, &self.to].into_iter().flat_map(rendered).any(|(id, child)| {
            let is_its_own =
                id.name.contains(RELEASE_NAME) || id.name.contains(RELEASE_NAMESPACE) && id.name != RELEASE_NAMESPACE;
            let spec = &child.json["spec"];
            let has_address = text(&spec["clusterIP"]).contains('.')
                || items(&spec["ports"]).iter().any(|port| port["nodePort"].is_number());
            has_address || is_outside(&id) && !is_its_own
        })
    }
}

/// Whether a rendered object may lie outside the release's namespace. Of a custom kind, only its name tells.
fn is_outside(id: &ObjectId) -> bool {
    let built_in = built_in_kinds().find(|known| id.is(known.group, known.kind));
    !id.namespace.is_empty()
        || built_in
            .map_or(id.kind.starts_with("Cluster") || id.kind.ends_with("Constraints"), |known| !known.namespaced)
}

/// Whether one spec takes back or replaces something of the other's.
fn conflict(one: &Spec, other: &Spec) -> bool {
    one.iter().any(|(key, value)| match (value, other.get(key)) {
        (_, None) => false,
        (Json::Object(inner), Some(Json::Object(other))) => conflict(inner, other),
        (_, Some(other)) => value != other,
    })
}

fn fit(one: &Edit, other: &Edit) -> bool {
    let hides = |edit: &Edit, from: &Edit| {
        !value_at(&from.before, &edit.path).is_null() || !value_at(&from.patch, &edit.path).is_null()
    };
    one.base == other.base
        && !hides(one, other)
        && !hides(other, one)
        && [&one.before, &one.patch].iter().all(|own| !conflict(own, &other.before) && !conflict(own, &other.patch))
}

impl<'a> Run<'a> {
    /// Leaves out the edits whose made-up values the API server refuses.
    pub(super) fn plan(&self, edits: &'a [Edit]) -> Vec<Vec<&'a Edit>> {
        let (mut alone, mut together) = (Vec::new(), Vec::new());
        let mut stale = BTreeSet::new();
        for edit in edits {
            let may_matter = |(id, keys): &Field| {
                id.group.is_empty() || keys.is_empty() || keys.iter().any(|key| key.starts_with("volume"))
            };
            let whole = |trial| if edit.changes.iter().any(may_matter) { rendered(trial) } else { Default::default() };
            let (before, after) = (whole(&edit.from), whole(&edit.to));
            match &edit.refusal {
                Some(Refusal::Resource(cause)) => self.skip(edit, format!("the CRD refuses the value: {cause}")),
                Some(Refusal::Object(cause)) if edit.is_guess => {
                    self.skip(edit, format!("the made-up value is refused: {cause}"))
                }
                Some(Refusal::Start(cause)) => {
                    self.skip(edit, format!("what it takes effect under is refused: {cause}"))
                }
                Some(Refusal::Object(_)) => alone.push(vec![edit]),
                None if self.may_be_refused(edit) || pods::lost_claim(&before, &after).is_some() => {
                    alone.push(vec![edit])
                }
                // In company, another edit would restart the pods.
                None if pods::stale(&before, &after).into_iter().filter(|pair| stale.insert(pair.clone())).count()
                    > 0 =>
                {
                    alone.push(vec![edit])
                }
                None => together.push(edit),
            }
        }
        let mut rounds = Vec::new();
        while !together.is_empty() {
            let mut company: Vec<&Edit> = Vec::new();
            together.retain(|edit| {
                let joins = company.len() < MOST_TOGETHER && company.iter().all(|other| fit(edit, other));
                company.extend(joins.then_some(*edit));
                !joins
            });
            rounds.push(self.thin_out(company, &mut together));
        }
        rounds.append(&mut alone);
        rounds
    }

    /// Puts edits back until the chart renders the rest together, and each has its effect.
    fn thin_out(&self, mut company: Vec<&'a Edit>, left: &mut Vec<&'a Edit>) -> Vec<&'a Edit> {
        while company.len() > 1 {
            let batch = Batch::of(&self.chart, company.clone());
            let (shown, hidden): (Vec<&Edit>, Vec<&Edit>) =
                company.iter().partition(|edit| batch.is_rendered() && batch.shows(edit));
            if hidden.is_empty() {
                break;
            } else if shown.is_empty() {
                left.extend(company.split_off(company.len() / 2));
            } else {
                left.extend(hidden);
                company = shown;
            }
        }
        company
    }

    /// Whether the CRD has a rule for the setting, or it changes what Kubernetes seldom lets change.
    fn may_be_refused(&self, edit: &Edit) -> bool {
        let has_rule = |path: ValuePath| {
            let described = self.chart.schema.filter(|_| !path.0.is_empty()).map(|schema| slot(schema, &path));
            matches!(described, Some(Slot::Described(field)) if field["x-kubernetes-validations"].is_array())
        };
        let is_fixed = |(id, keys): &Field| match &keys[..] {
            [first, ..] if first == "metadata" => false,
            [] => false,
            _ if ["PersistentVolumeClaim", "StorageClass", "PriorityClass"].contains(&id.kind.as_str()) => true,
            _ if id.is("", "Service") => keys.iter().any(|key| key != "selector" && FIXED_KEYS.contains(&key.as_str())),
            _ => is_fixed_key(keys) && id.group != "policy",
        };
        edit.path.ancestry().any(has_rule) || edit.changes.iter().any(is_fixed)
    }
}
