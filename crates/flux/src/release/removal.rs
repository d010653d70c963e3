//! Uninstalls a release because its HelmRelease is deleted, or now names another.

use std::time::Instant;

use opwright_apply::Data;
use opwright_chart::Chart;
use opwright_engine::Severity;
use opwright_release::{Change, Release};

use super::front::ReleaseFront;
use super::spec::Place;
use super::{Controller, Halt, Memo, Visit, options};
use crate::account::Account;

enum Removal {
    Done,
    /// When to look again.
    Underway(Option<Instant>),
}

impl Controller {
    /// Where the installed release is, if the spec now asks for another.
    pub(super) fn outdated_place(&self, visit: &Visit<'_>, chart: &Chart) -> Option<Place> {
        let is_other_chart = visit.ledger.head()["chartName"] != chart.name()
            && visit.ledger.head()["status"] != "uninstalled"
            && visit.spec.upgrade.chart_name_change_strategy != "InPlaceUpdate";
        visit.ledger.place(visit.name).filter(|old| *old != visit.spec.place(visit.name) || is_other_chart)
    }

    pub(super) async fn make_way(
        &self,
        visit: &mut Visit<'_>,
        memo: &mut Memo,
        old: Place,
    ) -> Result<Option<Instant>, Halt> {
        if let Removal::Underway(again) = self.remove(visit, memo, old).await? {
            return Ok(again);
        }
        visit.ledger.forget_release();
        visit.ledger.reset_counts();
        visit.ledger.progress("Running 'install' action");
        memo.release = Default::default();
        Ok(Some(Instant::now()))
    }

    pub(super) async fn finalize(&self, visit: &mut Visit<'_>, memo: &mut Memo) -> Result<Option<Instant>, Halt> {
        let (name, subject) = (visit.name, visit.subject);
        let failed = |error| Halt::Fail("UninstallFailed", format!("cannot finish the deletion: {error}"));
        // The storage namespace is in the status before anything is installed.
        let has_begun = visit.ledger.status.get("storageNamespace").is_string();
        let place = visit.ledger.place(name).or_else(|| has_begun.then(|| visit.spec.place(name)));
        if let Some(place) = place.filter(|_| !subject.is_suspended) {
            if visit.spec.kube_config.is_some() {
                let message = "spec.kubeConfig is not supported; set spec.suspend to delete this without an uninstall";
                return Err(Halt::Stall("Unsupported", message.into()));
            }
            let account = Account::of(&self.settings, name, &visit.spec.service_account_name);
            match account.missing(&self.kind.host.client).await.map_err(failed)? {
                Some(account) => {
                    let message = format!("{} is left installed: the service account {account} is gone", place.release);
                    visit.ledger.news.push((Severity::Warning, "UninstallSkipped".into(), message));
                }
                None => match self.remove(visit, memo, place).await? {
                    Removal::Underway(again) => return Ok(again),
                    Removal::Done => visit.ledger.forget_release(),
                },
            }
        }
        if !subject.is_suspended {
            self.keep_helm_chart(None, &mut visit.ledger, &mut memo.helm_chart).await.map_err(failed)?;
        }
        visit.context.remove_finalizers().await.map_err(failed)?;
        Ok(None)
    }

    async fn remove(&self, visit: &mut Visit<'_>, memo: &mut Memo, place: Place) -> Result<Removal, Halt> {
        let Visit { name, subject, spec, ledger, needs_retry, .. } = visit;
        let target = self.target(name, subject, spec, place).map_err(Halt::invalid)?;
        let options = options::of_uninstall(spec).map_err(Halt::invalid)?;
        let front = ReleaseFront::new(&self.kind, subject, spec, &target.storage_namespace);
        let mut release = Release::new(&self.releases, &target, &front, &mut memo.release, &self.kind.waker(name));
        let report =
            release.uninstall(options, if subject.is_deleting { Data::Delete } else { Data::KeepIfBound }).await;
        *needs_retry = report.failure.as_ref().is_some_and(|failure| failure.needs_retry);
        match (report.failure, report.waiting) {
            (Some(failure), _) => {
                let message = format!("Helm uninstall failed for release {}: {}", target.release, failure.message);
                ledger.set_back("UninstallFailed", &message, Severity::Warning);
            }
            (_, Some(wait)) => ledger.progress(&format!("Running 'uninstall' action: {wait}")),
            _ if report.changes.iter().all(|change| !matches!(change, Change::Uninstalled)) => {
                return Ok(Removal::Done);
            }
            _ => {
                ledger
                    .news
                    .extend(report.notices.into_iter().map(|notice| (Severity::Warning, "Notice".into(), notice)));
                let message = format!("Helm uninstall succeeded for release {}", target.release);
                ledger.news.push((Severity::Normal, "UninstallSucceeded".into(), message));
                return Ok(Removal::Done);
            }
        }
        Ok(Removal::Underway(report.again))
    }
}
