//! Finds output that changes although the resource does not.

use std::sync::Arc;

use opwright_manifest::normalize;

use crate::{Case, Json, Object, Subject, Trial};

impl Trial {
    fn installed(&self) -> Vec<Json> {
        let mut installed: Vec<Json> = self.objects.iter().map(|object| object.json.clone()).collect();
        installed.iter_mut().for_each(normalize);
        installed
    }

    /// Whether it drew a random value or a time that `parent` did not.
    pub fn draws_more_than(&self, parent: Option<&Trial>) -> bool {
        parent.map_or(!self.tape.is_empty(), |parent| self.tape.len() > parent.tape.len())
    }
}

impl Subject<'_> {
    /// An upgrade that changes nothing. Lookups see what the trial installed, and what it drew is drawn again.
    pub fn upgrade(&self, trial: &Trial) -> Trial {
        self.run_on(Case { is_upgrade: true, ..trial.case.clone() }, 2, &trial.installed(), Some(trial))
    }

    /// The objects, hooks aside, that differ between two upgrades that change nothing, each in both of its forms.
    /// Lookups see what the trial installed, so a password that the chart keeps that way is stable.
    pub fn unstable_objects(&self, trial: &Trial) -> Vec<(Arc<Object>, Json)> {
        let installed = trial.installed();
        let again =
            |revision| self.run_on(Case { is_upgrade: revision > 1, ..trial.case.clone() }, revision, &installed, None);
        let upgrade = again(2);
        // A chart may refuse an upgrade that lacks some value.
        let (first, second) =
            if upgrade.errors.len() > trial.errors.len() { (again(1), again(1)) } else { (upgrade, again(3)) };
        let pairs = first.objects.iter().zip(&second.objects);
        let differing = pairs.filter(|(one, other)| one.hook_events.is_empty() && one.json != other.json);
        differing.map(|(one, other)| (one.clone(), other.json.clone())).collect()
    }
}
