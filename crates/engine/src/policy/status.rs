//! What a policy's status should say. Every operator in the cluster writes to it, so each changes only its own
//! entry of `operators`, and the condition depends on nothing but the policy.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use opwright_cluster::Name;
use opwright_manifest::{Policy, items, text};
use serde_json::{Value as Json, json};

use crate::{Condition, Conditions};

/// How many of one resource's workloads each policy governs, by the policy's name.
pub(super) type Usage = BTreeMap<String, u64>;

/// For each of this process's entries, the resources that some policy governs.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<Arc<str>, HashMap<Name, Usage>>);

impl Tally {
    pub fn claim(&mut self, operator: &Arc<str>) -> &mut HashMap<Name, Usage> {
        self.0.entry(operator.clone()).or_default()
    }

    /// Says whether that is news.
    pub fn record(&mut self, operator: &Arc<str>, resource: &Name, usage: Usage) -> bool {
        let resources = self.claim(operator);
        if usage.is_empty() {
            return resources.remove(resource).is_some();
        }
        resources.insert(resource.clone(), usage.clone()) != Some(usage)
    }

    /// The status that the policy should have; none if it has it already.
    pub fn status_for(&self, policy: &Json) -> Option<Json> {
        let (metadata, stored) = (&policy["metadata"], &policy["status"]);
        let generation = metadata["generation"].as_i64();
        let mut conditions = Conditions::of(policy);
        conditions.set(match Policy::from_json(policy) {
            Ok(_) => Condition::new("Ready", true, "Enforced", "", generation),
            Err(error) => Condition::new("Ready", false, "Invalid", error.to_string(), generation),
        });
        let others = items(&stored["operators"]).iter().filter(|entry| !self.0.contains_key(text(&entry["name"])));
        let mut operators: Vec<Json> = others.cloned().chain(self.entries(text(&metadata["name"]))).collect();
        operators.sort_by(|a, b| text(&a["name"]).cmp(text(&b["name"])));

        let status = json!({"observedGeneration": generation, "conditions": conditions, "operators": operators});
        (status != *stored).then_some(status)
    }

    /// An operator with nothing under the policy has no entry.
    fn entries(&self, policy: &str) -> impl Iterator<Item = Json> {
        self.0.iter().filter_map(move |(operator, resources)| {
            let counts: Vec<u64> = resources.values().filter_map(|usage| usage.get(policy).copied()).collect();
            let workloads: u64 = counts.iter().sum();
            (workloads > 0).then(|| json!({"name": operator, "resources": counts.len(), "workloads": workloads}))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_changes_its_own_entry_and_then_rests() {
        let theirs = json!({"name": "theirs", "resources": 9, "workloads": 9});
        let mut policy = json!({
            "apiVersion": Policy::API_VERSION, "kind": Policy::KIND, "metadata": {"name": "p", "generation": 1},
            "spec": {"namespaces": ["*"]}, "status": {"operators": [theirs, {"name": "ours", "resources": 7}]},
        });
        let (mut tally, ours) = (Tally::default(), Arc::from("ours"));
        assert!(tally.record(&ours, &Name::new("a", "one"), Usage::from([("p".into(), 2)])));
        assert!(tally.record(&ours, &Name::new("a", "two"), Usage::from([("p".into(), 1), ("q".into(), 5)])));
        assert!(!tally.record(&ours, &Name::new("a", "one"), Usage::from([("p".into(), 2)])));

        policy["status"] = tally.status_for(&policy).unwrap();
        assert_eq!(policy["status"]["operators"], json!([{"name": "ours", "resources": 2, "workloads": 3}, theirs]));
        assert_eq!(tally.status_for(&policy), None);
    }
}
