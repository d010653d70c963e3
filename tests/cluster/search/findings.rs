//! Shrunk histories that breached an invariant.

use super::history::Front::{self, *};
use super::history::Mistake::*;
use super::history::Part::*;
use super::history::Step::*;
use super::history::{Cascade, History, Part, Step};
use super::run;
use crate::harness::Fault::*;

#[track_caller]
fn holds(front: Front, parts: &[Part], steps: &[Step]) {
    run(&History { front, is_ticking: false, parts: parts.into(), steps: steps.into() }).unwrap();
}

#[test]
fn a_pause_does_not_make_a_failed_spec_ready() {
    for mistake in [Quoted, FailingHook] {
        holds(Watch, &[], &[Settle, Mistype(mistake), Wait, Pause, Wait]);
    }
}

#[test]
fn an_orphaning_deletion_keeps_a_claim_whose_record_is_lost() {
    // The first deletion waits until the garbage collector knows the kind, so that it is quick with the second.
    let orphan = Delete(Cascade::Orphan);
    holds(Watch, &[Claim], &[orphan, Settle, Mistype(Render), Wait, LoseRecords, Wait, Spoil(CutBefore, 0), orphan]);
}

#[test]
fn a_superseded_revision_does_not_come_back_when_the_latest_record_is_lost() {
    holds(Watch, &[Copy], &[Settle, EditLookedUp, Settle, LoseLatestRecord]);
}

#[test]
fn a_hook_that_failed_is_not_skipped_when_the_records_are_lost() {
    holds(Watch, &[], &[Settle, Mistype(FailingHook), Wait, LoseRecords, Wait, Wait]);
}
