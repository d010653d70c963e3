//! Logs, Events and metrics for what a pass did.

use opwright_engine::{Event, Severity};
use opwright_release::{Change, Report};

use crate::helm::{Context, HelmKind};

impl HelmKind {
    pub(crate) async fn record_changes(&self, context: &Context, report: &Report) {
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
                Change::Unstuck(id) => {
                    ("unstuck", Some("PodDeleted"), format!("deleted {id}, which was stuck on a chart that has failed"))
                }
                Change::Orphaned => ("orphaned", None, "left the release's objects, as the deletion asked".into()),
                Change::Uninstalled => ("uninstalled", None, "uninstalled the release".into()),
            };
            tracing::info!("{message}");
            self.served.host.metrics.change(&self.served.resource.kind, what);
            if let Some(reason) = reason {
                context.record_unlogged(Event { severity: Severity::Normal, reason, message }).await;
            }
            if matches!(change, Change::Installed { .. } | Change::Upgraded { .. }) {
                self.record_override_values(context).await;
            }
        }
    }

    /// Any of the values may be the administrator's secret, and whoever owns the resource reads its Events.
    async fn record_override_values(&self, context: &Context) {
        for key in &self.watch.override_keys {
            let message = format!("the operator's watches file sets the chart value {key:?}");
            context
                .record_unlogged(Event { severity: Severity::Warning, reason: "OverrideValuesInUse", message })
                .await;
        }
    }
}
