//! The next revision as far as it goes without a write: what it inherits, why it is made, and its render.

use std::collections::BTreeSet;

use opwright_apply::{Entry, Retention, runs_to_completion};
use opwright_chart::CrdFile;
use opwright_manifest::ObjectId;

use crate::history::History;
use crate::lookups::Sight;
use crate::plan::Plan;
use crate::record::{Body, Record};
use crate::render::{Numbering, Render, Templates};
use crate::renderer::{Basis, Drawing};
use crate::revise::Reason;
use crate::revision::{Revision, Status};
use crate::staging::is_same_edition;
use crate::state::{FORMAT, Stage, State};
use crate::{ChartSource, Error, Release, Values, retained_keys, rotation, search};

pub(crate) struct Draft {
    /// Its entries are still those of the revision before.
    pub state: State,
    pub body: Body,
    pub crds: Vec<CrdFile>,
    /// The release was installed, but its records are gone, or the latest of them.
    pub is_recovery: bool,
}

pub(crate) struct Drafter<'r, 'a> {
    pub templates: Templates<'r, 'a>,
    pub reason: Reason,
}

impl Drafter<'_, '_> {
    pub async fn draft(&mut self, mut latest: Option<&mut Revision>, values: &Values) -> Result<Draft, Error> {
        let (target, inputs) = (self.templates.release.target, self.templates.source.inputs(values));
        let mut state = carry_over(self.templates.release, latest.as_deref_mut()).await?;
        let (render, numbering) = self.render(latest.as_deref_mut(), &mut state, values).await?;
        render.describe_in(&mut state);
        state.is_automatic =
            latest.as_ref().is_none_or(|it| it.state.inputs == inputs || it.stored.state.is_none() || it.is_restored);
        if !state.is_automatic {
            let withheld = state.objects.stale.iter_mut().filter(|it| it.retained == Some(Retention::UntilNewConsent));
            withheld.for_each(|entry| entry.retained = None);
        }
        (state.inputs, state.is_install, state.objects.replaced) = (inputs, numbering.is_install, render.replaced);
        state.rotation = target.options.rotation.or(state.rotation);
        if let Some(staging) = &target.options.staging {
            state.edition = Some(staging.edition.clone());
            let is_edited = |it: &Revision| it.state.has_edition(&staging.edition) && it.state.inputs != inputs;
            if latest.as_deref().is_some_and(|latest| is_edited(latest) || rotation::is_rotation_due(target, latest)) {
                state.forgo_fallback();
            }
        }
        if let Reason::Changed { echoes } = self.reason {
            state.echoes = echoes;
        }
        let mut rendered = render.rendered;
        rendered.manifest.insert_str(0, &render.guarded_manifest);
        let (crds, notes) = (std::mem::take(&mut rendered.crds), std::mem::take(&mut rendered.notes));
        let mut record = Record::unsaved(&target.release, numbering.number, rendered);
        record.info.insert("notes".into(), notes.into());
        record.config = Some(values.map.clone());
        let is_outdated =
            |it: &&mut Revision| it.stored.state.is_none() && self.templates.release.history.lacks_deployed();
        let is_recovery = latest.as_ref().is_none_or(is_outdated) && !numbering.is_install;
        let mut body = Body { record, private: render.private };
        if let Some(earlier) = latest.and_then(|latest| latest.body.as_ref()) {
            retained_keys::carry_over(self.templates.release, earlier, &mut body, state.is_automatic)?;
        }
        Ok(Draft { state, body, crds, is_recovery })
    }

    async fn render(
        &mut self,
        mut latest: Option<&mut Revision>,
        state: &mut State,
        values: &Values,
    ) -> Result<(Render, Numbering), Error> {
        let mut numbering = numbering(&self.templates.release.history, latest.as_deref(), self.reason);
        let basis = match latest.as_deref_mut() {
            Some(latest) => self.templates.basis_of(latest, values).await?,
            None => Basis {
                objects: state.objects.entries().map(|entry| entry.id.clone()).collect(),
                namespace: self.templates.release.target.release.namespace.clone(),
                ..Basis::default()
            },
        };
        let (drawing, nothing) = (self.drawing_after(latest.as_deref(), values), BTreeSet::new());
        let sight = if self.reason == Reason::Asked { Sight::Hiding(&nothing) } else { Sight::Live };
        let mut render = self.templates.render(values, numbering, (basis.clone(), drawing), sight).await;
        if latest.is_some() {
            return Ok((render?, numbering));
        }
        // Install hooks must not run over the data of a release whose record is merely lost.
        let is_known = !basis.objects.is_empty() && self.templates.release.front.was_deployed();
        let is_installed = match &render {
            Ok(render) if !is_known => is_installed_already(self.templates.release, render).await,
            _ => is_known,
        };
        if is_installed {
            numbering.is_install = false;
            match self.templates.render(values, numbering, (basis, drawing), sight).await {
                Err(Error::Render(_)) if render.is_ok() => state.renders_as_install = true,
                upgrade => render = upgrade,
            }
        }
        Ok((render?, numbering))
    }

    fn drawing_after(&self, latest: Option<&Revision>, values: &Values) -> Drawing {
        let Some(latest) = latest else { return Drawing::Keep };
        let is_asked_for = self.reason == Reason::Asked || latest.state.inputs != self.templates.source.inputs(values);
        match latest.status() {
            _ if rotation::is_rotation_due(self.templates.release.target, latest) => Drawing::Rotate,
            Status::Deployed if is_asked_for && !latest.is_restored => Drawing::KeepSecrets,
            // Anything that an unfinished revision drew may be in use already.
            _ => Drawing::Keep,
        }
    }
}

