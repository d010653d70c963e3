//! One pass over one release.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_chart::Chart;
use opwright_cluster::{Cache, Client, Name, Propagation, Waker};
use opwright_manifest::{Fingerprint, ObjectId, Secrets, Shape};
use serde_json::{Map, Value as Json};

use crate::backoff::Backoff;
use crate::child::{Child, Children, Claim, Claimant};
use crate::record::Body;
use crate::revision::{Revision, Stored};
use crate::{Error, Failure, Manner, Memo, Owner, Published, Releases, Report, Rules, Step, Supervision};

/// How often a release that is not ready is looked at when its children cannot be watched.
const POLL: Duration = Duration::from_secs(5);
/// The annotation of a resource that lets objects which hold data be pruned.
pub const PRUNE_DATA: &str = "opwright.dev/prune-data";
/// The annotation of a resource whose every new text draws its generated secrets anew.
pub const ROTATE: &str = "opwright.dev/rotate";
const LONGEST_MESSAGE: usize = 4000;

pub struct Target {
    pub release: Name,
    pub owner: Owner,
    pub chart: Arc<Chart>,
    pub rules: Arc<Rules>,
    pub options: Options,
    pub supervision: Option<Supervision>,
}

impl Target {
    pub(crate) fn storage_namespace(&self) -> &str {
        self.supervision.as_ref().map_or(&self.release.namespace, |terms| &terms.storage_namespace)
    }
}

#[derive(Default)]
pub struct Options {
    pub is_paused: bool,
    /// Drift is repaired when it is seen, rather than once a period.
    pub repairs_at_once: bool,
    /// How often to look at what is not watched.
    pub period: Duration,
    pub hook_timeout: Duration,
    /// An object whose immutable field changed may be deleted and created.
    pub may_recreate: bool,
    /// An upgrade overwrites changed objects whole.
    pub replaces: bool,
    pub waits_for_deletion: bool,
    pub skips_delete_hooks: bool,
    /// Objects that hold data may be pruned.
    pub prunes_data: bool,
    /// Of the text that asks for the generated secrets to be drawn anew.
    pub rotation: Option<Fingerprint>,
    /// What the owner's deletion asks for its dependents, as far as its finalizers still show it.
    pub cascade: Propagation,
}

#[derive(Clone, Default)]
pub struct Values {
    pub map: Arc<Map<String, Json>>,
    /// Those among them that are known to be secret.
    pub secrets: Secrets,
}

/// What a release needs from the front end that serves its owner.
pub trait Front: Send + Sync {
    /// Pod overrides and policy, for objects in these namespaces.
    fn shape(&self, namespaces: &BTreeSet<String>) -> impl Future<Output = Result<Shape, String>> + Send;

    /// Of the owner's own pod overrides: a change of shape without them comes from policy.
    fn overrides(&self) -> Fingerprint;

    /// Reserves the time at which a change of policy may reach this release.
    fn rollout_slot(&self) -> Instant;

    /// Makes sure that the owner outlives the release, and itself names these groups and kinds.
    fn announce(
        &self,
        kinds: BTreeSet<(String, String)>,
    ) -> impl Future<Output = Result<(), opwright_cluster::Error>> + Send;

    fn announced_kinds(&self) -> BTreeSet<(String, String)>;

    /// Whether the owner's status says that its release was deployed.
    fn was_deployed(&self) -> bool {
        false
    }

    /// The manifest in the owner's status.
    fn published_manifest(&self) -> impl Future<Output = Result<String, opwright_cluster::Error>> + Send;
}

pub struct Pass<'a, F> {
    pub(crate) releases: &'a Releases,
    pub(crate) target: &'a Target,
    pub(crate) front: &'a F,
    pub(crate) memo: &'a mut Memo,
    waker: Waker,
    pub(crate) report: Report,
    /// What a failure from here on is a failure of.
    pub(crate) step: Step,
    pub(crate) history: Vec<Arc<Stored>>,
    /// The secret values met so far.
    pub(crate) secrets: Secrets,
    /// The published form of a revision whose body this pass has had in hand.
    pub(crate) fresh: Option<(u32, Published)>,
    pub(crate) watched: Vec<Arc<Cache<Children>>>,
    pub(crate) polled: HashMap<ObjectId, Option<Arc<Child>>>,
    pub(crate) is_polling: bool,
    pub(crate) is_poll_due: bool,
    /// That of the supervised action under way.
    pub(crate) manner: Option<Manner>,
    /// Whether any object that exists may be adopted.
    pub(crate) may_take: bool,
    pub(crate) claimant: Claimant,
    /// Every object is read rather than taken from a watch, which may have fallen silent.
    pub(crate) distrusts_watches: bool,
}

