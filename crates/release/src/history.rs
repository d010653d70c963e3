//! A release's revisions as a whole: finding them, whose they are, and keeping them few.

use std::sync::Arc;

use opwright_cluster::{Detail, Name, Query};

use crate::revision::{Revision, Status, Stored};
use crate::state::State;
use crate::{Error, Front, Pass};

const LONGEST_NAME: usize = 53;

pub(crate) fn check_name(release: &Name) -> Result<(), Error> {
    if release.name.len() > LONGEST_NAME { Err(Error::NameTooLong(release.name.clone())) } else { Ok(()) }
}

impl<F: Front> Pass<'_, F> {
    /// Fills `self.history`, oldest first, and checks that the release is ours to work on.
    pub(crate) async fn read_history(&mut self) -> Result<(), Error> {
        let (releases, release) = (self.releases, &self.target.release);
        check_name(release)?;
        let namespace = self.target.storage_namespace();
        let (cache, filled) = releases.records.of(&releases.secrets, namespace, Detail::Metadata).await;
        let mut history = cache.starting_with(&self.record_name(""));
        self.memo.records = Some(cache);
        let deleted = &mut self.memo.deleted_records;
        deleted.retain(|uid| history.iter().any(|stored| stored.uid == *uid));
        history.retain(|stored| *stored.release == release.name && !deleted.contains(&stored.uid));
        history.sort_by_key(|stored| stored.number);
        // The watch sees only records with our label.
        if filled.is_err() || self.memo.distrusts_history || history.last().is_none_or(|last| last.state.is_none()) {
            let query = Query {
                resource: releases.secrets.clone(),
                namespace: namespace.to_owned(),
                labels: format!("owner=helm,name={}", release.name),
                detail: Detail::Metadata,
            };
            history = self.client().list(&query).await?.iter().map(|secret| Arc::new(Stored::of(secret))).collect();
            history.sort_by_key(|stored| stored.number);
            self.memo.distrusts_history = false;
        }
        history.iter().try_for_each(|stored| self.check_owner(stored))?;
        self.history = history;
        Ok(())
    }

    fn check_owner(&self, stored: &Stored) -> Result<(), Error> {
        let owner = &self.target.owner;
        let other = stored.owner.as_deref().filter(|uid| *uid != owner.uid);
        let rival =
            self.target.supervision.as_ref().zip(other).and_then(|(terms, uid)| terms.supervisor.owner_with(uid));
        let reason = match (&stored.controller, &stored.operator) {
            _ if let Some(rival) = rival => format!("belongs to {rival}"),
            (Some((group, kind)), _) if !owner.id.is(group, kind) => format!("belongs to a {kind} of that name"),
            (None, Some(operator)) if **operator != owner.operator => format!("belongs to the operator of {operator}"),
            _ => return Ok(()),
        };
        Err(Error::NameTaken { name: self.target.release.name.clone(), reason })
    }

    pub(crate) fn deployed(&self) -> Option<&Arc<Stored>> {
        self.history.iter().rfind(|stored| stored.status == Status::Deployed)
    }

    /// Brings the revisions before `latest` into line with it, and deletes those beyond the limit.
    pub(crate) async fn tidy_history(
        &mut self,
        latest: &Revision,
        mut predecessor: Option<Revision>,
    ) -> Result<(), Error> {
        let is_live = latest.status() == Status::Deployed;
        let serving = self.deployed().filter(|_| !is_live).map(|stored| stored.number);
        let most = self.target.supervision.as_ref().map_or(self.releases.max_history, |terms| terms.max_history);
        let mut excess = if most == 0 { 0 } else { self.history.len().saturating_sub(most) };
        for stored in self.history.clone().into_iter().filter(|stored| stored.number < latest.number()) {
            if Some(stored.number) == serving && stored.state.is_some() {
                continue;
            }
            if excess > 0 && Some(stored.number) != serving {
                excess -= 1;
                self.delete_record(&stored).await?;
                continue;
            }
            let body = predecessor.take_if(|known| known.number() == stored.number).and_then(|known| known.body);
            let mut earlier = Revision::new(stored, State::default(), body);
            match earlier.status() {
                Status::Deployed if is_live => earlier.set_status(Status::Superseded, None),
                status if status.is_pending() => {
                    earlier.set_status(Status::Failed, Some(format!("Overtaken by revision {}", latest.number())));
                }
                _ => {}
            }
            self.retire(&mut earlier).await?;
        }
        Ok(())
    }

    pub(crate) async fn delete_record(&mut self, stored: &Stored) -> Result<(), Error> {
        let id = self.record_id(stored.number);
        let deleted = self.client().delete(&self.releases.secrets, &(&id).into(), &stored.uid).await;
        self.history.retain(|other| other.number != stored.number);
        self.memo.deleted_records.extend(deleted.is_ok().then(|| stored.uid.clone()));
        deleted.map_err(Error::of("delete", &id))
    }
}
