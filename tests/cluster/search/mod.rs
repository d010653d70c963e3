//! Drives the operator through seeded random histories, and looks for a breach of an invariant.
//!
//! A seed fixes the chart and the steps, but not how they interleave with the operator's work, so a breach may take
//! several runs to show again. CONTRIBUTING.md says how to search further, and how to shrink a history.

mod chart;
mod findings;
mod history;
mod invariants;
mod jobs;
mod kustomization;
mod steps;
mod world;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, thread};

use self::history::{History, Step};
use self::world::World;
use crate::harness::use_restarting_cluster;

/// Two for each front end.
const FIXED_SEEDS: [u64; 6] = [0, 1, 2, 3, 5, 6];
/// A history mostly waits.
const AT_ONCE: usize = 4;

#[derive(Debug)]
struct Breach {
    /// How many steps had begun.
    steps: usize,
    message: String,
}

impl Breach {
    fn invariant(&self) -> &str {
        self.message.trim_start_matches("assertion `left == right` failed: ").split(':').next().unwrap()
    }
}

fn run(history: &History) -> Result<(), Breach> {
    let begun = AtomicUsize::new(0);
    let live = || {
        let _turn = history.steps.contains(&Step::RestartCluster).then(use_restarting_cluster);
        let mut world = World::new(history);
        for &step in &history.steps {
            begun.fetch_add(1, Ordering::Relaxed);
            world.take(step);
        }
        world.take(Step::Settle);
        world.check_rest();
        world.check_against_fresh_install();
    };
    thread::scope(|scope| scope.spawn(live).join()).map_err(|panic| {
        let message =
            panic.downcast_ref::<String>().cloned().or_else(|| panic.downcast_ref::<&str>().map(|it| (*it).into()));
        Breach { steps: begun.into_inner(), message: message.unwrap_or_default() }
    })
}

/// Leaves out steps and parts for as long as the same invariant is breached.
fn shrink(mut history: History, breach: &Breach) -> History {
    history.steps.truncate(breach.steps);
    let still_fails = |history: &&History| run(history).is_err_and(|other| other.invariant() == breach.invariant());
    let first_failing = |some: &[History]| {
        thread::scope(|scope| {
            let runs: Vec<_> = some.iter().map(|it| scope.spawn(move || Some(it).filter(still_fails))).collect();
            runs.into_iter().find_map(|run| run.join().unwrap()).cloned()
        })
    };
    while let Some(smaller) = history.smaller().chunks(AT_ONCE).find_map(first_failing) {
        history = smaller;
        println!("shrunk to {history:?}");
    }
    history
}

/// From `OPWRIGHT_SEEDS`, such as `100..200` or `7,12`.
pub fn seeds(fixed: &[u64]) -> Vec<u64> {
    let Ok(given) = env::var("OPWRIGHT_SEEDS") else { return fixed.into() };
    let number = |text: &str| text.parse::<u64>().expect("OPWRIGHT_SEEDS has numbers");
    let range = |text: &str| {
        text.split_once("..").map_or_else(|| number(text)..number(text) + 1, |(from, to)| number(from)..number(to))
    };
    given.split(',').flat_map(range).collect()
}

/// Tries several at once: those of `OPWRIGHT_SEEDS`, or else the fixed ones.
pub fn for_each_seed(fixed: &[u64], search: impl Fn(u64) + Sync) {
    let seeds = Mutex::new(seeds(fixed).into_iter());
    let lane = || std::iter::from_fn(|| seeds.lock().unwrap().next()).for_each(&search);
    thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(lane))));
}

#[test]
fn random_histories_breach_no_invariant() {
    let breaches = Mutex::new(Vec::new());
    for_each_seed(&FIXED_SEEDS, |seed| {
        let history = History::from_seed(seed);
        match run(&history) {
            Ok(()) => println!("seed {seed}: held for {} steps", history.steps.len()),
            Err(breach) => {
                println!("seed {seed}: breached after {} steps: {}\n{history:?}", breach.steps, breach.message);
                breaches.lock().unwrap().push((seed, breach));
            }
        }
    });

    let breaches = breaches.into_inner().unwrap();
    for (seed, breach) in breaches.iter().filter(|_| env::var_os("OPWRIGHT_SHRINK").is_some()) {
        println!("seed {seed}: shrunk to {:?}", shrink(History::from_seed(*seed), breach));
    }
    assert!(breaches.is_empty(), "seeds {:?}", breaches.iter().map(|(seed, _)| seed).collect::<Vec<_>>());
}

#[test]
fn a_deletion_that_no_step_asks_for_is_noticed() {
    let history = History { front: history::Front::Kustomization, is_ticking: false, parts: vec![], steps: vec![] };
    let mut world = World::new(&history);
    world.take(Step::Settle);
    assert_eq!(world.needless_deletions(), []);
    world.resource().uninstall();
    assert_eq!(world.needless_deletions().len(), 2);
}
