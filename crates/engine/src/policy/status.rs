//! What a policy's status should say. Every operator in the cluster writes to it, so each changes only its own
//! entry of `operators`, `Ready` depends on nothing but the policy, and [`Finding`] settles the other conditions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use opwright_cluster::Name;
use opwright_manifest::{Policy, items, text};
use serde_json::{Value as Json, json};

use super::finding::Finding;
use crate::{Condition, Conditions};

/// Whether every pod in the policy's namespaces obeys it. `status.violations` goes with it.
pub(super) const COMPLIANT: &str = "Compliant";
/// Whether the API server holds new pods to the policy.
pub(super) const ADMISSION: &str = "Admission";

/// By the type of the condition.
pub(super) type Findings = BTreeMap<&'static str, Finding>;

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

    /// The name under which this process reports what it finds, once it serves a kind.
    pub fn reporter(&self) -> Option<&str> {
        self.0.keys().next().map(AsRef::as_ref)
    }

    /// The status that the policy should have; none if it has it already. `told` is what was found the last time.
    pub fn status_for(&self, policy: &Json, findings: &Findings, told: &Findings) -> Option<Json> {
        let reporter = self.reporter()?;
        let (metadata, stored) = (&policy["metadata"], &policy["status"]);
        let generation = metadata["generation"].as_i64();
        let mut conditions = Conditions::of(policy);
        conditions.set(match Policy::from_json(policy) {
            Ok(_) => Condition::new("Ready", true, "Enforced", "", generation),
            Err(error) => Condition::new("Ready", false, "Invalid", error.to_string(), generation),
        });
        let mut violations = &stored["violations"];
        for (&kind, finding) in findings {
            let wanted = finding.condition(kind, generation, reporter);
            let is_shown = wanted.as_ref().is_some_and(|wanted| conditions.shows(wanted))
                && (kind != COMPLIANT || violations == finding.violations());
            let current = conditions.get(kind).filter(|stored| stored.observed_generation == generation);
            if current.is_some_and(|stored| is_shown || !finding.overrules(stored, reporter, told.get(kind))) {
                continue;
            }
            match wanted {
                Some(wanted) => conditions.set(wanted),
                None => conditions.remove(kind),
            }
            if kind == COMPLIANT {
                violations = finding.violations();
            }
        }
        let others = items(&stored["operators"]).iter().filter(|entry| !self.0.contains_key(text(&entry["name"])));
        let mut operators: Vec<Json> = others.cloned().chain(self.entries(text(&metadata["name"]))).collect();
        operators.sort_by(|a, b| text(&a["name"]).cmp(text(&b["name"])));

        let status = json!({
            "observedGeneration": generation, "conditions": conditions, "operators": operators, "violations": violations,
        });
        let is_stored = status.as_object()?.iter().all(|(field, value)| stored[field] == *value);
        (!is_stored).then_some(status)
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

        policy["status"] = tally.status_for(&policy, &Findings::new(), &Findings::new()).unwrap();
        assert_eq!(policy["status"]["operators"], json!([{"name": "ours", "resources": 2, "workloads": 3}, theirs]));
        assert_eq!(tally.status_for(&policy, &Findings::new(), &Findings::new()), None);
    }

    /// One operator's view of a policy.
    struct Operator(Tally, Findings);

    impl Operator {
        fn named(name: &str) -> Self {
            let mut tally = Tally::default();
            tally.claim(&name.into());
            Self(tally, Findings::new())
        }

        /// Says whether it wrote.
        fn finds(&mut self, policy: &mut Json, count: Option<u64>) -> bool {
            let known = |count| Finding::Known {
                holds: count == 0,
                reason: "Counted",
                message: String::new(),
                violations: json!({"count": count}),
            };
            let unknown = Finding::Unknown { reason: "CannotTell", message: String::new() };
            let findings = Findings::from([(COMPLIANT, count.map_or(unknown, known))]);
            let status = self.0.status_for(policy, &findings, &self.1);
            self.1 = findings;
            status.map(|status| policy["status"] = status).is_some()
        }
    }

    #[test]
    fn operators_that_see_different_things_do_not_take_turns() {
        let policy = &mut json!({
            "apiVersion": Policy::API_VERSION, "kind": Policy::KIND, "metadata": {"name": "p", "generation": 1},
            "spec": {"namespaces": ["*"]},
        });
        let [mut blind, mut first, mut second] = ["blind", "first", "second"].map(Operator::named);
        assert!(blind.finds(policy, None) && first.finds(policy, Some(1)) && second.finds(policy, Some(2)));
        assert!(!blind.finds(policy, None) && !first.finds(policy, Some(1)) && !second.finds(policy, Some(2)));
        assert!(first.finds(policy, Some(0)));
        assert_eq!(policy["status"]["violations"]["count"], 0);

        // It has restarted without the right.
        assert!(Operator::named("first").finds(policy, None));
        assert_eq!(policy["status"]["violations"], Json::Null);
        assert!(second.finds(policy, Some(2)));
        policy["metadata"]["generation"] = 2.into();
        assert!(blind.finds(policy, None));
        assert_eq!(policy["status"]["conditions"][1]["status"], "Unknown");
    }
}
