//! Deletes the objects of a Kustomization that is being deleted, if its policy says so.

use std::time::{Duration, Instant};

use opwright_apply::{Data, ObjectSet, Removal};
use opwright_cluster::Propagation;
use opwright_engine::Severity;

use super::report::path_of;
use super::spec::DeletionPolicy;
use super::{Controller, Halt, Memo, PRUNE_FAILED, Visit, inventory};
use crate::account::Account;

const TERMINATION_POLL: Duration = Duration::from_secs(2);

fn failed(error: impl std::fmt::Display) -> Halt {
    Halt::Retry(PRUNE_FAILED, error.to_string())
}

impl Controller {
    pub(super) async fn finalize(&self, visit: &mut Visit<'_>, memo: &mut Memo) -> Result<(), Halt> {
        if !self.is_orphaning(visit).await.map_err(failed)? {
            return self.delete_objects(visit, memo).await;
        }
        // Until the finalizer has gone, the witness is all that would tell a later pass.
        visit.context.remove_finalizers().await.map_err(failed)?;
        self.witness(visit).remove(Propagation::Background).await.map_err(failed)
    }

    async fn delete_objects(&self, visit: &mut Visit<'_>, memo: &mut Memo) -> Result<(), Halt> {
        let (host, spec) = (&self.kind.host, visit.spec.clone());
        let set =
            ObjectSet::of(inventory::recorded(visit.subject, &visit.report.status, &[], &host.discovery.catalog()));
        if visit.subject.is_suspended || !spec.deletes_objects() || set.inventory.is_empty() {
            return Ok(());
        }
        if spec.kube_config.is_some() {
            let message = "spec.kubeConfig is not supported; set spec.suspend to delete this and leave its objects";
            return Err(Halt::Stall("Unsupported", message.into()));
        }
        let account = Account::of(&self.settings, visit.name, &spec.service_account_name);
        if let Some(account) = account.missing(&host.client).await.map_err(failed)? {
            let message = format!("its objects are left as they are: the service account {account} is gone");
            visit.report.news.push((Severity::Warning, PRUNE_FAILED, message));
            return Ok(());
        }
        let client = self.client(visit);
        let mut applier = self.applier(visit, &client, &mut memo.objects);
        let removals = applier.gate().remove_all(&set, Data::Delete).await.map_err(failed)?;
        let deleting: Vec<_> = removals.iter().filter(|(_, removal)| *removal == Removal::Deleting).collect();
        let Some((first, _)) = deleting.first() else { return Ok(()) };
        if memo.deleting_since.is_none() {
            let lines: Vec<_> = deleting.iter().map(|(id, _)| format!("{} deleted", path_of(id))).collect();
            visit.report.news.push((Severity::Normal, super::report::SUCCEEDED, lines.join("\n")));
        }
        let waited = memo.deleting_since.get_or_insert_with(Instant::now).elapsed();
        match spec.deletion_policy {
            DeletionPolicy::WaitForTermination if waited < visit.times.timeout => {
                visit.context.requeue_at(Some(Instant::now() + waited.clamp(TERMINATION_POLL / 8, TERMINATION_POLL)));
                Err(Halt::Progress(format!("Waiting for {} to go", path_of(first))))
            }
            DeletionPolicy::WaitForTermination => {
                let message = format!("{} has not gone within the timeout, and is no longer awaited", path_of(first));
                visit.report.news.push((Severity::Warning, PRUNE_FAILED, message));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
