//! Decides which release stands: verify, fetch, load, check the preconditions, and only then record it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use opwright_cluster::{Detail, Name, Resource};
use opwright_engine::Severity;
use serde_json::Value as Json;

use crate::error::Error;
use crate::history::History;
use crate::offer::{LOAD, Offer, Origin, RETRIEVE};
use crate::order::Mode;
use crate::pass::Pass;
use crate::payload::{Payload, by_digest};
use crate::plan::Plan;
use crate::preconditions::{Cause, DOWNGRADE, objections, unacknowledged};
use crate::record::Fate;

const PRECONDITIONS: &str = "PreconditionChecks";
const UNVERIFIED: &str = "ImageVerificationFailed: the current release demands signed updates, \
                          and this operator cannot verify signatures";
const HOW_TO_FORCE: &str = "To go ahead all the same, set spec.desiredUpdate.force.";

pub enum Acceptance {
    /// The release that is asked for is the one that stands.
    Accepted,
    Fetching(String),
    Refused(Cause),
}

struct Wish {
    origin: Origin,
    image: String,
}

impl Pass<'_> {
    /// Loads the recorded release after a start. If that fails, [`Self::accept`] fetches it again where it can.
    pub async fn resume(&mut self) -> Result<(), Error> {
        let (Some(stored), Some(latest)) = (&self.record.payload, self.record.history.latest()) else {
            // It was accepted, but that could not be recorded.
            self.memo.payload = None;
            return Ok(());
        };
        let is_loaded = |payload: &Payload| payload.archive.digest == stored.digest && payload.image == latest.image;
        if self.memo.payload.as_deref().is_some_and(is_loaded)
            || self.memo.lost.as_ref().is_some_and(|(digest, _)| *digest == stored.digest)
        {
            return Ok(());
        }
        let archive = match self.platform.own_archive().filter(|own| own.digest == stored.digest) {
            Some(own) => Some(own.clone()),
            None => self.store.payload(stored).await?.map(Arc::new),
        };
        let (image, filter) = (latest.image.clone(), self.platform.settings.filter.clone());
        let load = move || Payload::load(archive.ok_or("a Secret of it is missing or damaged")?, &image, &filter);
        let loaded = tokio::task::spawn_blocking(load).await.unwrap_or_else(|error| Err(error.to_string()));
        self.memo.lost = loaded.as_ref().err().map(|cause| (stored.digest.clone(), cause.clone()));
        self.memo.payload = loaded.ok().map(Arc::new);
        Ok(())
    }

    /// `plan` is that of the release that stands, and becomes that of an accepted one.
    pub async fn accept(&mut self, plan: &mut Option<Arc<Plan>>) -> Result<Acceptance, Error> {
        let wish = match self.wish() {
            Ok(wish) => wish,
            Err(cause) => {
                self.memo.offer = None;
                return Ok(Acceptance::Refused(cause));
            }
        };
        let is_own = matches!(wish.origin, Origin::Own(_));
        let is_wished = |payload: &&Payload| match &wish.origin {
            Origin::Own(archive) => payload.image == wish.image && payload.archive.digest == archive.digest,
            Origin::Registry(_) => payload.image == wish.image,
        };
        if let Some(standing) = self.memo.payload.as_deref().filter(is_wished) {
            let acceptance = self.check_version(standing).map_or(Acceptance::Accepted, Acceptance::Refused);
            self.memo.offer = None;
            return Ok(acceptance);
        }
        let refusal = |reason, what: String| Ok(Acceptance::Refused(Cause::new(reason, what)));
        let is_recorded = self.record.history.latest().is_some_and(|latest| latest.image == wish.image);
        let is_unverified = !is_own && !is_recorded && self.record.demands_signatures;
        let is_forced = self.spec.desired_update.force;
        if is_unverified && !is_forced {
            return refusal(RETRIEVE, format!("{} is refused. {UNVERIFIED}. {HOW_TO_FORCE}", wish.image));
        }
        let payload = match self.offered(&wish).await {
            None => return Ok(Acceptance::Fetching(wish.image)),
            Some(Err(cause)) => return refusal(&cause.reason, format!("{} is refused: {}", wish.image, cause.message)),
            Some(Ok(payload)) => payload,
        };
        if let Some(mismatch) = self.check_version(&payload).filter(|_| !self.is_bootstrap()) {
            return Ok(Acceptance::Refused(mismatch));
        }
        let version = payload.version();
        let is_new = !is_recorded || self.record.history.latest().is_none_or(|latest| latest.version != version);
        let mut risks = Vec::from_iter(is_unverified.then(|| UNVERIFIED.to_owned()));
        if is_new {
            let obstacles = self.obstacles(plan.as_deref()).await?;
            let objections = objections(&self.record.history, &payload.metadata.semver, &obstacles);
            let binds = |objection: &Cause| !is_own || binds_own_release(objection, &self.record.history, version);
            risks.extend(objections.iter().map(Cause::to_string));
            if !is_forced && objections.iter().any(binds) {
                return refusal(PRECONDITIONS, format!("{version} is refused. {}. {HOW_TO_FORCE}", risks.join("; ")));
            }
        }
        let terms = self.terms(&payload, true).await?;
        let next = match Plan::new(terms) {
            Ok(next) => next,
            Err(cause) => return refusal(LOAD, format!("{version} is refused: {cause}")),
        };
        let mut managed = next.objects.iter().filter(|object| !self.spec.is_unmanaged(object.member.id()));
        if let Some(cause) = managed.find_map(|object| object.refusal.as_ref()) {
            return refusal(PRECONDITIONS, format!("{version} is refused: {cause}"));
        }
        if is_new {
            self.record.history.begin(version, &wish.image, risks.join("\n"));
            self.record.awaited.clear();
            self.news.push((Severity::Normal, "PayloadLoaded", format!("{version} is accepted, from {}", wish.image)));
        }
        let next = Arc::new(next);
        (self.memo.payload, self.memo.plan, *plan) = (Some(payload), Some(next.clone()), Some(next));
        self.memo.lost = None;
        self.memo.tombstoned.clear();
        // An update may have been set aside for the operator's own release.
        self.again_at(Instant::now());
        Ok(Acceptance::Accepted)
    }

    /// An operator installs its own release before any other, as that says whom to trust.
    fn is_bootstrap(&self) -> bool {
        self.record.history.latest().is_none() && self.platform.own.is_some()
    }

    fn wish(&self) -> Result<Wish, Cause> {
        let (update, history) = (&self.spec.desired_update, &self.record.history);
        let own = self.platform.own.as_ref().map(|own| {
            let (archive, version) = own
                .as_ref()
                .map_err(|cause| Cause::new(LOAD, format!("the operator's own release is refused: {cause}")))?;
            let inherited =
                history.all().iter().find(|known| known.version == *version).map(|known| known.image.clone());
            let image = self.platform.settings.release_image.clone().or(inherited);
            let image = image.unwrap_or_else(|| format!("localhost/release:{}", version.replace('+', "_")));
            Ok((Wish { origin: Origin::Own(archive.clone()), image }, version))
        });
        let is_asked = !update.image.is_empty() || !update.version.is_empty();
        let image = match own {
            Some(own) if !is_asked || self.is_bootstrap() => return own.map(|(wish, _)| wish),
            Some(Ok((wish, _))) if self.platform.settings.release_image.as_ref() == Some(&update.image) => {
                return Ok(wish);
            }
            Some(Ok((wish, version))) if update.image.is_empty() && *version == update.version => return Ok(wish),
            _ if !update.image.is_empty() => &update.image,
            _ if is_asked => only_image_of(history, &update.version)?,
            _ => {
                let nothing = || {
                    Cause::new(
                        RETRIEVE,
                        "there is no release: give the operator --payload-dir, or set spec.desiredUpdate.image",
                    )
                };
                &history.latest().ok_or_else(nothing)?.image
            }
        };
        match self.memo.payload.as_ref().filter(|standing| standing.image == *image) {
            Some(standing) => Ok(Wish { origin: Origin::Own(standing.archive.clone()), image: image.clone() }),
            None => {
                let reference = by_digest(image).map_err(|cause| Cause::new(RETRIEVE, cause))?;
                Ok(Wish { origin: Origin::Registry(reference), image: image.clone() })
            }
        }
    }

    fn check_version(&self, payload: &Payload) -> Option<Cause> {
        let (asked, version) = (&self.spec.desired_update.version, payload.version());
        let message = || format!("{} holds {version}, but spec.desiredUpdate.version is {asked}", payload.image);
        (!asked.is_empty() && asked != version).then(|| Cause::new("VerifyPayloadVersion", message()))
    }

    /// None while it is being fetched.
    async fn offered(&mut self, wish: &Wish) -> Option<Result<Arc<Payload>, Cause>> {
        let is_good = |offer: &Offer| {
            offer.is_for(&wish.origin, &wish.image) && offer.retry_at().is_none_or(|at| at > Instant::now())
        };
        let settings = &self.platform.settings;
        let offer = match self.memo.offer.take() {
            Some(offer) if is_good(&offer) => offer,
            earlier => {
                Offer::start(
                    wish.origin.clone(),
                    &wish.image,
                    &settings.filter,
                    &settings.access,
                    &self.platform.waker,
                    earlier,
                )
                .await
            }
        };
        let outcome = offer.outcome();
        offer.retry_at().inspect(|at| self.again_at(*at));
        self.memo.offer = Some(offer);
        outcome
    }

    /// The reasons why the cluster may not go to another minor version.
    pub async fn obstacles(&mut self, plan: Option<&Plan>) -> Result<Vec<Cause>, Error> {
        let components = self.platform.components.all();
        let mut obstacles: Vec<_> =
            components.iter().filter_map(|(name, component)| component.obstacle(&name.name)).collect();
        if self.spec.has_unmanaged() {
            obstacles.push(Cause::new("ClusterVersionOverridesSet", "spec.overrides leaves an object unmanaged"));
        }
        if let Some(latest) = self.record.history.latest().filter(|_| self.record.history.mode() != Mode::Reconcile) {
            obstacles.push(Cause::new("UpdateInProgress", format!("the cluster has yet to reach {}", latest.version)));
        }
        if let Some(leaving) = self.record.retired.iter().find(|retired| retired.fate == Fate::Deleting) {
            obstacles.push(Cause::new(
                "ResourceDeletesInProgress",
                format!("{} is still being deleted", leaving.member.id()),
            ));
        }
        if let Some(plan) = plan {
            obstacles.extend(self.open_gates(plan).await?);
        }
        Ok(obstacles)
    }

    /// The two ConfigMaps are where the payload ships them, and are read again when they change.
    async fn open_gates(&mut self, plan: &Plan) -> Result<Vec<Cause>, Error> {
        let Some(gates) = plan.config_map("admin-gates") else { return Ok(Vec::new()) };
        let acks = plan.config_map("admin-acks").unwrap_or(gates);
        let names = [Name::from(gates), Name::new(&acks.namespace, "admin-acks")];
        let (host, resource) = (&self.platform.host, Arc::new(Resource::built_in("v1", "ConfigMap", true)));
        let mut data = Vec::new();
        for name in names {
            let is_current =
                |(watch, _): &(opwright_cluster::Subscription, Json)| !watch.has_changed() && !watch.is_blind();
            if !self.memo.config_maps.get(&name).is_some_and(is_current) {
                let watch =
                    host.informers.changes.subscribe(&resource, name.clone(), self.platform.waker.clone()).await;
                let read = host
                    .client
                    .get(&resource, &name, Detail::Full)
                    .await
                    .map_err(Error::of("read the administrator's gates"))?;
                self.memo.config_maps.insert(name.clone(), (watch, read.unwrap_or_default()["data"].take()));
            }
            data.push(self.memo.config_maps[&name].1.clone());
        }
        Ok(unacknowledged(&plan.payload().metadata.semver, &data[0], &data[1]))
    }
}

/// Whoever can change the operator's own release needs no leave. But an old pod that comes back must not take the
/// platform down with it, unless that only gives up an unfinished upgrade.
fn binds_own_release(objection: &Cause, history: &History, version: &str) -> bool {
    objection.reason == DOWNGRADE && history.last_completed().is_some_and(|completed| completed.version != version)
}

fn only_image_of<'a>(history: &'a History, version: &str) -> Result<&'a String, Cause> {
    let mut images: BTreeSet<_> =
        history.all().iter().filter(|known| known.version == version).map(|known| &known.image).collect();
    let count = if images.is_empty() { "no image" } else { "more than one image" };
    let unknown = || Cause::new(RETRIEVE, format!("{count} is known for {version}; set spec.desiredUpdate.image"));
    images.pop_first().filter(|_| images.is_empty()).ok_or_else(unknown)
}
