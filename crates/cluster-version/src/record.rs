//! What is kept in the cluster of the platform: its release, its history and its inventory.

use std::collections::{BTreeMap, HashMap, HashSet};

use opwright_manifest::ObjectId;
use serde::{Deserialize, Serialize};

use crate::gates::Urgency;
use crate::history::History;
use crate::member::Member;
use crate::payload::{Capabilities, Filter, Payload};
use crate::plan::{Places, Plan};

/// The version of [`Record`] and of the stored payload. A later one is refused rather than misread.
pub const FORMAT: u32 = 1;

/// A release is accepted, and later completed, by one write of this. The status only shows it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    pub history: History,
    /// That of the latest entry of the history.
    pub payload: Option<StoredPayload>,
    /// The operator's, so that a comparison sees the manifests that it would.
    pub filter: Filter,
    pub capabilities: Capabilities,
    pub demands_signatures: bool,
    /// One for each object of the plan, in its order.
    pub shipped: Vec<Member>,
    pub retired: Vec<Retired>,
    /// The Unix time since which each ClusterOperator has held up this upgrade.
    pub awaited: BTreeMap<String, i64>,
    pub progress: Vec<Chain>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredPayload {
    pub digest: String,
    pub parts: usize,
}

/// An object that the payload no longer ships, and that may still exist.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub member: Member,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    /// It stays until an upgrade completes.
    Dropped,
    Due,
    Tombstoned,
    Deleting,
}

/// How far the manifests of one level and component have got.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Chain {
    /// Empty for files outside the pattern of names.
    pub level: String,
    pub component: String,
    pub has_begun: bool,
    pub done: usize,
    pub total: usize,
    pub awaited: Vec<Awaited>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Awaited {
    pub id: ObjectId,
    pub api_version: String,
    #[serde(rename = "gravity")]
    pub urgency: Urgency,
    pub reason: String,
    pub cause: String,
}

impl Record {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match serde_json::from_slice(text).map_err(|error| error.to_string())? {
            Versioned { format: ..=FORMAT } => serde_json::from_slice(text).map_err(|error| error.to_string()),
            Versioned { format } => Err(format!("a later Opwright wrote it, in format {format}")),
        }
    }

    /// Those that are on, those that are asked for, and those under which the payload files an object that we manage.
    pub fn capabilities_for(&self, payload: &Payload, places: &Places, asked: &Capabilities) -> Capabilities {
        let managed: HashSet<&ObjectId> = self.shipped.iter().map(Member::id).collect();
        let mut enabled: Capabilities = self.capabilities.union(asked).cloned().collect();
        // An object that some manifest still ships needs no other.
        let covered: HashSet<ObjectId> =
            payload.enabled(&enabled).map(|(_, manifest)| places.of(&manifest.id)).collect();
        for (_, manifest) in payload.enabled(&payload.known_capabilities).filter(|(_, each)| !each.is_tombstone()) {
            let id = places.of(&manifest.id);
            if managed.contains(&id) && !covered.contains(&id) {
                enabled.extend(manifest.capabilities().map(str::to_owned));
            }
        }
        enabled
    }

    /// Makes the plan's objects the shipped ones. What is applied as the plan says stays so, and nothing is forgotten.
    pub fn aim_at(&mut self, plan: &Plan) {
        let wanted = || plan.objects.iter().map(|object| &object.member);
        if self.shipped.len() == plan.objects.len()
            && self.shipped.iter().zip(wanted()).all(|(old, new)| old.is_same_as(new))
        {
            return;
        }
        let mut known = std::mem::take(&mut self.retired);
        // It may be half deleted, or changed since.
        known.iter_mut().for_each(|retired| retired.member.apply_again());
        known.extend(self.shipped.drain(..).map(|member| Retired { member, fate: Fate::Dropped }));
        // Once its kind is known, an object may turn out to have another name. It must not then look dropped.
        known.iter_mut().for_each(|old| old.member.rename(plan.terms.places.of(old.member.id())));
        let by_id: HashMap<&ObjectId, &Member> = known.iter().map(|old| (old.member.id(), &old.member)).collect();
        self.shipped =
            wanted().map(|new| by_id.get(new.id()).map_or_else(|| new.clone(), |old| old.aimed_at(new))).collect();
        let mut listed: HashSet<ObjectId> = wanted().map(|member| member.id().clone()).collect();
        known.retain(|old| listed.insert(old.member.id().clone()));
        self.retired = known;
    }

    pub fn complete(&mut self) {
        self.history.complete();
        self.awaited.clear();
        self.retired
            .iter_mut()
            .filter(|retired| retired.fate == Fate::Dropped)
            .for_each(|retired| retired.fate = Fate::Due);
    }
}

