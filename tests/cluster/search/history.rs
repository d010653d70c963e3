//! What a history is, and how a seed makes one. Its `Debug` form, after `vec!` is put before each list, is Rust.

use fastrand::Rng;

use crate::harness::Fault;

const STEPS: usize = 30;

#[derive(Clone, Debug)]
pub struct History {
    pub front: Front,
    /// Without periodic passes, only a watch can make the operator act.
    pub is_ticking: bool,
    pub parts: Vec<Part>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Front {
    Watch,
    HelmRelease,
    Kustomization,
}

/// A piece of the chart. Each has a switch in the values, which is on at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Claim,
    /// A StatefulSet whose claims stay when it goes.
    Database,
    /// A StatefulSet whose claims go with it.
    FragileDatabase,
    DrawnPassword,
    LookedUpPassword,
    /// A claim that is rendered only while a lookup does not find it.
    ClaimIfAbsent,
    /// Copies a ConfigMap that is not the release's.
    Copy,
    Server,
    ClusterRole,
    /// A CRD among the templates. Somebody makes an instance of it.
    Definition,
    ClaimHook,
    PasswordHook,
    Hook(Event, Policy),
    /// A database, a restore that runs once, a migration that each edit changes, and an application. Only for a watch.
    Steps,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Before,
    After,
    Deletion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Policy {
    Unset,
    BeforeCreation,
    Succeeded,
    Failed,
}

/// A spec that must not become ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mistake {
    Render,
    Invalid,
    /// Makes the API server quote a password in its refusal.
    Quoted,
    /// Changes a field of the claim that cannot change.
    Immutable,
    FailingHook,
    OtherNamespace,
    SomebodyElsesObject,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Lets the operator do what it can under the present faults.
    Wait,
    /// Ends the faults, the pause and the mistake, and expects the release to settle.
    Settle,

    Edit,
    Switch(Part),
    Mistype(Mistake),
    Correct,
    /// Corrects this mistake just before the operator's report of it reaches the server, while watches are late.
    CorrectInMidPass(Mistake),
    Pause,
    Resume,
    EditLookedUp,
    EditChild,
    DeleteChild,
    /// Deletes the Jobs whose end has been recorded.
    DeleteJobs,
    /// Takes the list of runs off the resource, as a `kubectl replace` does.
    StripRuns,
    /// Takes our labels off the objects with data, as a `kubectl replace` does.
    StripMarks,
    /// Deletes a Secret and edits the spec in the same breath.
    DeletePassword(Part),
    Rotate,
    PruneData,
    /// Deletes the resource and, once it is gone, makes it again.
    Delete(Cascade),
    /// Replaces the resource, its records and its children, apart from volumes, by copies with new UIDs.
    BackUpAndRestore,
    /// A new version of the chart, which gains this part or loses it.
    Ship(Part),

    Kill,
    ChangeLeader,
    /// Lets so many writes through before the fault.
    Spoil(Fault, usize),
    DelayWatches,
    SilenceWatches,
    DropApi(&'static str, u16),
    Heal,
    LoseRecords,
    LoseLatestRecord,
    RestartCluster,
}

impl History {
    pub fn from_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let mut parts: Vec<Part> = (0..random.usize(3..10)).map(|_| part(random)).collect();
        parts.sort();
        parts.dedup();
        let mut steps = Vec::new();
        while steps.len() < STEPS {
            steps.push(if random.u8(..5) < 3 { by_people(random, &parts) } else { by_cluster(random) });
            match random.u8(..10) {
                0 => steps.push(Step::Settle),
                1..6 => steps.push(Step::Wait),
                _ => {}
            }
        }
        if random.bool() {
            steps.insert(0, Step::Settle);
        }
        let front = match seed % 10 {
            5..8 => Front::Kustomization,
            0 | 2 | 4 | 8 => Front::Watch,
            _ => Front::HelmRelease,
        };
        let is_ticking = random.bool();
        if [0, 4].contains(&(seed % 10)) {
            parts.push(Part::Steps);
            let (switch, ship) = (Step::Switch(Part::Steps), Step::Ship(Part::Steps));
            let twice = pick(random, &[switch, ship]);
            for step in [Step::DeleteJobs, Step::DeleteJobs, Step::StripRuns, Step::Edit, twice, twice] {
                steps.insert(random.usize(..=steps.len()), step);
            }
        }
        Self { front, is_ticking, parts, steps }
    }

