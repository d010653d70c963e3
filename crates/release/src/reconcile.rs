//! Keeps a release as its resource asks: makes a revision whenever one is due, and retries until it is deployed.

use std::sync::Arc;
use std::time::Instant;

use opwright_apply::{Data, HealthOptions};
use opwright_cluster::Propagation;
use opwright_manifest::Health;
use serde_json::{Map, Value as Json};

use crate::decide::{Decider, unsettled_notice};
use crate::render::Templates;
use crate::revise::Reviser;
use crate::revision::Revision;
use crate::rollout::Rollout;
use crate::staging::{Course, Stager};
use crate::state::Stage;
use crate::uninstall::Uninstall;
use crate::{
    ActionOptions, ChartSource, CrdPolicy, Deployed, Error, OnFailure, Options, Position, Progress, Published, Release,
    Report, Step, UninstallOptions, Values, migrate, status_template, takeover,
};

/// One pass over a release that needs no other decision than its chart and its values, as under Operator SDK.
pub struct Reconciler<'a> {
    release: Release<'a>,
    source: &'a ChartSource,
    options: ActionOptions,
    /// Why the pass keeps the revision although the operator brings another edition.
    stay: Option<Progress>,
}

pub(crate) fn action_options(options: &Options) -> ActionOptions {
    ActionOptions {
        timeout: options.hook_timeout,
        runs_hooks: true,
        wait: None,
        takes_ownership: false,
        on_failure: OnFailure::Retry,
        crds: CrdPolicy::Upgrade,
    }
}

impl<'a> Reconciler<'a> {
    /// Nothing is read until it is asked for something.
    pub fn new(release: Release<'a>, source: &'a ChartSource) -> Self {
        Self { options: action_options(&release.target.options), release, source, stay: None }
    }

    /// Where the values could not be read, the release is kept as it stands and the report says why.
    pub async fn reconcile(&mut self, values: Result<&Values, String>) -> Report {
        values.iter().for_each(|values| self.release.objects.reader.secrets.extend(&values.secrets));
        let mut latest = None;
        let outcome = self.bring_up_to_date(&mut latest, values).await;
        let outcome = outcome.and(self.survey(latest.as_ref()).await);
        let is_ready = outcome.is_ok() && self.release.report.unhealthy.is_none();
        let placed = self.place(latest.as_mut(), is_ready).await;
        self.release.conclude(outcome.and(placed))
    }

    /// For a resource that is being deleted, which may go once the report is complete. `values` serve only where there
    /// is no record: to render delete hooks, and to find what a predecessor has left.
    pub async fn uninstall(&mut self, values: Option<&Values>) -> Report {
        let options = &self.release.target.options;
        let options = UninstallOptions {
            hook_timeout: options.hook_timeout,
            runs_hooks: !options.skips_delete_hooks,
            waits: options.waits_for_deletion || options.cascade == Propagation::Foreground,
            timeout: None,
            keeps_history: false,
            propagation: Propagation::Background,
        };
        let inputs = values.map(|values| (self.source, values));
        Box::pin(Uninstall { release: &mut self.release, options, data: Data::Delete }.run(inputs)).await
    }

    /// The notes and manifest of a revision that a report calls deployed.
    pub async fn published_form(&mut self, revision: u32) -> Result<Published, Error> {
        match self.release.published.take() {
            Some((number, published)) if number == revision => Ok(published),
            _ => self.release.history.read_body(revision).await.map(|body| self.release.published_form_of(&body)),
        }
    }

    /// The fields that the chart's named template prints, with secrets masked. `report` is its `.Report`.
    pub async fn own_status(
        &mut self,
        template: &str,
        values: &Values,
        report: Json,
    ) -> Result<Arc<Map<String, Json>>, String> {
        status_template::run(Templates::new(&mut self.release, self.source), template, values, report).await
    }

    /// When [`Self::own_status`] wants another pass.
    pub fn status_due(&self) -> Option<Instant> {
        self.release.objects.again()
    }

    async fn bring_up_to_date(
        &mut self,
        latest: &mut Option<Revision>,
        values: Result<&Values, String>,
    ) -> Result<(), Error> {
        let release = &mut self.release;
        release.step = Step::Install;
        if let Err(error) = release.history.read(release.front).await {
            release.report.is_unknown = error.cluster_cause().is_some();
            return Err(error);
        }
        if release.history.deployed().is_some() {
            release.step = Step::Reconcile;
        }
        let opened = async {
            takeover::wait_for_helm(release)?;
            takeover::latest(release).await
        }
        .await;
        *latest = opened.inspect_err(|_| release.report.is_unknown = release.history.deployed().is_some())?;
        if let Some(latest) = latest {
            Box::pin(migrate::migrate(release, latest)).await?;
        }
        if release.target.options.is_paused {
            let Some(revision) = latest else { return Ok(()) };
            release.follow_jobs(&mut revision.state).await?;
            let unfinished = || format!("revision {} stays unfinished during the pause", revision.number());
            return if revision.state.stage == Stage::Done { Ok(()) } else { Err(Error::Waiting(unfinished())) };
        }
        let decision = match values {
            Ok(values) => self.decide(latest.as_mut(), values).await,
            Err(message) => Err(Error::Input(message)),
        };
        let (release, options) = (&mut self.release, &self.options);
        let (decision_step, mut predecessor) = (release.step, None);
        let decided = decision.map(|new| predecessor = new.and_then(|new| latest.replace(new)));
        let Some(revision) = latest else { return decided };
        // What Helm left unfinished or uninstalled is not ours to finish unless it is what the resource asks for.
        let stage = revision.state.stage;
        if stage > Stage::Done || (revision.state.inputs.is_unknown() && stage != Stage::Done) {
            return decided;
        }
        // Whatever is wrong with the new inputs, the revision that stands is still looked after.
        let rolled_out = Rollout { release, options }.run(revision, predecessor).await;
        if revision.state.stage == Stage::BeforeApply {
            Box::pin(self.repair_deployed(revision)).await?;
        }
        if decided.is_err() {
            self.release.step = decision_step;
        }
        decided.and(rolled_out)
    }

