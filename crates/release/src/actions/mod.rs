//! Helm's actions, for a front end that chooses each of them itself, as Flux does. It asks how the latest revision
//! stands, gives one command, and asks again.

mod diff;
mod latest;

use std::time::Duration;

use opwright_apply::now;
use opwright_manifest::Fingerprint;

pub use latest::{Action, Latest, Phase, Snapshot};

use crate::draft::numbering;
use crate::hooks::{self, Hooks};
use crate::refusal::Refusal;
use crate::revise::{Reason, Reviser};
use crate::revision::{Revision, Status};
use crate::rollout::Rollout;
use crate::state::Stage;
use crate::{ActionOptions, ChartSource, Error, Release, Report, Step, Tests, Values, migrate, planner};

/// What to do next with a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Takes the latest revision further, or looks after it if it is deployed.
    Proceed,
    /// Installs or upgrades: makes a new revision, even of the same inputs.
    Revise,
    /// Makes a new revision with the content of this one.
    RollBack(u32),
    /// Runs the test hooks of the deployed revision.
    Test,
}

/// The options of each action.
pub struct ActionsOptions {
    /// For a first revision, and for one that follows an uninstall.
    pub install: ActionOptions,
    /// For any other new revision.
    pub upgrade: ActionOptions,
    /// For [`Command::RollBack`].
    pub rollback: ActionOptions,
    /// For each test hook.
    pub test_timeout: Duration,
    /// Whether a record that Helm wrote is known to have been post-rendered as ours would be.
    pub trusts_record: bool,
}

impl ActionsOptions {
    fn of(&self, action: Action) -> &ActionOptions {
        match action {
            Action::Install => &self.install,
            Action::Upgrade => &self.upgrade,
            Action::Rollback => &self.rollback,
        }
    }
}

/// One pass over a release whose front end decides each step.
pub struct Actions<'a> {
    /// The release, which can also be uninstalled.
    pub release: Release<'a>,
    source: &'a ChartSource,
    values: &'a Values,
    options: &'a ActionsOptions,
}

impl<'a> Actions<'a> {
    /// `source` and `values` are what the release should be made from.
    pub fn new(
        mut release: Release<'a>,
        source: &'a ChartSource,
        values: &'a Values,
        options: &'a ActionsOptions,
    ) -> Self {
        release.objects.reader.secrets.extend(&values.secrets);
        Self { release, source, values, options }
    }

    /// Until a revision is to be made, the source's chart may be an outline, with just the real one's name, version and
    /// CRDs' names. This gives the real one.
    pub fn render_from(&mut self, source: &'a ChartSource) {
        self.source = source;
    }

    /// The latest revision before this one that was deployed.
    pub fn deployed_before(&self, revision: u32) -> Option<u32> {
        self.release.history.deployed_before(revision)
    }

    /// None if there is no release. The error is fit for a status.
    pub async fn latest(&mut self) -> Result<Option<Latest>, String> {
        let read = latest::read(&mut self.release, self.source, self.values, self.options.trusts_record).await;
        let read = read.map_err(|error| self.release.describe(&error))?;
        Ok(read.map(|(revision, is_in_sync)| Latest::of(&revision, is_in_sync, &self.release.history)))
    }

    /// Reads a revision's record. The error is fit for a status.
    pub async fn snapshot(&mut self, revision: u32) -> Result<Snapshot, String> {
        let read = self.release.history.read_body(revision).await;
        let snapshot = read.and_then(|body| Ok(Snapshot::of(self.release.read_plan(&body)?, body, &self.source.chart)));
        snapshot.map_err(|error| self.release.describe(&error))
    }

    /// A revision that fails says so in its [`Latest`]. The report's failure is of something that will be retried.
    pub async fn run(&mut self, command: Command) -> Report {
        let outcome = Box::pin(self.carry_out(command)).await;
        self.release.conclude(outcome)
    }

