//! Brings a release in the first format up to date, with no new revision. One that needs no change is not written.

use std::collections::BTreeSet;

use crate::record::Body;
use crate::revision::Revision;
use crate::state::{FORMAT, Stage};
use crate::{Error, Front, Pass};

impl<F: Front> Pass<'_, F> {
    pub(crate) fn awaits_migration(&self, latest: &Revision) -> bool {
        latest.state.format < FORMAT && self.memo.migrated.as_ref() != Some(&latest.stored.uid)
    }

    pub(crate) async fn migrate(&mut self, latest: &mut Revision) -> Result<(), Error> {
        if !self.awaits_migration(latest) || latest.is_restored || latest.state.stage > Stage::Done {
            return Ok(());
        }
        self.clean_earlier_records(latest.number()).await?;
        let (before, looks_up) = (serde_json::to_string(&latest.state).ok(), latest.state.looks_up);
        let has_secrets = latest.state.inventory.iter().any(|entry| entry.id.is("", "Secret"));
        let body = self.body(latest).await?;
        let mut has_changed = clean(body);
        if has_secrets && body.private.tape.is_empty() && !looks_up {
            body.private.drawn = Some(BTreeSet::new());
            has_changed = true;
        }
        latest.is_body_changed |= has_changed;
        self.publish(latest);
        if let Some(body) = &latest.body {
            latest.state.renew_at = self.renewal_of(body, &latest.state)?;
        }

        // Hooks, and objects that hold data, no longer have an owner reference. Neither has any beside a delete hook.
        let plan = self.plan(latest).await?;
        self.disown_all(plan.hooks.iter().map(|hook| &hook.object.entry.id)).await?;
        for entry in &mut latest.state.inventory {
            let Some(planned) = plan.objects.iter().find(|planned| planned.entry.id == entry.id) else { continue };
            entry.is_plain = planned.entry.is_plain;
            if !planned.is_collectable && !entry.keep && self.target.owner.can_own(&entry.id) && plan.is_current {
                *entry = entry.aimed_at(planned.entry.clone());
            }
        }
        if has_changed || latest.state.has_delete_hooks() || serde_json::to_string(&latest.state).ok() != before {
            latest.state.format = FORMAT;
            self.announce(&latest.state).await?;
            self.save(latest).await?;
        }
        self.memo.migrated = Some(latest.stored.uid.clone());
        Ok(())
    }

    async fn clean_earlier_records(&mut self, latest: u32) -> Result<(), Error> {
        for stored in self.history.clone().into_iter().filter(|stored| stored.number < latest) {
            let mut body = match self.read_body(stored.number).await {
                Err(Error::Unreadable { .. }) => continue,
                body => body?,
            };
            if clean(&mut body) {
                let state = self.open(&stored)?.map(|earlier| earlier.state);
                let has_state = state.is_some();
                let mut earlier = Revision::new(stored, state.unwrap_or_default(), Some(body));
                earlier.is_body_changed = true;
                self.write_record(&mut earlier, has_state).await?;
            }
        }
        Ok(())
    }
}

/// Takes out what a record must not hold, and says whether there was any.
fn clean(body: &mut Body) -> bool {
    body.drop_unprinted_secrets() | body.drop_private_files()
}