    /// The names of the children that no step takes out of the source.
    pub fn lasting_children(&self) -> Vec<String> {
        let is_toggled =
            |part| self.steps.iter().any(|it| matches!(*it, Step::Switch(it) | Step::Ship(it) if it == part));
        let parts = self.parts.iter().filter(|&&part| !is_toggled(part)).map(|part| part.name());
        parts.chain(["web-settings".into(), "web-service".into()]).collect()
    }

    /// Histories with less in them, those that lack the most first.
    pub fn smaller(&self) -> Vec<Self> {
        let mut smaller = Vec::new();
        let sizes = std::iter::successors(Some(self.steps.len().div_ceil(2)), |size| Some(size / 2));
        for size in sizes.take_while(|&size| size > 0) {
            for start in (0..self.steps.len()).step_by(size).rev() {
                let mut history = self.clone();
                history.steps.drain(start..self.steps.len().min(start + size));
                smaller.push(history);
            }
        }
        for index in 0..self.parts.len() {
            let mut history = self.clone();
            history.parts.remove(index);
            smaller.push(history);
        }
        smaller
    }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn part(random: &mut Rng) -> Part {
    use Part::*;
    let event = pick(random, &[Event::Before, Event::After, Event::Deletion]);
    let hook = Hook(event, pick(random, &[Policy::Unset, Policy::BeforeCreation, Policy::Succeeded, Policy::Failed]));
    let data = [Claim, Database, FragileDatabase, DrawnPassword, LookedUpPassword, ClaimIfAbsent];
    let others = [Copy, Server, ClusterRole, Definition, ClaimHook, PasswordHook, hook, hook];
    if random.bool() { pick(random, &data) } else { pick(random, &others) }
}

fn by_people(random: &mut Rng, parts: &[Part]) -> Step {
    use Mistake::*;
    use Step::*;
    match random.u8(..23) {
        0..3 => Edit,
        3..7 => Switch(pick(random, parts)),
        7..11 => {
            let mistakes = [Render, Invalid, Quoted, Immutable, FailingHook, FailingHook, OtherNamespace];
            Mistype(pick(random, &[&mistakes[..], &[SomebodyElsesObject]].concat()))
        }
        11 => Correct,
        12 => pick(random, &[Pause, Resume]),
        13..15 => pick(random, &[EditLookedUp, EditChild, DeleteChild]),
        15 => pick(random, &[Rotate, PruneData]),
        16 => Delete(pick(random, &[Cascade::Background, Cascade::Foreground, Cascade::Orphan])),
        17 => BackUpAndRestore,
        18 => Ship(pick(random, parts)),
        19 => StripMarks,
        20 => DeletePassword(pick(random, &[Part::DrawnPassword, Part::LookedUpPassword])),
        21 => CorrectInMidPass(pick(random, &[Render, Invalid])),
        _ => Ship(part(random)),
    }
}

fn by_cluster(random: &mut Rng) -> Step {
    use Fault::*;
    use Step::*;
    match random.u8(..40) {
        0..4 => Kill,
        4..6 => ChangeLeader,
        6..20 => {
            let code = pick(random, &[409, 429, 500, 503]);
            let faults = [CutBefore, CutAfter, CutAfter, Refuse(code), Misreport(500), ExpireWatches];
            Spoil(pick(random, &faults), random.usize(..8))
        }
        20..23 => DelayWatches,
        23..26 => SilenceWatches,
        26..30 => {
            let apis = ["/apis/apps/", "/secrets", "/persistentvolumeclaims", "/configmaps", "/apiextensions.k8s.io/"];
            DropApi(pick(random, &apis), pick(random, &[500, 503]))
        }
        30..33 => Heal,
        33..36 => LoseRecords,
        36..39 => LoseLatestRecord,
        _ => RestartCluster,
    }
}
