//! The ClusterVersion's status, which follows from the record and from what the pass found.

use opwright_engine::{Condition, Conditions, Content};
use serde_json::{Value as Json, json};

use crate::accept::Acceptance;
use crate::gates::Urgency;
use crate::offer::RETRIEVE;
use crate::order::Mode;
use crate::pass::{Findings, Pass, asked_capabilities};
use crate::payload::{Capabilities, Payload};
use crate::preconditions::Cause;
use crate::record::{Awaited, Record};
use crate::subject::{Spec, Subject};

pub const FAILING: &str = "Failing";
pub const ACCEPTED: &str = "ReleaseAccepted";
const LONGEST_MESSAGE: usize = 8000;
/// How many of the objects that are waited for the progress names.
const MOST_NAMED: usize = 5;

pub struct Status {
    fields: Json,
    pub conditions: Conditions,
}

impl Status {
    /// As stored, with the fields that OpenShift's schema requires.
    pub fn of(subject: &Subject) -> Self {
        let mut fields = json!({"desired": {"version": "", "image": ""}, "versionHash": "", "availableUpdates": []});
        for (key, value) in subject.status.as_object().into_iter().flatten() {
            fields[key] = value.clone();
        }
        fields["observedGeneration"] = subject.generation.into();
        Self { fields, conditions: subject.conditions() }
    }

    pub fn to_json(&self) -> Json {
        let mut fields = self.fields.clone();
        fields["conditions"] = json!(self.conditions);
        fields
    }

    /// `None` stands for `Unknown`.
    pub fn mark(&mut self, kind: &str, holds: impl Into<Option<bool>>, reason: &str, message: &str) {
        let (holds, message) = (holds.into(), &message[..message.floor_char_boundary(LONGEST_MESSAGE)]);
        let mut condition = Condition::new(kind, holds == Some(true), reason, message, None);
        if holds.is_none() {
            condition.status = "Unknown".into();
        }
        self.conditions.set(condition);
    }

    /// For a condition that is there only while it has a cause.
    fn mark_if(&mut self, kind: &str, holds: bool, cause: Option<Cause>) {
        match cause {
            Some(cause) => self.mark(kind, holds, &cause.reason, &cause.message),
            None => self.conditions.remove(kind),
        }
    }

    pub fn report(&mut self, pass: &Pass, findings: &Findings) {
        let (record, payload) = (&pass.record, findings.plan.as_ref().map(|plan| plan.payload()));
        if let Some(plan) = &findings.plan {
            self.describe_release(record, plan.payload(), &plan.hash);
        }
        if record.history.latest().is_some() {
            self.fields["history"] = json!(record.history);
        }
        match record.history.last_completed() {
            Some(completed) => {
                self.mark("Available", true, "AsExpected", &format!("Done applying {}", completed.version))
            }
            None => self.mark("Available", false, "NotInstalled", "no release has been applied in full"),
        }
        self.report_failures(record, &pass.failures);
        self.report_progress(record);
        self.report_acceptance(pass, &findings.acceptance);
        self.mark_if("Upgradeable", false, Cause::join(&findings.obstacles, "MultipleReasons"));
        self.mark_if("Invalid", true, Cause::join(&faults(pass.spec, payload), ""));
        self.mark(
            "RetrievedUpdates",
            false,
            "NoChannel",
            "no update service is asked; name a release in spec.desiredUpdate.image",
        );
        let asked = payload.map(|payload| asked_capabilities(pass.spec, payload)).unwrap_or_default();
        match joined(&record.capabilities.difference(&asked).cloned().collect()).as_str() {
            "" => self.mark(
                "ImplicitlyEnabledCapabilities",
                false,
                "AsExpected",
                "the capabilities are those of the spec",
            ),
            names => {
                let message = format!("these are on although the spec does not ask for them: {names}");
                self.mark("ImplicitlyEnabledCapabilities", true, "CapabilitiesImplicitlyEnabled", &message);
            }
        }
        let waits =
            awaited(record).filter(|each| each.urgency == Urgency::Waiting && record.history.mode() == Mode::Reconcile);
        let notices = pass.notices.iter().cloned().chain(ignored(pass.spec)).chain(waits.map(Awaited::describe));
        self.mark_if(
            "Notice",
            true,
            Cause::join(&notices.map(|notice| Cause::new("Notice", notice)).collect::<Vec<_>>(), ""),
        );
    }

    fn describe_release(&mut self, record: &Record, payload: &Payload, hash: &str) {
        let metadata = &payload.metadata;
        let desired = json!({"version": metadata.version, "image": payload.image, "url": metadata.url, "channels": metadata.channels});
        let capabilities =
            json!({"enabledCapabilities": record.capabilities, "knownCapabilities": payload.known_capabilities});
        (self.fields["desired"], self.fields["capabilities"]) = (without_empty(desired), without_empty(capabilities));
        self.fields["versionHash"] = hash.into();
    }

