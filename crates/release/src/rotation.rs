//! When what was drawn must be drawn anew although nothing else has changed: on request, or for its age.

use std::time::Duration;

use opwright_apply::{Desired, now};

use crate::draws::{is_certificate, next_renewal};
use crate::plan::handling_of;
use crate::record::Body;
use crate::revision::{Revision, Status};
use crate::state::State;
use crate::{Error, Release, Target};

/// A timer does not count the time for which its machine is suspended.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);
/// In seconds.
const OVERDUE: i64 = 5;

pub(crate) fn is_rotation_due(target: &Target, latest: &Revision) -> bool {
    target.options.rotation.is_some_and(|asked| latest.state.rotation != Some(asked))
}

pub(crate) fn is_redraw_due(target: &Target, latest: &Revision) -> bool {
    let is_expiring = latest.status() == Status::Deployed && latest.state.renew_at.is_some_and(|due| due <= now());
    is_expiring || is_rotation_due(target, latest)
}

/// Whether a time has come that the chart awaits with `hasPassed`.
pub(crate) fn has_time_come(release: &Release) -> bool {
    release.memo.awaited_time.is_some_and(|time| time <= now())
}

pub(crate) fn await_renewal(release: &mut Release, state: &State) {
    let left = state.renew_at.map(|due| due - now()).filter(|left| *left > 0);
    // The time may have come during this pass. If a render is held up, later passes ask again no faster than this.
    let awaited = release.memo.awaited_time.map(|time| time - now()).map(|left| if left > 0 { left } else { OVERDUE });
    if let Some(left) = left.into_iter().chain(awaited).min() {
        release.objects.again_in(Duration::from_secs(left.unsigned_abs()).min(LONGEST_WAIT));
    }
}

/// The Unix time at which the first of the revision's certificates is due to be reissued.
pub(crate) fn renewal_of(release: &Release, body: &Body, state: &State) -> Result<Option<i64>, Error> {
    if !body.private.tape.draws().any(is_certificate) {
        return Ok(None);
    }
    let mut plan = release.read_plan(body)?;
    plan.objects.iter_mut().for_each(|object| object.handling = handling_of(object, &release.target.rules));
    let objects: Vec<&Desired> = plan.all().filter(|object| !state.objects.guarded.contains(object.id())).collect();
    Ok(next_renewal(&objects, &body.private.tape, body.has_own_tape(state)))
}
