//! Steps: which objects of a set wait for which. No I/O.
//!
//! Objects meet at numbered barriers. An object waits at one at most, and may hold any number of them closed. That
//! takes room in proportion to the objects, where a list of what each waits for would not.

use std::collections::{BTreeMap, BTreeSet};

use opwright_manifest::{Health, ObjectId};
use serde::{Deserialize, Serialize};

use crate::{Entry, ObjectSet, is_default};

/// An object's place among the steps. The default is that of one which waits for nothing and holds nothing up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Step {
    /// The barrier behind which it waits. It never waits for itself.
    #[serde(skip_serializing_if = "is_default")]
    pub waits_at: Option<usize>,
    /// The barriers that stay closed until it is ready.
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<usize>,
    /// How many steps come before it, as [`arrange`] has found.
    #[serde(skip_serializing_if = "is_default")]
    pub depth: usize,
}

/// What is written of an object whose barrier has yet to open for the change under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    /// Nothing.
    Untouched,
    /// Its entry is that of its earlier form, which is repaired as any other.
    EarlierForm,
}

/// How the steps of a set stand.
#[derive(Debug, Default)]
pub struct Gates {
    /// The held objects whose turn has come.
    pub open: BTreeSet<ObjectId>,
    /// The others, in the order of the set.
    pub waits: Vec<Wait>,
    /// Some object of some step is not ready in its new form.
    pub is_under_way: bool,
}

/// An object that is held back.
#[derive(Debug)]
pub struct Wait {
    /// Which object it is.
    pub id: ObjectId,
    /// What it waits for, itself or through others.
    pub blocker: ObjectId,
    /// Why that is not ready. The cause may quote a secret.
    pub health: Health,
}

impl Step {
    /// Whether the object waits for another, or another for it.
    pub fn is_ordered(&self) -> bool {
        self.waits_at.is_some() || !self.holds.is_empty()
    }

    /// Whether the object waits for that one directly.
    pub fn follows(&self, other: &Self) -> bool {
        self.waits_at.is_some_and(|barrier| other.holds.contains(&barrier)) && !std::ptr::eq(self, other)
    }
}

/// Gives each step its depth, and drops the barriers that part nothing. The error has the positions of steps that wait
/// for each other in a circle, each for the next.
pub fn arrange(steps: &mut [Step]) -> Result<(), Vec<usize>> {
    let mut holders = BTreeMap::<usize, usize>::new();
    steps.iter().flat_map(|step| &step.holds).for_each(|barrier| *holders.entry(*barrier).or_default() += 1);
    let is_free = |step: &Step, holders: &BTreeMap<usize, usize>| {
        step.waits_at.is_none_or(|at| holders.get(&at).copied().unwrap_or(0) == usize::from(step.holds.contains(&at)))
    };
    steps.iter_mut().filter(|step| is_free(step, &holders)).for_each(|step| step.waits_at = None);

    let (mut left, mut depth): (Vec<usize>, _) = ((0..steps.len()).collect(), 0);
    while !left.is_empty() {
        let free: Vec<usize> = left.extract_if(.., |position| is_free(&steps[*position], &holders)).collect();
        if free.is_empty() {
            return Err(circle_among(steps, &left));
        }
        for position in free {
            steps[position].depth = depth;
            steps[position].holds.iter().for_each(|barrier| *holders.entry(*barrier).or_default() -= 1);
        }
        depth += 1;
    }
    let used: BTreeSet<usize> = steps.iter().filter_map(|step| step.waits_at).collect();
    steps.iter_mut().for_each(|step| step.holds.retain(|barrier| used.contains(barrier)));
    Ok(())
}

/// Each of the `stuck` waits for another of them.
fn circle_among(steps: &[Step], stuck: &[usize]) -> Vec<usize> {
    let (mut path, mut next) = (Vec::new(), stuck.first().copied());
    while let Some(position) = next {
        if let Some(start) = path.iter().position(|earlier| *earlier == position) {
            return path.split_off(start);
        }
        path.push(position);
        next = stuck.iter().copied().find(|other| steps[position].follows(&steps[*other]));
    }
    path
}

/// The barriers that are closed, each with the most urgent of what closes it. That is the least `T`.
pub struct Barriers<T>(BTreeMap<usize, T>);

impl<T> Default for Barriers<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy + Ord> Barriers<T> {
    /// What the step waits for, itself or through others. All that hold its barrier must have been [passed](Self::pass).
    pub fn blocker_of(&self, step: &Step) -> Option<T> {
        step.waits_at.and_then(|barrier| self.0.get(&barrier).copied())
    }

    /// Takes in a step, with its own trouble unless it is ready. One that waits keeps its barriers closed in any case.
    pub fn pass(&mut self, step: &Step, trouble: Option<T>) {
        let Some(worst) = self.blocker_of(step).into_iter().chain(trouble).min() else { return };
        for barrier in &step.holds {
            let known = self.0.entry(*barrier).or_insert(worst);
            *known = worst.min(*known);
        }
    }
}

/// For each of some [arranged](arrange) steps, the position of one that it waits for, itself or through others, and that
/// is not ready. One that has failed comes first, and then one of the earliest step.
fn blockers(steps: &[(&Step, Health)]) -> Vec<Option<usize>> {
    let mut in_order: Vec<usize> = (0..steps.len()).collect();
    in_order.sort_by_key(|position| steps[*position].0.depth);
    let (mut barriers, mut blockers) = (Barriers::default(), vec![None; steps.len()]);
    for position in in_order {
        let (step, health) = &steps[position];
        blockers[position] = barriers.blocker_of(step).map(|(_, _, blocker)| blocker);
        let trouble = (!matches!(health, Health::Failed(_)), step.depth, position);
        barriers.pass(step, (*health != Health::Ready).then_some(trouble));
    }
    blockers
}

