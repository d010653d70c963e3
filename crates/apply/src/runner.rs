//! Follows and starts the Jobs that have a rule for when they run. [`crate::runs`] says why in this order.

use opwright_manifest::ObjectId;
use serde_json::Value as Json;

use crate::reader::detail_for;
use crate::{Applier, End, Entry, Error, ObjectSet, RunState};

/// A resource's annotations have little room.
const LONGEST_CAUSE: usize = 200;
const WENT: &str = "it was deleted before its end was seen, and is not run again";

/// Writes that start Jobs or let them expire. None may be sent before the set's [`crate::Runs`] are stored.
pub struct Starts(Vec<(ObjectId, Json)>);

impl Starts {
    /// Whether there is nothing to send.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Applier<'_> {
    /// Takes into the set's runs what the cluster shows of them. It comes after [`Self::note_ends`].
    pub async fn follow_runs(&mut self, set: &mut ObjectSet) -> Result<(), Error> {
        for position in 0..set.inventory.len() {
            let entry = &set.inventory[position];
            let live = match entry.run {
                Some(_) if entry.inherited => self.reader.find(&entry.id).await?,
                Some(_) => self.reader.observe(&entry.id).await?,
                None => continue,
            };
            let live = live.filter(|live| self.identity.owns(entry, live));
            set.record_run(set.unrecorded_run(entry, live.as_deref()));
        }
        for position in 0..set.runs.0.len() {
            if set.runs.0[position].end.is_none() {
                set.runs.0[position].end = self.end_of_run(set, position).await?;
            }
        }
        set.settle_runs();
        Ok(())
    }

    async fn end_of_run(&mut self, set: &ObjectSet, position: usize) -> Result<Option<End>, Error> {
        let (run, id) = (&set.runs.0[position], set.runs.0[position].id());
        let entry = match set.entries().find(|entry| entry.id == id) {
            Some(entry) => entry.clone(),
            None if id.namespace == self.identity.name.namespace => Entry::new(id),
            // Whoever edits the resource could have written this record.
            None => return Ok(None),
        };
        let (wakers, name) = (&self.reader.informers.wakers, (&entry.id).into());
        let (state, exists) = match self.reader.find(&entry.id).await? {
            Some(live) if self.identity.owns(&entry, &live) && run.is(&live) => (live.run.clone(), true),
            Some(_) => (None, false),
            None => (wakers.last_seen_of_job(&self.identity.owner.uid, &name), false),
        };
        Ok(match state {
            Some(RunState::Succeeded) => Some(End::Succeeded),
            Some(RunState::Failed(cause)) => {
                Some(End::Failed(self.describe(&cause).chars().take(LONGEST_CAUSE).collect()))
            }
            _ => (!exists).then(|| End::Failed(WENT.into())),
        })
    }

    /// Records the Jobs that have been created to be run. Store the set's runs, and then [start](Self::start) them.
    pub async fn record_runs(&mut self, set: &mut ObjectSet) -> Result<Starts, Error> {
        let mut starts = Vec::new();
        let is_concerned = |entry: &&Entry| entry.run.is_some() || set.runs.get(&entry.id).is_some();
        for entry in set.entries().filter(is_concerned).cloned().collect::<Vec<_>>() {
            let live = self.reader.observe(&entry.id).await?;
            let Some(live) = live.filter(|live| self.identity.owns(&entry, live) && !live.is_deleting) else {
                continue;
            };
            let is_wanted = set.lists(&entry.id);
            set.record_run(set.run_to_record(&entry, &live).filter(|_| is_wanted));
            let is_replaced = is_wanted && entry.run.is_some() && set.run_of(&entry).is_none();
            let run = set.runs.get(&entry.id).filter(|run| run.is(&live) && !is_replaced);
            if let Some(mut patch) = live.launch.as_ref().zip(run).and_then(|(launch, run)| launch.next_patch(run)) {
                patch["metadata"]["uid"] = live.uid.to_string().into();
                starts.push((entry.id, patch));
            }
        }
        set.settle_runs();
        Ok(Starts(starts))
    }

    /// Sends the writes.
    pub async fn start(&mut self, starts: Starts) -> Result<(), Error> {
        for (id, patch) in &starts.0 {
            let Some(resource) = self.reader.resource_of(id) else { continue };
            match self.reader.writer().merge(&resource.path(&id.into()), patch, detail_for(id)).await {
                Ok(job) => drop(self.reader.wrote(id, &job).await),
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(Error::of("start", id)(error)),
            }
        }
        Ok(())
    }
}
