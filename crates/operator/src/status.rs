//! Tells what a pass found, in the resource's status: helm-operator's conditions, and ours.

use opwright_cluster::Detail;
use opwright_engine::Condition;
use opwright_engine::annotations::PAUSED;
use opwright_manifest::{Fingerprint, Health};
use opwright_release::{Error, Pass, Report, Step, Target};
use serde_json::{Value as Json, json};

use crate::annotations::SKIP_DELETE_HOOKS;
use crate::front::ResourceFront;
use crate::helm::HelmKind;
use crate::own_status::{OUR_CONDITIONS, OwnStatus};
use crate::subject::Subject;

const LONGEST_NOTICE: usize = 8000;

/// The last status that we settled on, and what the resource showed then. A CRD's schema may drop part of what we
/// write, and without this we would write it for ever.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Written {
    wanted: Fingerprint,
    shown: Fingerprint,
}

/// The condition and reason that stand for a failure.
pub(crate) fn failure_terms(step: Step) -> (&'static str, &'static str) {
    match step {
        Step::Install => ("ReleaseFailed", "InstallError"),
        Step::Upgrade => ("ReleaseFailed", "UpgradeError"),
        Step::Uninstall => ("ReleaseFailed", "UninstallError"),
        Step::Reconcile => ("Irreconcilable", "ReconcileError"),
    }
}

fn shown_by(subject: &Subject) -> Fingerprint {
    Fingerprint::of(&(
        &subject.uid,
        &subject.conditions,
        subject.observed_generation,
        subject.published,
        &subject.own_status,
    ))
}

impl HelmKind {
    pub(crate) async fn report(
        &self,
        target: &Target,
        subject: &Subject,
        report: &Report,
        own: Option<&OwnStatus>,
        pass: &mut Pass<'_, ResourceFront<'_>>,
        written: &mut Option<Written>,
    ) -> Result<(), Error> {
        self.tell_changes(target, report).await;
        let name = (&target.owner.id).into();
        let Some(now) = self.served.subject(&name).filter(|now| now.uid == subject.uid) else { return Ok(()) };
        let is_uninstalled = subject.is_deleting && report.is_complete();
        if is_uninstalled && now.finalizers.iter().all(|name| self.answers_for(name)) {
            return Ok(());
        }
        // Without the subresource, each write of the status makes a new generation.
        let generation = self.served.resource.has_status.then_some(subject.generation);
        let is_paused = target.options.is_paused && !subject.is_deleting;
        let observed = if is_paused { now.observed_generation } else { generation };
        let judged = judge(report, subject.is_deleting, is_paused);
        let deployed = report.deployed.map(|deployed| (deployed.revision, deployed.published));
        let wanted = Fingerprint::of(&(&judged, deployed, generation, own));
        if *written == Some(Written { wanted, shown: shown_by(&now) }) {
            return Ok(());
        }

        let mut conditions = now.conditions.clone();
        let mut status = own.map_or_else(|| json!({}), |own| own.changes_from(&now.own_status));
        conditions.set(Condition::new("Initialized", true, "", "", generation));
        match report.deployed {
            Some(deployed) => {
                let known = now.conditions.get("Deployed");
                let mut notes = known.map(|known| known.message.clone()).unwrap_or_default();
                if self.watch.status_template.is_none() && now.published != Some(deployed.published) {
                    let published = pass.published_form(deployed.revision).await?;
                    if now.published
                        != Some(opwright_release::Published::fingerprint(&published.notes, &published.manifest))
                    {
                        status["deployedRelease"] =
                            json!({"name": target.release.name, "manifest": published.manifest});
                    }
                    notes = published.notes;
                }
                // Until the new generation is deployed, the condition goes on describing the one that is.
                let is_behind = !report.is_complete() || is_paused;
                let described = if is_behind { known.and_then(|known| known.observed_generation) } else { generation };
                let reason = if deployed.is_install { "InstallSuccessful" } else { "UpgradeSuccessful" };
                conditions.set(Condition::new("Deployed", true, reason, notes, described));
            }
            None if is_uninstalled => {
                conditions.set(Condition::new("Deployed", false, "UninstallSuccessful", "", generation));
                status["deployedRelease"] = Json::Null;
            }
            None if subject.is_deleting || report.is_unknown => {}
            None => {
                conditions.remove("Deployed");
                if now.published.is_some() {
                    status["deployedRelease"] = Json::Null;
                }
            }
        }
        for kind in ["ReleaseFailed", "Irreconcilable", "Notice", "Paused"] {
            if judged.iter().all(|condition| condition.kind != kind) {
                conditions.remove(kind);
            }
        }
        for condition in judged {
            let observed_generation = if condition.kind == "Ready" { observed } else { generation };
            conditions.set(Condition::new(
                &condition.kind,
                condition.status == "True",
                &condition.reason,
                condition.message,
                observed_generation,
            ));
        }

        if let Some(own) = own {
            let is_printed = |kind: &str| own.conditions.iter().any(|printed| printed.kind == kind);
            conditions.retain(|known| OUR_CONDITIONS.contains(&known.kind.as_str()) || is_printed(&known.kind));
            for mut printed in own.conditions.iter().cloned() {
                printed.observed_generation = observed;
                conditions.set(printed);
            }
        }

        let is_shown = now.conditions.already_say(&conditions) && now.observed_generation == observed;
        let now = if is_shown && status == json!({}) {
            now
        } else {
            (status["conditions"], status["observedGeneration"]) = (json!(conditions), json!(observed));
            let path = self.served.resource.path(&name) + if self.served.resource.has_status { "/status" } else { "" };
            let patch = json!({"metadata": {"uid": subject.uid}, "status": status});
            let patched = match self.served.host.client.merge(&path, &patch, Detail::Full).await {
                Err(error) if error.is_not_found() => return Ok(()),
                patched => patched?,
            };
            self.tell_news(target, &now.conditions, &conditions).await;
            self.served.wrote(&patched).unwrap_or(now)
        };
        *written = Some(Written { wanted, shown: shown_by(&now) });
        Ok(())
    }
}