/// The number of the next revision, and whether it is an install.
pub(crate) fn numbering(history: &History, latest: Option<&Revision>, reason: Reason) -> Numbering {
    let was_removed = latest.is_some_and(|latest| latest.state.stage > Stage::Done);
    let is_first = match reason {
        // As with `helm upgrade --install`, what follows a failed install is an upgrade, if that install had begun.
        Reason::Asked => latest.is_none_or(|it| it.status() == Status::PendingInstall || it.state.is_refused_install()),
        _ => latest.is_none_or(|latest| latest.state.is_install) && !history.was_ever_deployed(),
    };
    Numbering { number: latest.map_or(0, Revision::number).saturating_add(1), is_install: was_removed || is_first }
}

/// A state that starts from what earlier revisions left in the cluster.
pub(crate) async fn carry_over(release: &mut Release<'_>, latest: Option<&mut Revision>) -> Result<State, Error> {
    let mut state = State { format: FORMAT, ..State::default() };
    let Some(Revision { state: earlier, .. }) = latest else {
        // The record may be lost rather than never written.
        state.objects.stale = search::by_label(release).await?;
        return Ok(state);
    };
    if earlier.stage > Stage::Done {
        let unmade = |entry: &Entry| Entry { fields: None, fixed_spec: None, end: None, ..entry.clone() };
        state.objects.stale = earlier.objects.entries().map(unmade).collect();
    } else {
        release.follow_jobs(earlier).await?;
        (state.objects.runs, state.trial) = (earlier.objects.runs.clone(), earlier.trial.clone());
        (state.objects.inventory, state.objects.stale) =
            (earlier.objects.inventory.clone(), earlier.objects.stale.clone());
    }
    (state.rotation, state.restored_from) = (earlier.rotation, earlier.restored_from.clone());
    Ok(state)
}

/// Whether we have made every object before. One that holds data, or is kept, may be left from an uninstall.
async fn is_installed_already(release: &mut Release<'_>, render: &Render) -> bool {
    let name = &release.target.release;
    let objects = Plan::leniently(&render.rendered.manifest, "", name, 1, &release.catalog());
    let is_telling = |entry: &&Entry| {
        let is_lasting = entry.holds_data() || entry.keep;
        entry.id.namespace == name.namespace && !is_lasting && !runs_to_completion(&entry.id)
    };
    let mut is_installed = false;
    for entry in objects.iter().map(|object| &object.entry).filter(is_telling) {
        // A late watch must not let install hooks run again. Whatever keeps the object from being read comes up again,
        // with a better message.
        let (reader, has_hooks) = (&mut release.objects.reader, !render.rendered.hooks.is_empty());
        let live = if has_hooks { reader.read_once(&entry.id).await } else { reader.glance(&entry.id).await };
        let live = live.ok().flatten();
        let identity = &release.objects.identity;
        if !live.is_some_and(|live| identity.owns(entry, &live) && live.is_labelled() && !live.is_deleting) {
            return false;
        }
        is_installed = true;
    }
    is_installed
}

/// Settles what depends on how `plan`, not yet shaped, differs from the revision before.
pub(crate) async fn compare_with_latest(
    release: &Release<'_>,
    source: &ChartSource,
    latest: Option<&mut Revision>,
    state: &mut State,
    plan: &Plan,
) -> Result<(), Error> {
    let has_jobs = state.objects.inventory.iter().any(|entry| runs_to_completion(&entry.id));
    let mut steered = steered_in(release, plan, state.steered.as_ref());
    let mut tolerated: BTreeSet<ObjectId> = state.objects.entries().map(|entry| entry.id.clone()).collect();
    if let Some(latest) = latest.filter(|_| has_jobs || !steered.is_empty()) {
        let (inputs, checked) = (latest.state.inputs, latest.state.steered.clone());
        let body = release.history.body(latest).await?;
        let before = release.read_plan(body)?;
        let earlier = Values { map: body.record.config.clone().unwrap_or_default(), ..Values::default() };
        let is_edit = !state.is_automatic && is_same_edition(release, source, &earlier, inputs);
        state.objects.note_changed_jobs(&before.objects, &plan.objects, is_edit);
        tolerated.extend(before.hook_ids().cloned());
        // An object of the author's is not for the values to take over.
        tolerated = checked.unwrap_or(tolerated);
    }
    if let Some(new) = steered.difference(&tolerated).next() {
        return Err(Error::Steered(Box::new(new.clone())));
    }
    state.steered = state.steered.take().map(|_| std::mem::take(&mut steered));
    Ok(())
}

/// A render takes an object of a kind that it does not know to be outside the namespace. Its plan may know better.
fn steered_in(release: &Release, plan: &Plan, suspected: Option<&BTreeSet<ObjectId>>) -> BTreeSet<ObjectId> {
    let is_suspected = |id: &&ObjectId| {
        let is_it = |it: &ObjectId| it.is(&id.group, &id.kind) && it.name == id.name && id.namespace.is_empty();
        suspected.into_iter().flatten().any(|it| it == *id || is_it(it))
    };
    let home = &release.target.release.namespace;
    let is_outside = |id: &&ObjectId| id.namespace != *home || release.objects.reader.resource_of(id).is_none();
    plan.all().map(|object| object.id()).filter(is_suspected).filter(is_outside).cloned().collect()
}
