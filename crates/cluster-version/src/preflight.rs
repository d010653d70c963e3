//! Tries a payload's objects by dry run, for `diff` and before the first write of an upgrade.

use std::collections::HashMap;

use opwright_apply::{Backoff, Cause, Failure, Mode, Prerequisites, runs_to_completion};
use opwright_manifest::{Fingerprint, ObjectId, is_built_in};
use serde_json::Value as Json;

use crate::member::Member;
use crate::objects::{NotApplied, Objects};
use crate::pass::Pass;
use crate::plan::Plan;

/// Takes objects in the order of a pass, without waiting for their turns.
#[derive(Default)]
pub struct DryRun {
    /// Those that would have been created or changed by now.
    earlier: Vec<Json>,
    has_run_pods: bool,
}

/// What came of an object's dry run.
pub enum Verdict {
    Accepted,
    /// It failed, but needs something that an earlier object may bring.
    Unchecked(Failure),
    Refused(Failure),
}

impl DryRun {
    /// `objects` must be in a mode that writes nothing. The error is why policy refuses the object.
    pub async fn take(
        &mut self,
        objects: &mut Objects<'_>,
        plan: &Plan,
        position: usize,
        member: &mut Member,
    ) -> Result<Verdict, String> {
        let (wanted, is_changing) = (plan.wanted(&plan.objects[position])?, !member.is_applied());
        let json = wanted.object.clone();
        let verdict = match objects.apply(member, || Ok(wanted)).await {
            Err(NotApplied::Failed(failure)) => {
                let (changing, runs_pods_first) = (self.earlier.iter().collect(), self.has_run_pods);
                let prerequisites = Prerequisites { changing, runs_pods_first, ..Default::default() };
                if prerequisites.may_mend(member.id(), &failure) {
                    Verdict::Unchecked(failure)
                } else {
                    Verdict::Refused(failure)
                }
            }
            _ => Verdict::Accepted,
        };
        self.has_run_pods |= is_changing && runs_to_completion(member.id());
        self.earlier.extend(is_changing.then_some(json));
        Ok(verdict)
    }
}

/// The latest dry run of an upgrade.
pub struct Preflight {
    /// The digest of the plan and of the consent that it was made with.
    attempt: Fingerprint,
    refusals: HashMap<ObjectId, Failure>,
    backoff: Backoff,
}

impl Pass<'_> {
    /// The objects of the upgrade that the API server would refuse, each with the reason.
    ///
    /// Only the fields of built-in kinds count. A component that an earlier level upgrades may bring the schema, the
    /// namespace or the admission rule that a later object needs.
    pub async fn preflight(&mut self, plan: &Plan) -> HashMap<ObjectId, Failure> {
        let attempt = Fingerprint::of(&(plan.terms.fingerprint(), self.subject.may_recreate));
        let preflight = match self.memo.preflight.take().filter(|earlier| earlier.attempt == attempt) {
            Some(earlier) if earlier.refusals.is_empty() || !self.may_have_changed(&earlier).await => earlier,
            earlier => Preflight {
                attempt,
                refusals: Box::pin(self.find_refusals(plan)).await,
                backoff: Backoff::after(earlier.map(|earlier| earlier.backoff)),
            },
        };
        if !preflight.refusals.is_empty() {
            self.again_at(preflight.backoff.due);
        }
        self.memo.preflight.insert(preflight).refusals.clone()
    }

    /// People delete an object that stands in the way, or stop managing it.
    async fn may_have_changed(&mut self, earlier: &Preflight) -> bool {
        let mut is_lifted = earlier.refusals.keys().any(|id| self.spec.is_unmanaged(id));
        for (id, _) in earlier.refusals.iter().filter(|(_, failure)| failure.cause == Cause::Immutable) {
            is_lifted |= matches!(self.objects.applier.reader.observe(id).await, Ok(None));
        }
        is_lifted || earlier.backoff.is_due()
    }

    async fn find_refusals(&mut self, plan: &Plan) -> HashMap<ObjectId, Failure> {
        let (mut dry_run, mut refusals) = (DryRun::default(), HashMap::new());
        let mode = self.objects.applier.switch_mode(Mode::DryRun);
        for (position, member) in self.record.shipped.iter().enumerate() {
            let id = member.id();
            if member.is_applied() || !is_built_in(&id.group) || self.spec.is_unmanaged(id) {
                continue;
            }
            if let Ok(Verdict::Refused(failure)) =
                dry_run.take(&mut self.objects, plan, position, &mut member.clone()).await
                && matches!(failure.cause, Cause::Invalid | Cause::Immutable)
            {
                refusals.insert(id.clone(), failure);
            }
        }
        self.objects.applier.switch_mode(mode);
        refusals
    }
}
