//! A release whose records and objects were restored from a backup into another namespace.

use opwright_manifest::Fingerprint;

use crate::renderer::relocated;
use crate::revision::Revision;
use crate::state::{Entry, FORMAT, Stage, State};
use crate::{Error, Front, Pass};

impl<F: Front> Pass<'_, F> {
    /// Gives such a revision a state that lists only the restored copies. Its manifest is for the old namespace, so it
    /// is never applied: a new revision is due instead.
    pub(crate) async fn notice_restore(&mut self, latest: &mut Revision) -> Result<(), Error> {
        let is_known = latest.stored.owner.as_deref() == Some(&self.target.owner.uid) && !self.awaits_migration(latest);
        if is_known {
            return Ok(());
        }
        let (from, to) = (self.body(latest).await?.record.namespace.clone(), &self.target.release.namespace);
        if from.is_empty() || from == *to {
            return Ok(());
        }
        // What lay outside the old namespace still belongs to the release there.
        let copies = |entries: &[Entry]| {
            let copy = |entry: &Entry| Entry {
                id: relocated(&entry.id, &from, to),
                body: Fingerprint::default(),
                fields: None,
                ..entry.clone()
            };
            entries.iter().filter(|entry| entry.id.namespace == from).map(copy).collect()
        };
        let old = &latest.state;
        latest.state = State {
            format: FORMAT,
            stage: if old.stage > Stage::Done { Stage::Delete } else { Stage::BeforeApply },
            inventory: copies(&old.inventory),
            stale: copies(&old.stale),
            is_install: old.is_install,
            rotation: old.rotation,
            steered: Some(Default::default()),
            restored_from: Some(from.clone()),
            ..State::default()
        };
        latest.is_restored = true;
        Ok(())
    }
}