    async fn carry_out(&mut self, command: Command) -> Result<(), Error> {
        let read = latest::read(&mut self.release, self.source, self.values, self.options.trusts_record).await?;
        if command != Command::Revise && read.as_ref().is_some_and(|(_, is_in_sync)| *is_in_sync) {
            self.release.memo.refusals = Default::default();
        }
        let mut latest = read.map(|(latest, _)| latest);
        if let Some(latest) = &mut latest {
            Box::pin(migrate::migrate(&mut self.release, latest)).await?;
        }
        let made = match (command, &mut latest) {
            (Command::Revise, latest) => self.revise(latest.as_mut()).await,
            (Command::RollBack(number), Some(latest)) => {
                let (release, options) = (&mut self.release, &self.options.rollback);
                Ok(Some(Reviser { release, source: self.source, options }.roll_back(latest, number).await?))
            }
            _ => Ok(None),
        };
        let (step, mut predecessor) = (self.release.step, None);
        let made = made.map(|new| predecessor = new.and_then(|new| latest.replace(new)));
        let Some(revision) = latest.as_mut().filter(|latest| !latest.is_restored) else { return made };
        // Whatever is wrong with the new inputs, a deployed revision of ours is still looked after.
        let goes_on = match made {
            Ok(()) => revision.status() == Status::Deployed || revision.status().is_pending(),
            Err(_) => revision.status() == Status::Deployed && revision.stored.state.is_some(),
        };
        let mut outcome = Ok(());
        if goes_on {
            let options = self.options.of(revision.state.action());
            outcome = Rollout { release: &mut self.release, options }.run(revision, predecessor).await;
        }
        if command == Command::Test && outcome.is_ok() {
            outcome = self.test(revision).await;
        }
        self.release.report_objects(&revision.state);
        self.release.step = step;
        made.and(outcome)
    }

    /// None while a hook of an unfinished revision is at work and within its timeout.
    async fn revise(&mut self, latest: Option<&mut Revision>) -> Result<Option<Revision>, Error> {
        let release = &mut self.release;
        if let Some(pending) = latest.as_deref().filter(|latest| latest.status().is_pending()) {
            let timeout = self.options.of(pending.state.action()).timeout;
            let running = pending.state.hooks.running.as_ref().filter(|it| hooks::time_left(it, timeout).is_some());
            if hooks::is_at_work(release, running).await? {
                return Ok(None);
            }
        }
        let is_install = numbering(&release.history, latest.as_deref(), Reason::Asked).is_install;
        let options = self.options.of(if is_install { Action::Install } else { Action::Upgrade });
        release.step = if is_install { Step::Install } else { Step::Upgrade };
        let (record, settings) = (latest.as_ref().map(|latest| &latest.stored.uid), &release.target.options);
        let consent = (settings.rotation, settings.may_recreate);
        let attempt = Fingerprint::of(&(self.source.inputs(self.values), release.front.overrides(), record, consent));
        release.memo.refusals.forget_other_than(attempt);
        let is_way_clearer = release.memo.refusals.is_way_clearer(&mut release.objects).await?;
        let earlier = match release.memo.refusals.latest.take() {
            Some(refusal) if !refusal.is_due() && !is_way_clearer => return Err(refusal.uphold(release)),
            earlier => earlier,
        };
        match (Reviser { release, source: self.source, options }).revise(latest, self.values, Reason::Asked).await {
            Err(error) if !matches!(error, Error::Waiting(_)) => {
                Err(Refusal::new(release, attempt, &error, earlier.as_deref(), true).uphold(release))
            }
            outcome => outcome.map(Some),
        }
    }

    async fn test(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let release = &mut self.release;
        if revision.state.tests.replace(Tests::Running).is_none() {
            let plan = planner::current_plan_of(release, revision).await?;
            revision.state.note_hooks(&plan);
            revision.state.enter(Stage::Done);
        }
        let mut hooks = Hooks { release, timeout: self.options.test_timeout };
        let outcome = match Box::pin(hooks.run(revision)).await {
            Ok(()) => Ok(Tests::Passed),
            Err(error) if error.is_final() => {
                hooks.give_up(revision).await.map(|()| Tests::Failed(hooks.release.describe(&error)))
            }
            Err(error) => Err(error),
        };
        if let Ok(verdict) = &outcome {
            revision.state.enter(Stage::Done);
            revision.state.since = (*verdict != Tests::Passed).then(now);
            revision.state.tests = Some(verdict.clone());
        }
        release.history.save(revision).await?;
        outcome.map(drop)
    }
}