impl<'a, F: Front> Pass<'a, F> {
    /// `waker` is called whenever another pass is due, for as long as `memo` lives.
    pub fn new(releases: &'a Releases, target: &'a Target, front: &'a F, memo: &'a mut Memo, waker: &Waker) -> Self {
        let uid = &target.owner.uid;
        if memo.registration.as_ref().is_none_or(|registration| registration.uid != *uid) {
            let registration = releases.wakers.register(uid, &target.release.namespace, waker.clone());
            *memo = Memo { registration: Some(registration), ..Memo::default() };
        }
        let is_poll_due = memo.last_poll.is_none_or(|last| last.elapsed() >= target.options.period);
        if is_poll_due {
            memo.last_poll = Some(Instant::now());
        }
        Self {
            releases,
            target,
            front,
            memo,
            waker: waker.clone(),
            report: Report::default(),
            step: Step::Reconcile,
            history: Vec::new(),
            secrets: Secrets::default(),
            fresh: None,
            watched: Vec::new(),
            polled: HashMap::new(),
            is_polling: false,
            is_poll_due,
            manner: None,
            may_take: false,
            claimant: Claimant { owner: target.owner.clone(), release: target.release.clone(), restored_from: None },
            distrusts_watches: false,
        }
    }

    /// The notes and manifest of a revision that a report calls deployed.
    pub async fn published_form(&mut self, revision: u32) -> Result<Published, Error> {
        match self.fresh.take() {
            Some((number, published)) if number == revision => Ok(published),
            _ => self.read_body(revision).await.map(|body| self.published(&body)),
        }
    }

    /// Turns the end of the pass into its report.
    pub(crate) fn conclude(&mut self, outcome: Result<(), Error>) -> Report {
        let earlier = self.memo.backoff.take();
        if outcome.is_ok() {
            self.memo.children.clear();
        }
        self.watched.retain(|cache| !self.memo.children.iter().any(|held| Arc::ptr_eq(held, cache)));
        self.memo.children.append(&mut self.watched);
        match outcome {
            Ok(()) => {}
            Err(Error::Waiting(message)) => self.report.waiting = Some(message),
            Err(error) => {
                if error.may_pass() && !matches!(error, Error::Failed(_)) {
                    let backoff = *self.memo.backoff.insert(Backoff::after(earlier));
                    self.again_at(backoff.due);
                }
                self.report.failure = Some(Failure { step: self.step, message: self.describe(&error) });
            }
        }
        if self.is_polling && (self.report.waiting.is_some() || self.report.unhealthy.is_some()) {
            self.again_in(POLL);
        }
        if let Some(last) = self.memo.last_poll.filter(|_| !self.target.options.period.is_zero()) {
            last.checked_add(self.target.options.period).inspect(|next| self.again_at(*next));
        }
        std::mem::take(&mut self.report)
    }

    pub(crate) fn client(&self) -> &'a Client {
        self.target.supervision.as_ref().map_or(&self.releases.client, |terms| &terms.client)
    }

    pub(crate) fn waker(&self) -> Waker {
        self.waker.clone()
    }

    pub(crate) fn claim(&self, live: &Child) -> Claim {
        self.claimant.claim(live)
    }

    pub(crate) fn again_at(&mut self, at: Instant) {
        self.report.again = Some(self.report.again.map_or(at, |earlier| earlier.min(at)));
    }

    pub(crate) fn again_in(&mut self, wait: Duration) {
        Instant::now().checked_add(wait).inspect(|at| self.again_at(*at));
    }

    pub(crate) fn notice(&mut self, notice: String) {
        if !self.report.notices.contains(&notice) {
            self.report.notices.push(notice);
        }
    }

    /// Text fit for a status, an event or a log.
    pub(crate) fn describe(&self, what: &impl Display) -> String {
        let mut secrets = self.secrets.clone();
        secrets.forget_parts_of(&self.target.release.to_string());
        let mut message = secrets.mask(&what.to_string());
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        message
    }

    /// Also learns the revision's secrets.
    pub(crate) fn published(&mut self, body: &Body) -> Published {
        let secrets = body.secrets();
        self.secrets.extend(&secrets);
        body.published(&secrets)
    }

    /// Settles what status shows of a revision whose body is in hand.
    pub(crate) fn publish(&mut self, revision: &mut Revision) {
        if let Some(body) = &revision.body {
            let published = self.published(body);
            revision.state.published = Published::fingerprint(&published.notes, &published.manifest);
            self.fresh = Some((revision.number(), published));
        }
    }
}