impl Gates {
    /// Each entry comes with its health in the form that is wanted.
    pub(crate) fn of(entries: &[(&Entry, Health)]) -> Self {
        let steps: Vec<_> = entries.iter().map(|(entry, health)| (&entry.step, health.clone())).collect();
        let mut gates = Self { is_under_way: steps.iter().any(|it| it.1 != Health::Ready), ..Self::default() };
        for ((entry, _), blocker) in entries.iter().zip(blockers(&steps)).filter(|(it, _)| it.0.hold.is_some()) {
            let id = entry.id.clone();
            match blocker.map(|position| &entries[position]) {
                Some((blocker, health)) => {
                    gates.waits.push(Wait { id, blocker: blocker.id.clone(), health: health.clone() });
                }
                None => drop(gates.open.insert(id)),
            }
        }
        gates
    }
}

impl ObjectSet {
    /// Whether any wanted object waits for another.
    pub fn has_steps(&self) -> bool {
        self.inventory.iter().any(|entry| entry.step.is_ordered())
    }

    /// The objects whose change is held back.
    pub fn held(&self) -> impl Iterator<Item = &ObjectId> {
        self.inventory.iter().filter(|entry| entry.hold.is_some()).map(|entry| &entry.id)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn step(waits_at: Option<usize>, holds: &[usize]) -> Step {
        Step { waits_at, holds: holds.to_vec(), depth: 0 }
    }

    fn arranged<const N: usize>(mut steps: [Step; N]) -> [Step; N] {
        arrange(&mut steps).unwrap();
        steps
    }

    /// A letter for each step: ready, progressing or failed.
    fn blocked(steps: &[Step], healths: &str) -> Vec<Option<usize>> {
        let health = |letter| match letter {
            'r' => Health::Ready,
            'p' => Health::Progressing(String::new()),
            _ => Health::Failed(String::new()),
        };
        blockers(&steps.iter().zip(healths.chars().map(health)).collect::<Vec<_>>())
    }

    #[test]
    fn an_application_waits_for_its_database_although_the_migration_between_them_is_done() {
        let steps = arranged([step(Some(1), &[]), step(Some(0), &[1]), step(None, &[0])]);
        assert_eq!(steps.each_ref().map(|step| step.depth), [2, 1, 0]);
        assert_eq!(blocked(&steps, "prp"), [Some(2), Some(2), None]);
        assert_eq!(blocked(&steps, "ppr"), [Some(1), None, None]);
        assert_eq!(blocked(&steps, "prr"), [None, None, None]);
    }

    #[test]
    fn a_failure_is_named_before_an_earlier_wait() {
        let steps = arranged([step(None, &[0]), step(Some(0), &[1]), step(Some(1), &[])]);
        assert_eq!(blocked(&steps, "pfp"), [None, Some(0), Some(1)]);
    }

    #[test]
    fn a_barrier_that_parts_nothing_is_dropped() {
        let steps = arranged([step(Some(0), &[]), step(None, &[1]), step(Some(2), &[2])]);
        assert!(steps.iter().all(|step| !step.is_ordered()));
    }

    #[test]
    fn a_circle_is_named_without_those_that_only_wait_for_it() {
        let mut steps = [step(Some(0), &[]), step(Some(1), &[0]), step(Some(0), &[1])];
        assert_eq!(arrange(&mut steps), Err(vec![1, 2]));
    }

    #[test]
    fn run_levels_are_steps_whose_members_do_not_wait_for_each_other() {
        let level = |number: usize| step(number.checked_sub(1), &[number]);
        let steps = arranged([level(0), level(0), level(1), level(1), level(2)]);
        assert_eq!(blocked(&steps, "rrppp"), [None, None, None, None, Some(2)]);
    }

    /// Whether `later` waits for `earlier`, itself or through others.
    fn reaches(steps: &[Step], later: usize, earlier: usize) -> bool {
        let mut found = BTreeSet::new();
        let mut pending = vec![later];
        while let Some(from) = pending.pop() {
            pending.extend((0..steps.len()).filter(|to| steps[from].follows(&steps[*to]) && found.insert(*to)));
        }
        found.contains(&earlier)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_step_is_held_exactly_while_something_before_it_is_not_ready(
            given in prop::collection::vec(
                (prop::option::of(0..6usize), prop::collection::btree_set(0..6usize, 0..2), "[rrrpf]"),
                0..8,
            ),
        ) {
            let written: Vec<Step> = given.iter().map(|it| step(it.0, &Vec::from_iter(it.1.clone()))).collect();
            let (mut steps, all) = (written.clone(), 0..given.len());
            if let Err(circle) = arrange(&mut steps) {
                let next = circle.iter().cycle().skip(1);
                prop_assert!(circle.len() > 1);
                prop_assert!(circle.iter().zip(next).all(|(one, next)| written[*one].follows(&written[*next])));
                return Ok(());
            }
            let blockers = blocked(&steps, &given.iter().map(|it| it.2.as_str()).collect::<String>());
            for later in all.clone() {
                let before: Vec<usize> = all.clone().filter(|earlier| reaches(&written, later, *earlier)).collect();
                prop_assert!(before.iter().all(|earlier| steps[*earlier].depth < steps[later].depth));
                let unready: Vec<usize> = before.into_iter().filter(|earlier| given[*earlier].2 != "r").collect();
                prop_assert!(blockers[later].map_or(unready.is_empty(), |blocker| unready.contains(&blocker)));
            }
        }
    }
}
