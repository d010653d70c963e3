//! On what terms a release holds an object, and what it therefore sends.

use opwright_cluster::{Client, Detail};
use opwright_manifest::{Fingerprint, ObjectId, managed, text};
use serde_json::{Value as Json, json};

use crate::child::{Child, Claim};
use crate::owner::{MANAGED_BY, OPERATOR_LABEL, SHARED, set_metadata};
use crate::plan::Planned;
use crate::rules::Ownership;
use crate::state::Entry;
use crate::{Error, Front, Pass};

const ATTEMPTS_TO_WITHDRAW: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tenure {
    Owner,
    /// One of the resources that the object lives for.
    Sharer,
    /// The object is somebody else's.
    Borrower,
}

impl<F: Front> Pass<'_, F> {
    pub(crate) fn is_ours(&self, entry: &Entry, live: &Child) -> bool {
        let claim = self.claim(live);
        claim == Claim::Ours || (claim == Claim::Unmarked && entry.inherited)
    }

    /// None for an object that is only ever borrowed, while there is none.
    pub(crate) fn tenure(
        &self,
        planned: &Planned,
        entry: &Entry,
        live: Option<&Child>,
    ) -> Result<Option<Tenure>, Error> {
        let ownership = planned.handling.ownership;
        let Some(live) = live else {
            return Ok(match ownership {
                Ownership::Borrowed => None,
                Ownership::Shared => Some(Tenure::Sharer),
                Ownership::Owned | Ownership::OwnedOrBorrowed => Some(Tenure::Owner),
            });
        };
        let (is_ours, is_bequest) = (self.is_ours(entry, live), self.is_predecessors(planned, live));
        let refusal = || Error::NotOurs(Box::new(entry.id.clone()));
        Ok(Some(match ownership {
            Ownership::Owned | Ownership::OwnedOrBorrowed
                if is_ours || self.may_take || (is_bequest && self.claim(live) == Claim::Unmarked) =>
            {
                Tenure::Owner
            }
            Ownership::Owned => return Err(refusal()),
            // The two operators would take the label that their watches go by from each other.
            _ if live.is_of_other_operator(&self.target.owner) => return Err(refusal()),
            Ownership::Shared if live.is_shared || is_ours || is_bequest => Tenure::Sharer,
            _ => Tenure::Borrower,
        }))
    }

    /// Whether the object bears the predecessor's label. One that we borrow may have got that label from us.
    pub(crate) fn is_predecessors(&self, planned: &Planned, live: &Child) -> bool {
        let Some(predecessor) = self.target.rules.predecessor.as_ref().filter(|_| live.sharers.is_empty()) else {
            return false;
        };
        let rendered = planned.json["metadata"]["labels"][MANAGED_BY].as_str();
        let rendered = rendered.filter(|_| self.target.rules.keeps_managed_by);
        let mut marks = predecessor.managed_by.iter().map(String::as_str).chain(rendered);
        marks.any(|mark| live.managed_by == Some(Fingerprint::of(mark)))
    }

    /// The field managers of the predecessor, for an object that is about to be adopted.
    pub(crate) fn earlier_managers(&self, live: &Child) -> &[String] {
        let predecessor = self.target.rules.predecessor.as_ref().filter(|_| !live.is_labelled_for(&self.target.owner));
        predecessor.map_or(&[], |predecessor| &predecessor.field_managers)
    }

    /// Each sharer is a field manager of its own, so that the API server keeps their parts apart.
    pub(crate) fn writer(&self, tenure: Tenure) -> Client {
        match tenure {
            Tenure::Owner => self.client().clone(),
            _ => self.client().as_manager(&format!("{}{}", managed::SHARER, self.target.owner.uid)),
        }
    }

    /// The object with the marks that go with the tenure.
    pub(crate) fn marked(&self, planned: &Planned, tenure: Tenure, live: Option<&Child>) -> Json {
        let (owner, id) = (&self.target.owner, &planned.entry.id);
        let mut object = match (tenure, &planned.unmarked) {
            (Tenure::Owner, _) | (_, None) => return planned.json.clone(),
            (Tenure::Borrower, _) if planned.entry.write == crate::Write::Once => identity(&planned.json),
            (_, Some(unmarked)) => unmarked.clone(),
        };
        set_metadata(&mut object, "labels", OPERATOR_LABEL, &owner.operator);
        if tenure == Tenure::Sharer {
            set_metadata(&mut object, "annotations", SHARED, "true");
            if planned.is_collectable {
                owner.add_reference(&mut object, id, false);
            }
        } else if let Some(live) = live {
            // With a UID, an apply cannot create what has just been deleted.
            object["metadata"]["uid"] = (*live.uid).into();
        }
        object
    }

    /// Takes our fields out of an object that we share or borrow. Returns false, having done nothing, if it is shared
    /// with nobody else and so is ours to delete.
    pub(crate) async fn withdraw(&mut self, id: &ObjectId) -> Result<bool, Error> {
        let Some(resource) = self.resource_of(id) else { return Ok(true) };
        let (writer, mut attempt) = (self.writer(Tenure::Sharer), 1);
        loop {
            let read = writer.get(&resource, &id.into(), Detail::Metadata).await.map_err(Error::of("read", id))?;
            let Some(live) = read else { return Ok(true) };
            if let Child { is_shared: true, sharers, .. } = Child::of(&live)
                && sharers.iter().all(|(uid, _)| **uid == self.target.owner.uid)
            {
                return Ok(false);
            }
            let mut nothing = identity(&live);
            (nothing["apiVersion"], nothing["kind"]) = (resource.api_version().into(), id.kind.as_str().into());
            // Were another sharer to leave at the same time, each would count on the other to stay.
            for field in ["uid", "resourceVersion"] {
                nothing["metadata"][field] = live["metadata"][field].clone();
            }
            let options =
                opwright_cluster::ApplyOptions { detail: Detail::Metadata, only_create: false, dry_run: false };
            match writer.apply(&resource, nothing, options).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS_TO_WITHDRAW => attempt += 1,
                outcome => return outcome.map(|_| true).map_err(Error::of("withdraw from", id)),
            }
        }
    }
}

fn identity(object: &Json) -> Json {
    let metadata = &object["metadata"];
    let mut identity = json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
    identity["metadata"] = json!({"name": metadata["name"]});
    if !text(&metadata["namespace"]).is_empty() {
        identity["metadata"]["namespace"] = metadata["namespace"].clone();
    }
    identity
}
