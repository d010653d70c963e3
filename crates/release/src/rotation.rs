//! When what was drawn must be drawn anew although nothing else has changed: on request, or for a certificate's age.

use std::time::Duration;

use crate::draws::{is_certificate, next_renewal};
use crate::hooks::now;
use crate::plan::Planned;
use crate::record::Body;
use crate::revision::{Revision, Status};
use crate::state::State;
use crate::{Error, Front, Pass};

/// A timer does not count the time for which its machine is suspended.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);

impl<F: Front> Pass<'_, F> {
    pub(crate) fn is_rotation_due(&self, latest: &Revision) -> bool {
        self.target.options.rotation.is_some_and(|asked| latest.state.rotation != Some(asked))
    }

    pub(crate) fn is_redraw_due(&self, latest: &Revision) -> bool {
        let is_expiring = latest.status() == Status::Deployed && latest.state.renew_at.is_some_and(|due| due <= now());
        is_expiring || self.is_rotation_due(latest)
    }

    pub(crate) fn await_renewal(&mut self, state: &State) {
        if let Some(Ok(left @ 1..)) = state.renew_at.map(|due| u64::try_from(due - now())) {
            self.again_in(Duration::from_secs(left).min(LONGEST_WAIT));
        }
    }

    pub(crate) fn renewal_of(&self, body: &Body, state: &State) -> Result<Option<i64>, Error> {
        if !body.private.tape.draws().any(is_certificate) {
            return Ok(None);
        }
        let mut plan = self.read_plan(body)?;
        plan.objects.iter_mut().for_each(|object| object.handling = object.handling_by(&self.target.rules));
        let objects: Vec<&Planned> = plan.all().filter(|object| !state.guarded.contains(&object.entry.id)).collect();
        Ok(next_renewal(&objects, &body.private.tape, body.has_own_tape(state)))
    }
}
