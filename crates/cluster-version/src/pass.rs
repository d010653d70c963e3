//! One pass over the platform: accept, record the intent, apply, retire. It goes as far as it can without waiting.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Name, Subscription};
use opwright_engine::{Event, Severity};
use opwright_manifest::ObjectId;
use serde_json::Value as Json;

use crate::accept::Acceptance;
use crate::error::Error;
use crate::member::Member;
use crate::objects::Objects;
use crate::offer::Offer;
use crate::order::Mode;
use crate::payload::{Capabilities, Payload};
use crate::plan::{Places, Plan, Terms, shape_of};
use crate::platform::Platform;
use crate::preconditions::Cause;
use crate::preflight::Preflight;
use crate::record::Record;
use crate::store::Store;
use crate::subject::{Spec, Subject};

/// What is remembered between passes. Losing it costs reads, never a write.
#[derive(Default)]
pub struct Memo {
    /// That of the release that stands.
    pub payload: Option<Arc<Payload>>,
    /// The digest of a stored payload that cannot be loaded, and why.
    pub lost: Option<(String, String)>,
    pub plan: Option<Arc<Plan>>,
    pub offer: Option<Offer>,
    pub preflight: Option<Preflight>,
    pub config_maps: HashMap<Name, (Subscription, Json)>,
    /// Since when each object has been refused by the API server.
    pub refused_since: HashMap<ObjectId, Instant>,
    /// Tombstones of this upgrade that have been acted on.
    pub tombstoned: HashSet<ObjectId>,
    /// Retired objects that had instances or held data when last asked.
    pub in_use: HashSet<ObjectId>,
}

pub struct Pass<'a> {
    pub platform: &'a Platform,
    pub subject: &'a Subject,
    pub spec: &'a Spec,
    pub memo: &'a mut Memo,
    pub store: &'a mut Store,
    pub objects: Objects<'a>,
    pub record: Record,
    /// Besides those of the manifests, which are in the record.
    pub failures: Vec<Cause>,
    pub notices: Vec<String>,
    /// For Events, each with its reason, once the record is saved.
    pub news: Vec<(Severity, &'static str, String)>,
    pub again: Option<Instant>,
}

/// What a pass found, beyond its record.
pub struct Findings {
    pub plan: Option<Arc<Plan>>,
    pub acceptance: Acceptance,
    pub obstacles: Vec<Cause>,
}

impl Pass<'_> {
    pub async fn run(&mut self) -> Result<Findings, Error> {
        self.resume().await?;
        let mut plan = self.current_plan().await?;
        let acceptance = self.accept(&mut plan).await?;
        if let Some((_, cause)) = &self.memo.lost {
            self.failures
                .push(Cause::new("UpdatePayloadIntegrity", format!("the stored payload cannot be loaded: {cause}")));
        }
        if let Some(plan) = &plan {
            self.carry_out(plan).await?;
        }
        let obstacles = self.obstacles(plan.as_deref()).await?;
        Ok(Findings { plan, acceptance, obstacles })
    }

    async fn carry_out(&mut self, plan: &Plan) -> Result<(), Error> {
        self.platform.annotate_namespace(self.subject, &self.store.namespace).await?;
        let is_inventory_lost = self.record.payload.is_none() && self.record.history.mode() == Mode::Reconcile;
        self.record.payload = Some(self.store.keep(&plan.payload().archive).await?);
        self.record.filter.clone_from(&self.platform.settings.filter);
        self.record.capabilities.clone_from(&plan.terms.capabilities);
        self.record.demands_signatures = plan.configures_trust();
        self.record.aim_at(plan);
        if is_inventory_lost {
            self.assume_jobs_have_run(plan)?;
        }
        // Intent first: after a crash, whatever was created can still be pruned.
        self.save().await?;
        if self.walk(plan).await? && self.record.history.mode() != Mode::Reconcile {
            self.record.complete();
            self.news.push((
                Severity::Normal,
                "Completed",
                format!("the cluster has reached {}", plan.payload().version()),
            ));
            // Nothing may be pruned for an upgrade that a restart would find unfinished.
            self.save().await?;
            self.again_at(Instant::now());
        }
        self.retire(plan).await;
        self.save().await?;
        self.notices.extend(plan.notices.iter().cloned());
        self.notices.extend(self.record.shipped.iter().filter_map(|member| member.notice().map(str::to_owned)));
        self.store.sweep().await
    }

    /// The history says that this release was completed, so a Job of it that is missing has finished.
    fn assume_jobs_have_run(&mut self, plan: &Plan) -> Result<(), Error> {
        let members = self.record.shipped.iter_mut().zip(&plan.objects);
        for (member, object) in members.filter(|(member, _)| member.id().is("batch", "Job")) {
            // One that policy refuses is reported in its turn.
            if let Ok(wanted) = plan.wanted(object) {
                *member = Member::applied_before(wanted).map_err(|invalid| Error::Input(invalid.to_string()))?;
            }
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<(), Error> {
        self.store.save(&mut self.record).await?;
        for (severity, reason, message) in std::mem::take(&mut self.news) {
            self.platform.record(self.subject, Event { severity, reason, message }).await;
        }
        Ok(())
    }

    async fn current_plan(&mut self) -> Result<Option<Arc<Plan>>, Error> {
        let Some(payload) = self.memo.payload.clone() else { return Ok(None) };
        let terms = self.terms(&payload, false).await?;
        if self.memo.plan.as_ref().is_none_or(|plan| plan.terms.fingerprint() != terms.fingerprint()) {
            self.memo.plan = Some(Arc::new(Plan::new(terms).map_err(Error::Input)?));
        }
        Ok(self.memo.plan.clone())
    }

    pub async fn terms(&self, payload: &Arc<Payload>, is_update: bool) -> Result<Terms, Error> {
        let host = &self.platform.host;
        let places = Places::new(payload, &host.discovery.catalog(), &self.store.namespace);
        let policies = host.policies.governing(&places.namespaces_with_pods(payload)).await.map_err(Error::Input)?;
        let asked = asked_capabilities(self.spec, payload);
        let capabilities = match is_update {
            true => self.record.capabilities_for(payload, &places, &asked),
            false => self.record.capabilities.union(&asked).cloned().collect(),
        };
        Ok(Terms { payload: payload.clone(), capabilities, places, shape: shape_of(policies) })
    }

    pub fn again_at(&mut self, at: Instant) {
        self.again = Some(self.again.map_or(at, |earlier| earlier.min(at)));
    }

    pub fn again_in(&mut self, wait: Duration) {
        self.again_at(Instant::now() + wait);
    }
}

/// What the payload does not know is left out, as a capability that is on stays on.
pub fn asked_capabilities(spec: &Spec, payload: &Payload) -> Capabilities {
    let mut asked = payload.baseline(&spec.capabilities.baseline_capability_set).unwrap_or_default();
    asked.extend(spec.capabilities.additional_enabled_capabilities.iter().cloned());
    asked.retain(|name| payload.known_capabilities.contains(name));
    asked
}
