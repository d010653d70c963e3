//! Every write of a roll-out goes wrong in turn, and no batch is exceeded.

use super::drill::{Drill, project};
use crate::crashes::{ERROR_ANSWERS, LANES, in_lanes, seed};
use crate::harness::Fault;

/// A crash and an error answer take turns, starting from the seed. A cut before a write is one after the write before.
fn at_every_write(count: usize, (version, rollout): (&str, &str), expected: &[(&str, &str)]) {
    let project = project();
    let points = in_lanes(|first| {
        let struck = (first..).step_by(LANES).map(|skip| {
            let error = ERROR_ANSWERS[seed().wrapping_add(skip) % ERROR_ANSWERS.len()];
            let struck = [Fault::CutAfter, error].map(|fault| {
                let mut drill = Drill::new(&project, count, 1, false);
                drill.ship(version, rollout);
                drill.start_with(fault, skip);
                let first = drill.operator().proxy.url();
                drill.run_until(expected);
                drill.operator().proxy.url() != first || drill.operator().proxy.cancel_plan()
            });
            struck.into_iter().filter(|has_struck| *has_struck).count()
        });
        struck.take_while(|struck| *struck > 0).sum()
    });
    assert!(points >= 20, "only {points} writes met a fault");
    println!("the same outcome at each of {points} faults");
}

#[test]
fn no_fault_at_any_write_lets_two_move_at_once() {
    at_every_write(2, ("2.0.0", ""), &[("UpToDate", "2.0.0"); 2]);
}

#[test]
fn no_fault_at_any_write_loses_a_halt_or_a_rollback() {
    let expected = [("RolledBack", "1.0.0"), ("Halted", "1.0.0")];
    at_every_write(2, ("2.0.1", "deadline: 1s, onFailure: rollback"), &expected);
}
