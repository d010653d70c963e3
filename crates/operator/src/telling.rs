//! Logs, Events and metrics for what a pass did.

use opwright_engine::{Conditions, Event, Severity};
use opwright_release::{Change, Report, Target};

use crate::helm::HelmKind;

impl HelmKind {
    pub(crate) async fn tell_changes(&self, target: &Target, report: &Report) {
        for change in &report.changes {
            // A repair or a prune is one write, and an Event for each would double that.
            let (what, reason, message) = match change {
                Change::Installed { revision } => {
                    ("installed", Some("Installed"), format!("installed revision {revision}"))
                }
                Change::Upgraded { revision } => {
                    ("upgraded", Some("Upgraded"), format!("upgraded to revision {revision}"))
                }
                Change::Adopted { revision } => ("adopted", Some("Adopted"), format!("took over revision {revision}")),
                Change::Reshaped => {
                    ("reshaped", Some("Reshaped"), "applied a change of pod overrides or policy".into())
                }
                Change::Repaired(id) => ("repaired", None, format!("repaired {id}")),
                Change::Pruned(id) => ("pruned", None, format!("pruned {id}")),
                Change::Orphaned => ("orphaned", None, "left the release's objects, as the deletion asked".into()),
                Change::Uninstalled => ("uninstalled", None, "uninstalled the release".into()),
            };
            tracing::info!("{message}");
            self.served.host.metrics.change(&self.served.resource.kind, what);
            if let Some(reason) = reason {
                self.publish(target, Event { severity: Severity::Normal, reason, message }).await;
            }
            if matches!(change, Change::Installed { .. } | Change::Upgraded { .. }) {
                self.tell_override_values(target).await;
            }
        }
    }

    /// Any of the values may be the administrator's secret, and whoever owns the resource reads its Events.
    async fn tell_override_values(&self, target: &Target) {
        for key in &self.watch.override_keys {
            let message = format!("the operator's watches file sets the chart value {key:?}");
            self.publish(target, Event { severity: Severity::Warning, reason: "OverrideValuesInUse", message }).await;
        }
    }

    /// Tells of a failure or a notice when it first appears, rather than at every retry.
    pub(crate) async fn tell_news(&self, target: &Target, before: &Conditions, after: &Conditions) {
        for kind in ["ReleaseFailed", "Irreconcilable", "Notice"] {
            let is_known = |message: &str| before.get(kind).is_some_and(|known| known.message == message);
            let Some(news) = after.get(kind).filter(|condition| !is_known(&condition.message)) else { continue };
            match kind {
                "Notice" => tracing::warn!("{}", news.message),
                _ => tracing::error!(reason = news.reason, "{}", news.message),
            }
            self.publish(
                target,
                Event { severity: Severity::Warning, reason: &news.reason, message: news.message.clone() },
            )
            .await;
        }
    }

    async fn publish(&self, target: &Target, event: Event<'_>) {
        let owner = &target.owner;
        event.publish(&self.served.host.client, &owner.id, &owner.api_version, &owner.uid).await;
    }
}
