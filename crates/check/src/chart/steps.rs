//! Finds objects that the watch's `after` makes wait for each other, for which Opwright refuses a release.

use opwright_apply::{Step, arrange};
use opwright_explore::Trial;
use opwright_manifest::{ObjectId, Rules};

/// Each waits for the next, and the last for the first.
pub(super) fn circle_in(trial: &Trial, rules: &Rules) -> Option<Vec<ObjectId>> {
    if rules.objects.iter().all(|rule| rule.after.is_none()) {
        return None;
    }
    let objects = trial.objects.iter().filter(|object| object.hook_events.is_empty() && !object.is_crd_file);
    let objects = Vec::from_iter(objects.map(|object| (ObjectId::of(&object.json), &object.template)));
    let mut steps = Vec::from_iter(objects.iter().map(|(id, source)| Step {
        waits_at: rules.waits_by(id, source),
        holds: rules.awaited_by(id, source).collect(),
        depth: 0,
    }));
    let circle = arrange(&mut steps).err()?;
    Some(circle.into_iter().map(|position| objects[position].0.clone()).collect())
}
