//! Decides what to do with one object. No I/O.

use opwright_manifest::{Fingerprint, Ownership, Write};

use crate::keys::KeptKeys;
use crate::{
    Adoption, ApplyOptions, Desired, Entry, Identity, Marks, ObjectSet, OwnedBy, Rerun, Summary, TakeOwnership,
    holds_data,
};

/// What a decision depends on besides the object itself.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Whose set it is.
    pub identity: &'a Identity,
    /// The set that the object is part of.
    pub set: &'a ObjectSet,
    /// How the set is applied.
    pub options: &'a ApplyOptions,
}

/// What to do with an object that is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Write nothing: it is a Job that has done its work, asks to be left alone, or is for somebody else to make.
    Skip,
    /// It is somebody else's.
    Refuse,
    /// It is being deleted, and can be created only afterwards.
    AwaitDeletion,
    /// It is written only once, and bears our marks.
    Leave,
    /// It is written only once, and lacks our marks.
    Mark,
    /// Give it our marks and take its fields over, whatever their values are.
    Adopt,
    /// It is an earlier run of a Job, and makes way for the next.
    Replace,
    /// It does not exist.
    Create(Ownership),
    /// Apply it over the live one.
    Update {
        /// On what terms we hold it. It is never [`Ownership::OwnedOrBorrowed`].
        ownership: Ownership,
        /// Overwrite it whole first.
        replace: bool,
        /// When the fields of earlier managers become ours.
        fold: Fold,
    },
}

/// When the field managers of earlier programs, and our own plain writes, are folded into our apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// There is nothing to fold.
    Never,
    /// The apply then removes the fields that it does not declare.
    Before,
    /// The apply then removes nothing.
    After,
}

/// Decides by the object as it is wanted, as it was last applied, and as it is.
pub fn decide(wanted: &Desired, entry: &Entry, live: Option<&Summary>, context: Context) -> Action {
    let Context { identity, set, options } = context;
    if entry.inherited && options.adoption == Adoption::MarksOnly {
        return if live.is_some_and(|live| identity.owns(entry, live)) { Action::Adopt } else { Action::Skip };
    }
    let Some(live) = live else {
        return match wanted.handling.ownership {
            _ if entry.run.is_some() && set.run_of(entry).is_some() => Action::Skip,
            _ if entry.run.is_none() && stays_ended(wanted, entry, options) => Action::Skip,
            Ownership::Borrowed => Action::Skip,
            Ownership::Shared => Action::Create(Ownership::Shared),
            Ownership::Owned | Ownership::OwnedOrBorrowed => Action::Create(Ownership::Owned),
        };
    };
    if live.directives.is_ignored {
        return Action::Skip;
    }
    let Some(ownership) = ownership_of(wanted, entry, live, context) else { return Action::Refuse };
    let has_run = set.run_of(entry).is_some();
    if live.is_deleting {
        return if entry.only_borrowed || has_run { Action::Skip } else { Action::AwaitDeletion };
    }
    if entry.run.is_some() && !has_run && set.is_outdated(entry, live) {
        return Action::Replace;
    }
    let (kept, is_owned) = (KeptKeys::of(wanted, set, ownership), ownership == Ownership::Owned);
    let is_marked = live.is_labelled_for(&identity.owner);
    if is_owned && (kept.is_untouched || entry.run.is_some()) {
        return match identity.marks {
            _ if is_marked => Action::Leave,
            Marks::Own => Action::Mark,
            // Its labels would have the Kustomization prune what it has not made.
            Marks::Kustomization => Action::Skip,
        };
    }
    let is_forced = is_owned && options.replace && !entry.is_applied();
    let has_earlier_managers =
        !is_marked && wanted.predecessor.as_ref().is_some_and(|it| !it.field_managers.is_empty());
    let fold = match entry.inherited && options.adoption == Adoption::Unchanged {
        _ if is_owned && (is_forced || has_earlier_managers) => Fold::Before,
        true => Fold::After,
        false if is_owned && !wanted.directives.is_merged && may_fold(&wanted.entry, live) => Fold::Before,
        false => Fold::Never,
    };
    Action::Update { ownership, replace: is_forced && kept.is_empty(), fold }
}

/// To take over kubectl's fields would remove an annotation with which somebody has guarded the object by hand.
fn may_fold(entry: &Entry, live: &Summary) -> bool {
    live.needs_folding && (entry.keep || !live.directives.is_kept)
}

