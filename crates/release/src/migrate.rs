//! Brings a release in the first format up to date, with no new revision. One that needs no change is not written.

use std::collections::BTreeSet;

use crate::history::History;
use crate::record::Body;
use crate::revision::Revision;
use crate::state::{FORMAT, Stage};
use crate::{Error, Release, planner, rotation};

pub(crate) fn is_due(release: &Release, latest: &Revision) -> bool {
    latest.state.format < FORMAT && release.memo.migrated.as_ref() != Some(&latest.stored.uid)
}

pub(crate) async fn migrate(release: &mut Release<'_>, latest: &mut Revision) -> Result<(), Error> {
    if !is_due(release, latest) || latest.is_restored || latest.state.stage > Stage::Done {
        return Ok(());
    }
    clean_earlier_records(&mut release.history, latest.number()).await?;
    let (before, looks_up) = (latest.state.annotation(), latest.state.looks_up);
    let has_secrets = latest.state.objects.inventory.iter().any(|entry| entry.id.is("", "Secret"));
    let body = release.history.body(latest).await?;
    let mut has_changed = clean(body);
    if has_secrets && body.private.tape.is_empty() && !looks_up {
        body.private.drawn = Some(BTreeSet::new());
        has_changed = true;
    }
    latest.is_body_changed |= has_changed;
    release.publish(latest);
    if let Some(body) = &latest.body {
        latest.state.renew_at = rotation::renewal_of(release, body, &latest.state)?;
    }

    // Hooks, and objects that hold data, no longer have an owner reference. Neither has any beside a delete hook.
    let plan = planner::plan_of(release, latest).await?;
    release.objects.gate().disown_all(plan.hook_ids()).await?;
    for entry in &mut latest.state.objects.inventory {
        let Some(planned) = plan.objects.iter().find(|planned| planned.entry.id == entry.id) else { continue };
        entry.is_plain = planned.entry.is_plain;
        if !planned.is_collectable && !entry.keep && release.target.owner.can_own(&entry.id) && plan.is_current {
            *entry = entry.aimed_at(planned.entry.clone());
        }
    }
    if has_changed || latest.state.has_delete_hooks() || latest.state.annotation() != before {
        latest.state.format = FORMAT;
        release.announce(&latest.state).await?;
        release.history.save(latest).await?;
    }
    release.memo.migrated = Some(latest.stored.uid.clone());
    Ok(())
}

async fn clean_earlier_records(history: &mut History<'_>, latest: u32) -> Result<(), Error> {
    for stored in history.records.clone().into_iter().filter(|stored| stored.number < latest) {
        let mut body = match history.read_body(stored.number).await {
            Err(Error::Unreadable { .. }) => continue,
            body => body?,
        };
        if clean(&mut body) {
            let state = history.open(&stored)?.map(|earlier| earlier.state);
            let has_state = state.is_some();
            let mut earlier = Revision::new(stored, state.unwrap_or_default(), Some(body));
            earlier.is_body_changed = true;
            history.write(&mut earlier, has_state).await?;
        }
    }
    Ok(())
}

/// Takes out what a record must not hold, and says whether there was any.
fn clean(body: &mut Body) -> bool {
    body.drop_unprinted_secrets() | body.drop_private_files()
}
