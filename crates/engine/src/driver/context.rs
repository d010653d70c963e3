//! What one pass may do to its own resource.

use std::sync::Arc;
use std::time::Instant;

use opwright_cluster::{Error, Name};
use opwright_manifest::Fingerprint;
use serde::Serialize;

use super::{Content, MetadataEdit, Served, Subject};
use crate::{Backoff, Condition, Event, Refusal, Severity, StatusPatch};

/// One pass over one resource.
pub struct Context<C: Content> {
    pub served: Arc<Served<C>>,
    pub name: Name,
    /// As it was when the pass began.
    pub subject: Arc<Subject<C>>,
    pub(super) state: State,
    pub(super) requeue_at: Option<Instant>,
}

/// What the driver itself remembers of a resource.
#[derive(Default)]
pub(super) struct State {
    pub backoff: Option<Backoff>,
    pub is_finalized: bool,
    /// The intent of the last status, with the resource version that came of it. A CRD's schema may drop part of what
    /// we write, and without this we would write it for ever.
    written: Fingerprint,
    /// By type of condition, what the last Warning said.
    warned: Vec<(&'static str, Fingerprint)>,
}

impl<C: Content> Context<C> {
    pub(super) fn new(served: Arc<Served<C>>, name: Name, subject: Arc<Subject<C>>, state: State) -> Self {
        Self { served, name, subject, state, requeue_at: None }
    }

    /// For a pass that no driver runs, on a [host for previews](crate::Host::for_preview). None if the resource is
    /// not known.
    pub fn for_preview(served: &Arc<Served<C>>, name: &Name) -> Option<Self> {
        Some(Self::new(served.clone(), name.clone(), served.subject(name)?, State::default()))
    }

    /// The latest version that is known, with our own writes; none if the resource is gone.
    pub fn latest(&self) -> Option<Arc<Subject<C>>> {
        self.served.subject(&self.name).filter(|latest| latest.uid == self.subject.uid)
    }

    /// Asks for the next pass by this time, if there is one. The earliest time wins.
    pub fn requeue_at(&mut self, at: Option<Instant>) {
        self.requeue_at = self.requeue_at.into_iter().chain(at).min();
    }

    /// How many passes in a row before this one have failed and were retried with backoff.
    pub fn failures(&self) -> u32 {
        self.state.backoff.map_or(0, |backoff| backoff.failures)
    }

    /// Adds one of our finalizers, unless the resource has it.
    pub async fn add_finalizer(&self, finalizer: &str) -> Result<(), Error> {
        let edit = |_: &Subject<C>| MetadataEdit { add_finalizer: Some(finalizer), ..MetadataEdit::default() };
        self.served.edit_metadata(&self.name, &self.subject.uid, edit).await
    }

    /// Removes all of ours. The driver does so after a cleanup; a front end that has more to do afterwards calls this.
    pub async fn remove_finalizers(&mut self) -> Result<(), Error> {
        if self.state.is_finalized {
            return Ok(());
        }
        let ours = || self.served.finalizers.iter().map(String::as_str).collect();
        let edit = |_: &Subject<C>| MetadataEdit { remove_finalizers: ours(), ..MetadataEdit::default() };
        match self.served.edit_metadata(&self.name, &self.subject.uid, edit).await {
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.state.is_finalized = self.subject.is_deleting,
        }
        Ok(())
    }

    /// Whether the resource is being deleted, and our finalizers have been removed.
    pub fn is_finalized(&self) -> bool {
        self.state.is_finalized
    }

    /// Whether [`Self::write_status`] would do nothing, as neither the intent nor the resource has changed since.
    pub fn is_status_current(&self, intent: &impl Serialize) -> bool {
        self.latest().is_none_or(|latest| self.state.written == written(intent, &latest))
    }

    /// Writes the patch that `edit` gives for the latest version, if it gives one. A pass may do so more than once.
    ///
    /// `intent` is all that `edit` depends on besides the resource. If the API server refuses the status, `edit` is
    /// asked once more with the reason, and may give a plainer one. A resource that is gone is no error.
    pub async fn write_status(
        &mut self,
        intent: &impl Serialize,
        edit: impl Fn(&Subject<C>, Option<Refusal>) -> Option<StatusPatch>,
    ) -> Result<(), Error> {
        if self.is_status_current(intent) {
            return Ok(());
        }
        let (served, name) = (&*self.served, &self.name);
        let send = |refusal| {
            let edit = &edit;
            served.write(name, &self.subject.uid, move |subject| {
                let patch = edit(&subject, refusal)?;
                Some(async move { patch.send(&served.host.client, &served.resource, name, &subject.resource_version).await })
            })
        };
        let mut outcome = send(None).await;
        if let Some(refusal) = outcome.as_ref().err().and_then(Refusal::of)
            && self.latest().is_some_and(|latest| edit(&latest, Some(refusal)) != edit(&latest, None))
        {
            outcome = send(Some(refusal)).await;
        }
        match outcome {
            Ok(shown) => self.state.written = written(intent, &shown),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Logs and records an Event for something that this pass did.
    pub async fn record(&self, event: Event<'_>) {
        event.log();
        self.record_unlogged(event).await;
    }

    /// Records an Event that the log does not need.
    pub async fn record_unlogged(&self, event: Event<'_>) {
        self.served.publish(&self.name, &self.subject.uid, Some(&self.subject), event).await;
    }

    /// Records a Warning when a condition of this type first tells of trouble, or of other trouble than before, rather
    /// than at every retry or restart. None says that the trouble is over.
    pub async fn warn_if_new(&mut self, kind: &'static str, trouble: Option<&Condition>) {
        let warned = &mut self.state.warned;
        let earlier = warned.iter().position(|(known, _)| *known == kind).map(|index| warned.swap_remove(index).1);
        let Some(trouble) = trouble else { return };
        let said = Fingerprint::of(&(&trouble.reason, &trouble.message));
        warned.push((kind, said));
        if earlier != Some(said) && !self.subject.conditions().shows(trouble) {
            let event =
                Event { severity: Severity::Warning, reason: &trouble.reason, message: trouble.message.clone() };
            self.record(event).await;
        }
    }
}

fn written<C>(intent: &impl Serialize, shown: &Subject<C>) -> Fingerprint {
    Fingerprint::of(&(intent, &shown.resource_version))
}
