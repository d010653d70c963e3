//! A release that is open for one pass: its history, its objects, and the report so far. Each action borrows it.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Applier, Identity, Mode, Settings};
use opwright_cluster::{Catalog, Discovery, Waker};
use opwright_manifest::{Fingerprint, ObjectId, is_built_in};

use crate::history::History;
use crate::memo::RevisionMemo;
use crate::plan::{Plan, desired};
use crate::record::Body;
use crate::revision::Revision;
use crate::state::State;
use crate::{Error, Failure, Front, Memo, Published, Releases, Report, Step, Target, cascade};

/// How long a ResourceQuota takes to notice that a record has gone.
const UNTIL_COUNTED: Duration = Duration::from_millis(500);

/// Hand it to a [`crate::Reconciler`] or to [`crate::Actions`], or uninstall it.
pub struct Release<'a> {
    pub(crate) releases: &'a Releases,
    pub(crate) target: &'a Target,
    pub(crate) front: &'a dyn Front,
    pub(crate) objects: Applier<'a>,
    pub(crate) history: History<'a>,
    pub(crate) memo: &'a mut RevisionMemo,
    pub(crate) waker: Waker,
    pub(crate) report: Report,
    /// What a failure from here on is a failure of.
    pub(crate) step: Step,
    /// The published form of a revision whose body this pass has had in hand.
    pub(crate) published: Option<(u32, Published)>,
}

impl<'a> Release<'a> {
    /// `waker` is called whenever another pass is due, for as long as `memo` lives.
    pub fn new(
        releases: &'a Releases,
        target: &'a Target,
        front: &'a dyn Front,
        memo: &'a mut Memo,
        waker: &Waker,
    ) -> Self {
        Self::in_mode(Mode::Apply, (releases, target, front), memo, waker)
    }

    pub(crate) fn in_mode(
        mode: Mode,
        (releases, target, front): (&'a Releases, &'a Target, &'a dyn Front),
        memo: &'a mut Memo,
        waker: &Waker,
    ) -> Self {
        if !memo.objects.is_for(&target.owner.uid) {
            *memo = Memo::default();
        }
        let identity = Identity::new(target.owner.clone(), target.release.clone());
        let settings =
            Settings { mode, period: target.options.period, repairs_at_once: target.options.repairs_at_once };
        let mut objects =
            Applier::new((&releases.informers, &target.client), identity, settings, &mut memo.objects, waker);
        objects.reader.urgency = target.options.urgency.clone();
        Self {
            objects,
            history: History::new(releases, target, &mut memo.history),
            memo: &mut memo.revisions,
            waker: waker.clone(),
            report: Report::default(),
            step: Step::Reconcile,
            published: None,
            releases,
            target,
            front,
        }
    }

    /// Turns the end of an action into its report.
    pub(crate) fn conclude(&mut self, outcome: Result<(), Error>) -> Report {
        let is_whole = outcome.is_ok();
        match outcome {
            Ok(()) => {}
            Err(Error::Waiting(message)) => self.report.waiting = Some(message),
            Err(error) => {
                let needs_retry = error.is_retryable() && !matches!(error, Error::Failed(_) | Error::Retrying(_));
                self.report.failure = Some(Failure { step: self.step, message: self.describe(&error), needs_retry });
            }
        }
        let ending = self.objects.finish(is_whole, self.report.waiting.is_some() || self.report.unhealthy.is_some());
        ending.notices.into_iter().for_each(|notice| self.notice(notice));
        Report { again: ending.again, ..std::mem::take(&mut self.report) }
    }

    pub(crate) fn discovery(&self) -> &'a Arc<Discovery> {
        &self.releases.informers.discovery
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.discovery().catalog()
    }

    pub(crate) fn notice(&mut self, notice: String) {
        if !self.report.notices.contains(&notice) {
            self.report.notices.push(notice);
        }
    }

    /// Text fit for a status, an Event or a log.
    pub(crate) fn describe(&self, what: &impl Display) -> String {
        self.objects.describe(what)
    }

    pub(crate) fn learn_secrets(&mut self, body: &Body) {
        let secrets = &mut self.objects.reader.secrets;
        secrets.extend(&body.secrets());
        for earlier in &body.private.earlier_forms {
            secrets.extend(&earlier.secrets);
            secrets.add_object(&earlier.object);
        }
    }

    /// The cause of a custom kind's health is its controller's own text, which may quote anything it was given.
    pub(crate) async fn mask_cause(&mut self, revision: u32, id: &ObjectId, cause: &str) -> Result<String, Error> {
        if is_built_in(&id.group) {
            return Ok(cause.to_owned());
        }
        let raw = Fingerprint::of(cause);
        let masked = match self.memo.health_cause.take().filter(|known| known.0 == raw) {
            Some(known) => known.1,
            None => {
                let body = self.history.read_body(revision).await?;
                self.learn_secrets(&body);
                self.describe(&cause)
            }
        };
        self.memo.health_cause = Some(Box::new((raw, masked.clone())));
        Ok(masked)
    }

    /// The objects and hooks of a revision, as its chart wrote them.
    pub(crate) fn read_plan(&self, body: &Body) -> Result<Plan, Error> {
        let mut plan = Plan::with_tests(&body.record, &self.catalog(), |name| self.front.runs_test(name))?;
        plan.add_retained(&body.private.retained_keys);
        body.private.drawn.iter().for_each(|drawn| plan.note_plain(drawn));
        for earlier in &body.private.earlier_forms {
            let mut object = desired(earlier.object.clone(), &self.target.release, 0, &self.catalog())?;
            (object.source, object.entry.is_plain) = (earlier.source.clone(), earlier.is_plain);
            plan.earlier_forms.push(object);
        }
        Ok(plan)
    }

    /// Also learns the revision's secrets.
    pub(crate) fn published_form_of(&mut self, body: &Body) -> Published {
        let secrets = body.secrets();
        self.objects.reader.secrets.extend(&secrets);
        body.published(&secrets)
    }

    /// Settles what status shows of a revision whose body is in hand.
    pub(crate) fn publish(&mut self, revision: &mut Revision) {
        if let Some(body) = &revision.body {
            let published = self.published_form_of(body);
            revision.state.published = Published::fingerprint(&published.notes, &published.manifest);
            self.published = Some((revision.number(), published));
        }
    }

    /// Makes sure that the owner's deletion will be heard of, and how it was asked for.
    pub(crate) async fn announce(&mut self, state: &State) -> Result<(), Error> {
        let kinds = state.objects.entries().map(|entry| (entry.id.group.clone(), entry.id.kind.clone())).collect();
        self.front.announce(kinds).await.map_err(Error::of("add the finalizer to", &self.target.owner.id))?;
        cascade::keep_witness(self, state).await
    }

    /// For an object that a quota has no room for. Waits if the record of an old revision can give it its place.
    pub(crate) async fn make_way_for(&mut self, id: &ObjectId) -> Result<(), Error> {
        let competes = id.is("", "Secret") && id.namespace == self.target.storage_namespace;
        if !competes || !self.history.make_way().await? {
            return Ok(());
        }
        self.objects.forget(id);
        self.objects.again_in(UNTIL_COUNTED);
        Err(Error::Waiting(format!("the record of an old revision makes way for {id} in the namespace's quota")))
    }

    /// Puts what the revision has to say about its objects into the report.
    pub(crate) fn report_objects(&mut self, state: &State) {
        self.report.notices.extend(state.notices.iter().cloned().chain(state.objects.notices()));
        self.report.notices.extend(state.steered_notice(self.target));
        self.report.objects = state.objects.inventory.iter().map(|entry| entry.id.clone()).collect();
    }
}
