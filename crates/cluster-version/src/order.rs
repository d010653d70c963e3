//! Which manifests wait for which.

use opwright_apply::{Barriers, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Install,
    Upgrade,
    Reconcile,
}

/// The level and component in a name such as `release-manifests/0000_30_flux_01_deployment.yaml`.
pub fn level_and_component(path: &str) -> Option<(&str, &str)> {
    let (level, rest) = path.rsplit('/').next()?.strip_prefix("0000_")?.split_once('_')?;
    let (component, _) = rest.split_once('_')?;
    let is_level = !level.is_empty() && level.bytes().all(|byte| byte.is_ascii_digit());
    let is_component =
        !component.is_empty() && component.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_level && is_component).then_some((level, component))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Everything that it waits for is done.
    Come,
    /// Its chain has begun, and waits at an earlier manifest.
    Behind,
    /// Its chain waits for an earlier level or Job.
    NotBegun,
}

/// Is told of each manifest in order, and says whether its turn has come.
///
/// Manifests fall into stages, each of which waits for all before it. A stage's chains do not wait for each other. So a
/// manifest is a step that holds two barriers: one for the next stage, and one for the next manifest of its chain.
pub struct Turns<'a> {
    heeds_levels: bool,
    /// The chain of the previous manifest, and whether that was a Job.
    previous: Option<(Option<(&'a str, &'a str)>, bool)>,
    /// What closes a barrier is known by its stage.
    barriers: Barriers<usize>,
    stage: usize,
    manifests: usize,
    latest: Step,
    is_any_held: bool,
}

impl<'a> Turns<'a> {
    pub fn new(mode: Mode) -> Self {
        let (previous, barriers, stage, manifests, latest, is_any_held) = Default::default();
        Self { heeds_levels: mode == Mode::Upgrade, previous, barriers, stage, manifests, latest, is_any_held }
    }

    pub fn next(&mut self, file: &'a str, is_job: bool) -> Turn {
        let (before_stage, before_manifest) = (|stage| 2 * stage, |position| 2 * position + 1);
        let (chain, mut continues_chain) = (level_and_component(file), false);
        if let Some((before, was_job)) = self.previous.replace((chain, is_job)) {
            let is_new_level = before.map(|(level, _)| level) != chain.map(|(level, _)| level);
            let is_new_stage = is_job || was_job || (self.heeds_levels && is_new_level);
            self.stage += usize::from(is_new_stage);
            continues_chain = !is_new_stage && before == chain;
        }
        self.latest = Step {
            waits_at: Some(if continues_chain { before_manifest(self.manifests) } else { before_stage(self.stage) }),
            holds: vec![before_stage(self.stage + 1), before_manifest(self.manifests + 1)],
            ..Step::default()
        };
        self.manifests += 1;
        self.barriers.pass(&self.latest, None);
        match self.barriers.blocker_of(&self.latest) {
            None => Turn::Come,
            Some(stage) if stage == self.stage => Turn::Behind,
            Some(_) => Turn::NotBegun,
        }
    }

    /// The latest manifest is not done.
    pub fn hold(&mut self) {
        self.is_any_held = true;
        self.barriers.pass(&self.latest, Some(self.stage));
    }

    pub fn is_any_held(&self) -> bool {
        self.is_any_held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file, whether it holds a Job, and whether it gets stuck.
    type Case = (String, bool, bool);

    fn begun(mode: Mode, cases: &[Case]) -> Vec<bool> {
        let mut turns = Turns::new(mode);
        let mut take = |index: usize| {
            let (file, is_job, sticks) = &cases[index];
            let has_come = turns.next(file, *is_job) == Turn::Come;
            if *sticks || !has_come {
                turns.hold();
            }
            has_come
        };
        (0..cases.len()).map(&mut take).collect()
    }

    #[test]
    fn names_are_read_by_the_pattern() {
        assert_eq!(level_and_component("manifests/0000_03_api-server_01_a.yaml"), Some(("03", "api-server")));
        for odd in ["0001_03_a_b.yaml", "0000_x_a_b.yaml", "0000_03_a.yaml", "0000_03_a.b_c.yaml", "a.yaml"] {
            assert_eq!(level_and_component(odd), None, "{odd}");
        }
    }

    #[test]
    fn a_stuck_component_holds_its_own_chain_and_in_an_upgrade_later_levels() {
        let files = ["0000_10_a_1", "0000_10_a_2", "0000_10_b_1", "0000_20_c_1"];
        let cases = files.map(|file| (file.to_owned(), false, file == files[0]));
        assert_eq!(begun(Mode::Upgrade, &cases), [true, false, true, false]);
        assert_eq!(begun(Mode::Install, &cases), [true, false, true, true]);
    }

    #[test]
    fn a_manifest_begins_exactly_when_nothing_that_it_waits_for_is_stuck() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mode = random.choice([Mode::Install, Mode::Upgrade]).unwrap();
            let names = ["0000_10_a_", "0000_10_b_", "0000_10_loose", "0000_20_a_", "0000_20_b_", "z"];
            let mut cases: Vec<Case> = (0..random.usize(..10))
                .map(|_| (random.choice(names).unwrap().to_owned(), random.u8(..8) == 0, random.u8(..5) == 0))
                .collect();
            cases.sort_by(|a, b| a.0.cmp(&b.0));
            let waits_for = |later: usize, earlier: usize| {
                let span = &cases[earlier..=later];
                let chains: Vec<_> = span.iter().map(|case| level_and_component(&case.0)).collect();
                let level = |chain: &Option<(&str, &str)>| chain.map(|(level, _)| level.to_owned());
                span.iter().any(|case| case.1)
                    || chains.iter().all(|chain| *chain == chains[0])
                    || (mode == Mode::Upgrade && chains.iter().any(|chain| level(chain) != level(&chains[0])))
            };
            let expected: Vec<bool> = (0..cases.len())
                .map(|later| (0..later).all(|earlier| !cases[earlier].2 || !waits_for(later, earlier)))
                .collect();
            assert_eq!(begun(mode, &cases), expected, "{mode:?} {cases:?}");
        }
    }
}