/// On what terms we would hold an object that exists; none if we may not touch it.
fn ownership_of(wanted: &Desired, entry: &Entry, live: &Summary, context: Context) -> Option<Ownership> {
    let (is_ours, is_predecessors) = (context.identity.owns(entry, live), wanted.is_predecessors(live));
    let is_unmarked = context.identity.owner_of(live) == OwnedBy::Nobody;
    let may_take = match context.options.take_ownership {
        TakeOwnership::Never => is_unmarked && is_predecessors,
        TakeOwnership::Unmarked => is_unmarked,
        TakeOwnership::Always => true,
    };
    match wanted.handling.ownership {
        Ownership::Owned | Ownership::OwnedOrBorrowed if is_ours || may_take => Some(Ownership::Owned),
        Ownership::Owned => None,
        // The two operators would take the label that their watches go by from each other.
        _ if live.is_of_other_operator(&context.identity.owner) => None,
        Ownership::Shared if live.is_shared || is_ours || is_predecessors => Some(Ownership::Shared),
        _ => Some(Ownership::Borrowed),
    }
}

impl Desired {
    /// Whether the live object bears its predecessor's label. One that we borrow may have got that label from us.
    pub fn is_predecessors(&self, live: &Summary) -> bool {
        let mut labels = self.predecessor.iter().flat_map(|predecessor| &predecessor.managed_by);
        live.sharers.is_empty() && labels.any(|label| live.managed_by == Some(Fingerprint::of(label)))
    }
}

/// Whether a missing object is one that has done its work.
fn stays_ended(wanted: &Desired, entry: &Entry, options: &ApplyOptions) -> bool {
    let is_asked_for = entry.rerun == Rerun::Due || options.recreate;
    entry.end.is_some() && (entry.has_run_as(wanted) || !is_asked_for)
}

/// What to do with an object that cannot be changed in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// It is a Job or Pod that only overrides or policy would change.
    Leave,
    Recreate,
    Fail,
}

pub(crate) fn remedy(wanted: &Desired, entry: &Entry, live: &Summary, context: Context) -> Remedy {
    let loses_data = holds_data(&entry.id) || live.hides_data(&entry.id);
    let is_adopted =
        context.options.take_ownership == TakeOwnership::Unmarked || context.identity.marks == Marks::Kustomization;
    let has_consent = context.options.recreate || wanted.directives.is_forced || live.directives.is_forced;
    let is_ours =
        context.identity.owns(entry, live) || (is_adopted && context.identity.owner_of(live) == OwnedBy::Nobody);
    match has_consent && !loses_data && is_ours {
        _ if entry.has_run_as(wanted) => Remedy::Leave,
        true => Remedy::Recreate,
        false => Remedy::Fail,
    }
}

/// What the summary of an applied object shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Observation {
    InSync,
    Drifted,
    /// Only its count of replicas differs, which is drift unless an autoscaler did it.
    Rescaled,
    /// It is looked at once a period. Either somebody else is to make it, and no watch of ours tells when they have, or
    /// a repair at once would do harm.
    Awaited,
}

pub(crate) fn observation_of(entry: &Entry, live: Option<&Summary>, context: Context) -> Observation {
    let owner = &context.identity.owner;
    if entry.run.is_some() {
        // A Job with a rule is never repaired, but one that has yet to be started may have to be made again.
        let is_ready_to_start = live.is_some_and(|live| context.set.run_to_record(entry, live).is_some());
        let is_settled = is_ready_to_start || context.set.run_of(entry).is_some();
        return if is_settled { Observation::InSync } else { Observation::Drifted };
    }
    let Some(live) = live else {
        let has_consent = entry.rerun == Rerun::OnConsent && context.options.recreate;
        return match entry.end.is_none() || has_consent {
            _ if context.identity.may_be_unmarked(entry) && entry.is_unwritten() => Observation::Awaited,
            true => Observation::Drifted,
            false => Observation::InSync,
        };
    };
    let is_of_kustomization = context.identity.marks == Marks::Kustomization;
    if live.is_deleting || live.directives.is_ignored {
        Observation::InSync
    } else if live.is_kept && live.refers_to(owner) {
        // The garbage collector would take it, whatever its annotation asks.
        Observation::Drifted
    } else if entry.write == Write::Once || context.set.guarded.contains(&entry.id) {
        Observation::InSync
    } else if is_of_kustomization && !live.is_labelled_for(owner) {
        // Another Kustomization lists it too, and the two would take it from each other without a pause.
        Observation::Awaited
    } else if Some(live.fields_of(owner)) != entry.fields || (entry.write == Write::Whole && live.has_foreign_keys) {
        Observation::Drifted
    } else if entry.replicas.is_some() && live.replicas != entry.replicas {
        Observation::Rescaled
    } else if is_of_kustomization && may_fold(entry, live) {
        // To remove kubectl's additions at once would cancel every `kubectl rollout restart`.
        Observation::Awaited
    } else {
        Observation::InSync
    }
}

#[cfg(test)]
mod tests;