#[cfg(test)]
mod tests {
    use opwright_cluster::Resource;

    use super::*;
    use crate::payload::tests::object;
    use crate::plan::tests::plan;

    #[test]
    fn every_object_that_was_ever_shipped_is_listed_once_and_due_only_after_a_completion() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..20 {
            let (mut record, mut ever) = (Record::default(), BTreeMap::new());
            for _ in 0..6 {
                let names: Vec<_> = ["a", "b", "c", "d", "e"].into_iter().filter(|_| random.bool()).collect();
                let text: String =
                    names.iter().map(|name| object("Secret", name, &format!("v: '{}'", random.u8(..2)))).collect();
                record.aim_at(&plan(&[&text], &[]));
                ever.values_mut().for_each(|fate: &mut Option<Fate>| *fate = fate.or(Some(Fate::Dropped)));
                ever.extend(names.iter().map(|name| (name.to_string(), None)));
                if random.bool() {
                    record.complete();
                    ever.values_mut().for_each(|fate| *fate = fate.and(Some(Fate::Due)));
                }
                let shipped = record.shipped.iter().map(|member| (member.id().name.clone(), None));
                let mut listed: Vec<_> = shipped
                    .chain(record.retired.iter().map(|it| (it.member.id().name.clone(), Some(it.fate))))
                    .collect();
                listed.sort_by(|a, b| a.0.cmp(&b.0));
                assert_eq!(listed, Vec::from_iter(ever.clone()));
            }
        }
    }

    #[test]
    fn an_object_whose_kind_turns_out_to_have_no_namespace_is_not_retired() {
        let text = "{apiVersion: x.io/v1, kind: Late, metadata: {name: a, namespace: stray}}";
        let mut record = Record::default();
        record.aim_at(&plan(&[text], &[]));
        record.aim_at(&plan(&[text], &[Resource::built_in("x.io/v1", "Late", false)]));
        assert_eq!((record.shipped[0].id().to_string(), record.retired.len()), ("Late a".to_owned(), 0));
    }

    #[test]
    fn filing_a_managed_object_under_a_capability_switches_that_on() {
        let needing =
            |name, capabilities| object("Secret", name, &format!("capability.openshift.io/name: {capabilities}"));
        let mut record = Record::default();
        record.aim_at(&plan(&[&object("Secret", "old", "")], &[]));
        let next = plan(&[&needing("old", "A+B"), &needing("new", "C")], &[]);
        let enabled = record.capabilities_for(next.payload(), &next.terms.places, &Capabilities::new());
        assert_eq!(Vec::from_iter(enabled), ["A", "B"]);
    }

    #[test]
    fn format_1_is_read_as_it_was_written() {
        let stored = serde_json::json!({
            "format": 1,
            "history": [{
                "state": "Completed", "version": "1.0.0", "image": "a", "verified": false,
                "startedTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:01:00Z",
            }],
            "payload": {"digest": "sha256:0", "parts": 1},
            "filter": {"profile": "p", "exclude": null, "featureSet": "Default", "featureGates": ["G"]},
            "capabilities": ["A"], "demandsSignatures": true, "awaited": {"dns": 5},
            "shipped": [{"kind": "Secret", "namespace": "n", "name": "a", "body": "00000000000000a1", "fields": "00000000000000b1"}],
            "retired": [{"member": {"kind": "Namespace", "name": "n", "body": "00000000000000a2"}, "fate": "due"}],
            "progress": [{"level": "10", "component": "dns", "hasBegun": true, "done": 1, "total": 1, "awaited": []}],
        });
        let record = Record::parse(stored.to_string().as_bytes()).unwrap();
        assert_eq!(serde_json::json!(record), stored);
    }

    #[test]
    fn a_later_format_is_refused() {
        let error = Record::parse(br#"{"format": 2, "shipped": "elsewhere"}"#).err().unwrap();
        assert_eq!(error, "a later Opwright wrote it, in format 2");
    }
}