    fn report_failures(&mut self, record: &Record, others: &[Cause]) {
        let causes = |urgency| {
            awaited(record)
                .filter(move |each| each.urgency == urgency)
                .map(|each| Cause::new(&each.reason, each.describe()))
        };
        let failures: Vec<_> = causes(Urgency::Failing).chain(others.iter().cloned()).collect();
        match (Cause::join(&failures, "MultipleErrors"), Cause::join(&causes(Urgency::Slow).collect::<Vec<_>>(), "")) {
            (Some(failure), _) => self.mark(FAILING, true, &failure.reason, &failure.message),
            (None, Some(slow)) => self.mark(FAILING, None, &slow.reason, &slow.message),
            (None, None) => self.mark(FAILING, false, "AsExpected", ""),
        }
    }

    fn report_progress(&mut self, record: &Record) {
        let Some(version) = record.history.latest().map(|latest| &latest.version) else {
            return self.mark("Progressing", false, "NoRelease", "no release is accepted");
        };
        if record.history.mode() == Mode::Reconcile {
            return self.mark("Progressing", false, "AsExpected", &format!("Cluster version is {version}"));
        }
        let (done, total) =
            record.progress.iter().fold((0, 0), |(done, total), chain| (done + chain.done, total + chain.total));
        let mut message =
            format!("Working towards {version}: {done} of {total} done ({}% complete)", done * 100 / total.max(1));
        let named: Vec<_> = awaited(record).take(MOST_NAMED).map(Awaited::describe).collect();
        if !named.is_empty() {
            message += &format!(", waiting on {}", named.join("; "));
        }
        if let more @ 1.. = awaited(record).count() - named.len() {
            message += &format!("; and {more} more");
        }
        let gravest = awaited(record).max_by_key(|each| each.urgency);
        self.mark("Progressing", true, gravest.map_or("Applying", |each| &each.reason), &message);
    }

    fn report_acceptance(&mut self, pass: &Pass, acceptance: &Acceptance) {
        let subject = pass.subject;
        let was_refused = subject.condition(ACCEPTED)["status"] == "False"
            && subject.status["observedGeneration"] == subject.generation;
        match (acceptance, pass.record.history.latest()) {
            (Acceptance::Refused(cause), _) => self.mark(ACCEPTED, false, &cause.reason, &cause.message),
            // Another try is no news.
            (Acceptance::Fetching(_), _) if was_refused => {}
            (Acceptance::Fetching(image), _) => {
                self.mark(ACCEPTED, None, RETRIEVE, &format!("{image} is being loaded"))
            }
            (Acceptance::Accepted, Some(latest)) => {
                let message = format!("{} is loaded from {}; no signature was verified", latest.version, latest.image);
                self.mark(ACCEPTED, true, "PayloadLoaded", &message);
            }
            (Acceptance::Accepted, None) => {}
        }
    }
}

impl Awaited {
    fn describe(&self) -> String {
        let id = self.id.to_string();
        if self.cause.contains(&id) { self.cause.clone() } else { format!("{id}: {}", self.cause) }
    }
}

fn awaited(record: &Record) -> impl Iterator<Item = &Awaited> {
    record.progress.iter().flat_map(|chain| &chain.awaited)
}

/// What is wrong with the spec. The rest of it is followed all the same.
fn faults(spec: &Spec, payload: Option<&Payload>) -> Vec<Cause> {
    let mut faults = Vec::from_iter(spec.has_bad_id().then(|| "spec.clusterID must be a version-4 UUID".to_owned()));
    if let Some(payload) = payload {
        let (wanted, known) = (&spec.capabilities, &payload.known_capabilities);
        if payload.baseline(&wanted.baseline_capability_set).is_none() {
            faults.push(format!(
                "the release has no capability set {}, so it counts as None",
                wanted.baseline_capability_set
            ));
        }
        let unknown = wanted.additional_enabled_capabilities.iter().filter(|name| !known.contains(*name));
        faults.extend(unknown.map(|name| format!("the release has no capability {name}; it has: {}", joined(known))));
    }
    faults.into_iter().map(|fault| Cause::new("InvalidClusterVersion", fault)).collect()
}

fn ignored(spec: &Spec) -> impl Iterator<Item = String> {
    let fields = [
        ("channel", spec.channel.is_empty()),
        ("upstream", spec.upstream.is_empty()),
        ("signatureStores", spec.signature_stores.is_empty()),
        ("desiredUpdate.architecture", spec.desired_update.architecture.is_empty()),
    ];
    fields.into_iter().filter(|(_, is_unset)| !is_unset).map(|(field, _)| format!("spec.{field} has no effect"))
}

fn joined(names: &Capabilities) -> String {
    names.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}

fn without_empty(mut map: Json) -> Json {
    map.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| *value != "" && *value != json!([])));
    map
}
