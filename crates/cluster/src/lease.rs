//! Leader election on a Lease, timed by this machine's clock alone.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use opwright_manifest::text;
use serde_json::{Value as Json, json};

use crate::{Client, Detail, Error, Name, NameParts, Resource};

/// With the time that passes get to end, this stays within a pod's 10 s.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
const RIGHTS: &str = "grant create, get and update on leases.coordination.k8s.io in the Lease's namespace, \
                      which a role that Operator SDK scaffolded before 1.6 does not";

#[derive(Clone, Debug)]
pub struct LeaseSettings {
    pub name: Name,
    /// How long others wait after the last renewal that they saw.
    pub duration: Duration,
    /// How long the leader writes after its last renewal began. Shorter than `duration`.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

pub struct Lease {
    /// The client whose writes the lease permits.
    fenced: Client,
    client: Client,
    resource: Resource,
    settings: LeaseSettings,
    identity: String,
    /// The Lease as last seen, and since when it has looked so.
    seen: Option<(Json, Instant)>,
    leading_until: Instant,
}

impl Lease {
    /// From here on, `client` and its clones write only while the lease is held.
    pub fn new(client: &Client, settings: LeaseSettings) -> Self {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let started = jiff::Timestamp::now().as_nanosecond();
        let identity = format!("{}_{:x}-{started:x}", host.to_string_lossy(), std::process::id());
        let now = Instant::now();
        client.allow_writes_until(now);
        let resource = Resource::built_in("coordination.k8s.io/v1", "Lease", true);
        Self {
            fenced: client.clone(),
            // A renewal on a dead connection leaves time for another on a new one.
            client: client.unfenced().with_timeout(settings.renew_deadline / 2),
            resource,
            settings,
            identity,
            seen: None,
            leading_until: now,
        }
    }

    /// Waits for the lease. Fails only if we have no right to it, or its namespace is missing.
    pub async fn acquire(&mut self) -> Result<(), Error> {
        signal_hook::flag::register_conditional_shutdown(
            signal_hook::consts::SIGALRM,
            1,
            Arc::new(AtomicBool::new(true)),
        )
        .map_err(|error| Error::Config(error.to_string()))?;
        loop {
            match tokio::time::timeout(self.settings.renew_deadline, self.try_acquire()).await {
                Ok(Ok(true)) => return Ok(()),
                Ok(Err(error)) if error.is_forbidden() => {
                    return Err(Error::refused(403, format!("{error}; {RIGHTS}")));
                }
                Ok(Err(error)) if error.is_not_found() => return Err(error),
                Ok(Err(error)) if !error.is_conflict() => tracing::warn!(%error, "cannot acquire the lease"),
                _ => {}
            }
            tokio::time::sleep(self.settings.retry_period).await;
        }
    }

    /// Renews the lease, and returns once it is lost.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.leading_until.into();
            let renewal = async {
                tokio::time::sleep(self.settings.retry_period).await;
                match self.claim().await {
                    Err(error) if error.is_conflict() || error.is_not_found() => self.try_acquire().await,
                    result => result.map(|()| true),
                }
            };
            match tokio::time::timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the lease"),
                Ok(Ok(false)) | Err(_) => return self.fenced.allow_writes_until(Instant::now()),
            }
        }
    }

    /// Lets the next replica in at once. Nothing may be writing any more.
    pub async fn release(self) {
        self.fenced.allow_writes_until(Instant::now());
        let release = async {
            // A renewal that was cut short may still land between the read and the write.
            match self.vacate().await {
                Err(error) if error.is_conflict() => self.vacate().await,
                outcome => outcome,
            }
        };
        let overdue = |_| Err(Error::Transport("no answer in time".into()));
        if let Err(error) = tokio::time::timeout(RELEASE_TIMEOUT, release).await.unwrap_or_else(overdue) {
            tracing::warn!(%error, "cannot release the lease; it will lapse");
        }
    }

    async fn vacate(&self) -> Result<(), Error> {
        let lease = self.client.get(&self.resource, &self.settings.name, Detail::Full).await?;
        if let Some(mut lease) = lease.filter(|lease| lease["spec"]["holderIdentity"] == self.identity) {
            lease["spec"]["holderIdentity"] = "".into();
            self.client.replace(&self.resource, &lease, Detail::Metadata).await?;
        }
        Ok(())
    }

    async fn try_acquire(&mut self) -> Result<bool, Error> {
        let Some(lease) = self.client.get(&self.resource, &self.settings.name, Detail::Full).await? else {
            // The leader of a deleted Lease writes on until it notices, so give it its time.
            let held_by_another = self.seen.as_ref().is_some_and(|(lease, since)| self.is_anothers(lease, *since));
            if held_by_another {
                return Ok(false);
            }
            self.seen = None;
            return self.claim().await.map(|()| true);
        };
        let unchanged = self.seen.take().filter(|(known, _)| known["spec"] == lease["spec"]);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| since);
        let taken = self.is_anothers(&lease, since);
        self.seen = Some((lease, since));
        if taken { Ok(false) } else { self.claim().await.map(|()| true) }
    }

    fn is_anothers(&self, lease: &Json, unchanged_since: Instant) -> bool {
        let holder = text(&lease["spec"]["holderIdentity"]);
        let duration =
            lease["spec"]["leaseDurationSeconds"].as_u64().map_or(self.settings.duration, Duration::from_secs);
        !holder.is_empty() && holder != self.identity && unchanged_since.elapsed() < duration
    }

    /// Writes our name into the Lease as last seen; the server refuses if it has changed since.
    async fn claim(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        let now = format!("{:.6}", jiff::Timestamp::now());
        let NameParts { namespace, name } = &*self.settings.name;
        let blank = || json!({"metadata": {"namespace": namespace, "name": name}});
        let mut lease = self.seen.as_ref().map_or_else(blank, |(lease, _)| lease.clone());
        let spec = &mut lease["spec"];
        if spec["holderIdentity"] != self.identity {
            spec["holderIdentity"] = self.identity.as_str().into();
            spec["acquireTime"] = now.as_str().into();
            spec["leaseTransitions"] = spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1).into();
        }
        spec["renewTime"] = now.into();
        spec["leaseDurationSeconds"] = (self.settings.duration.as_secs_f64().ceil() as u64).into();
        let written = match self.seen {
            Some(_) => self.client.replace(&self.resource, &lease, Detail::Full).await?,
            None => self.client.create(&self.resource, &lease, Detail::Full).await?,
        };
        self.seen = Some((written, began));
        self.leading_until = began + self.settings.renew_deadline;
        self.fenced.allow_writes_until(self.leading_until);
        // A process frozen between checking the deadline and sending would write on waking. The alarm, due by the
        // time another may lead, ends it first.
        let left = self.settings.duration.saturating_sub(began.elapsed());
        nix::unistd::alarm::set((left.as_secs() as u32).max(1));
        Ok(())
    }
}