    /// Returns the new revision, recorded but not yet applied, if one was due and the roll-out allows it.
    async fn decide(&mut self, mut latest: Option<&mut Revision>, values: &Values) -> Result<Option<Revision>, Error> {
        let (release, source, options) = (&mut self.release, self.source, &self.options);
        let course = match &release.target.options.staging {
            Some(staging) => {
                Box::pin(Stager { release, source, staging }.course(latest.as_deref_mut(), values)).await?
            }
            None => Course::Follow,
        };
        match (course, latest) {
            (Course::Stay(progress), _) => {
                self.stay = Some(progress);
                Ok(None)
            }
            (Course::RollBack(number), Some(latest)) => {
                release.step = Step::Upgrade;
                Box::pin(Reviser { release, source, options }.roll_back(latest, number)).await.map(Some)
            }
            (_, latest) => Decider { release, source, options }.decide(latest, values).await,
        }
    }

    /// Says in the report where the release stands in a roll-out. The others go by that only once it is stored.
    async fn place(&mut self, latest: Option<&mut Revision>, is_ready: bool) -> Result<(), Error> {
        let (release, source) = (&mut self.release, self.source);
        let Some(staging) = &release.target.options.staging else { return Ok(()) };
        let edition = latest.as_ref().and_then(|latest| latest.state.edition.as_ref());
        let version = edition.map(|edition| edition.version.clone());
        let position = |progress| Position { version: version.clone().unwrap_or_default(), progress };
        if let Some(Progress::Behind { is_healthy, .. }) = &mut self.stay {
            let is_finished = latest.as_ref().is_some_and(|latest| latest.state.stage == Stage::Done);
            *is_healthy = is_finished && release.report.unhealthy.is_none();
        }
        release.report.position = self.stay.map(position);
        let Some(latest) = latest.filter(|_| version.is_some()) else { return Ok(()) };
        if self.stay.is_none() {
            let earlier = latest.state.trial.clone();
            let progress = Stager { release, source, staging }.judge(latest, is_ready);
            if latest.state.trial != earlier || matches!(progress, Progress::OnTrial { .. }) {
                release.history.save(latest).await.inspect_err(|_| release.report.is_unknown = true)?;
            }
            release.report.position = Some(position(progress));
        }
        Stager { release, source, staging }.delete_stuck_pods(latest).await
    }

    /// While a revision waits for its first hooks, the objects are still those of the one before.
    async fn repair_deployed(&mut self, waiting: &Revision) -> Result<(), Error> {
        let history = &self.release.history;
        let Some(mut deployed) = history.deployed().map(|stored| history.open(stored)).transpose()?.flatten() else {
            return Ok(());
        };
        // An unfinished revision in between has changed some of them.
        // One with another resource's label may have been restored from another namespace.
        if deployed.number() + 1 == waiting.number() && deployed.stored.owner == waiting.stored.owner {
            let mut rollout = Rollout { release: &mut self.release, options: &self.options };
            rollout.repair(&mut deployed, |id| !waiting.state.left_to_hooks.contains(id)).await;
            self.release.history.save(&mut deployed).await?;
        }
        Ok(())
    }

    /// Fills the report with how things stand.
    async fn survey(&mut self, latest: Option<&Revision>) -> Result<(), Error> {
        let release = &mut self.release;
        if let Some(stored) = release.history.deployed() {
            let earlier;
            let deployed = match latest.filter(|latest| latest.number() == stored.number) {
                Some(latest) => Some(latest),
                None => {
                    earlier = release.history.open(stored)?;
                    earlier.as_ref()
                }
            };
            release.report.deployed = Some(Deployed {
                revision: stored.number,
                is_install: deployed.map_or(stored.number == 1, |deployed| deployed.state.is_install),
                published: deployed.map(|deployed| deployed.state.published).unwrap_or_default(),
            });
        }
        let Some(latest) = latest else { return Ok(()) };
        release.report_objects(&latest.state);
        if !release.target.options.is_paused && release.memo.unsettled == Some(latest.number()) {
            release.notice(unsettled_notice());
        }
        if let Some((id, mut health)) = release.objects.health(&latest.state.objects, &HealthOptions::default()).await?
        {
            if let Health::Failed(cause) | Health::Progressing(cause) = &mut health {
                *cause = release.mask_cause(latest.number(), &id, cause).await?;
            }
            release.report.unhealthy = Some((id, health));
        }
        Ok(())
    }
}