pub(crate) fn readiness(report: &Report, is_deleting: bool) -> Condition {
    let not_ready = match (&report.failure, &report.waiting, &report.unhealthy) {
        (Some(failure), ..) => {
            let mut message = failure.message.clone();
            if is_deleting && message.contains("hook") {
                message += &format!("; to delete without hooks, annotate the resource with {SKIP_DELETE_HOOKS}=true");
            }
            Some((failure_terms(failure.step).1, message))
        }
        (_, Some(wait), _) => Some((if is_deleting { "Uninstalling" } else { "Progressing" }, wait.clone())),
        _ if is_deleting => Some(("Uninstalled", "the release has been removed".to_owned())),
        (.., Some((id, Health::Failed(cause)))) => Some(("ChildFailed", format!("{id}: {cause}"))),
        (.., Some((id, Health::Progressing(cause)))) => Some(("Progressing", format!("{id}: {cause}"))),
        _ if report.deployed.is_none() => Some(("Progressing", "nothing is deployed yet".to_owned())),
        _ => None,
    };
    match not_ready {
        Some((reason, message)) => Condition::new("Ready", false, reason, message, None),
        None => Condition::new("Ready", true, "Ready", "every object is ready", None),
    }
}

/// The conditions that follow from the report alone.
fn judge(report: &Report, is_deleting: bool, is_paused: bool) -> Vec<Condition> {
    let holding = |kind, reason, message: &str| Condition::new(kind, true, reason, message, None);
    let ready = readiness(report, is_deleting);
    let failed = report.failure.as_ref().map(|failure| failure_terms(failure.step));
    let mut conditions = Vec::from_iter(failed.map(|(kind, reason)| holding(kind, reason, &ready.message)));
    conditions.push(ready);
    if !report.notices.is_empty() {
        let notices = report.notices.join("\n");
        conditions.push(holding("Notice", "Notice", &notices[..notices.floor_char_boundary(LONGEST_NOTICE)]));
    }
    if is_paused {
        conditions.push(holding(
            "Paused",
            "Paused",
            &format!("nothing is changed while the annotation {PAUSED} is true"),
        ));
    }
    conditions
}
