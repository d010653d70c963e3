//! The next revision as far as it goes without a write: what it inherits, why it is made, and its render.

use std::collections::BTreeSet;

use opwright_chart::CrdFile;
use opwright_manifest::{ObjectId, overlay};

use crate::adopt::was_deployed;
use crate::error::HOW_TO_REACH;
use crate::lookups::Sight;
use crate::plan::{Plan, runs_to_completion};
use crate::record::{Body, Record};
use crate::render::{Numbering, Render};
use crate::renderer::{Basis, Drawing};
use crate::revision::{Revision, Status};
use crate::state::{Entry, FORMAT, Retention, Stage, State};
use crate::{Error, Front, Pass, Values};

pub(crate) struct Draft {
    /// Its entries are still those of the revision before.
    pub state: State,
    pub body: Body,
    pub crds: Vec<CrdFile>,
    /// The release was installed, but its records are gone.
    pub is_recovery: bool,
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn draft(&mut self, mut latest: Option<&mut Revision>, values: &Values) -> Result<Draft, Error> {
        let inputs = self.inputs(values);
        let mut state = self.carry_over(latest.as_deref_mut()).await?;
        let mut numbering = self.next_revision(latest.as_deref());
        let namespace = self.target.release.namespace.clone();
        let basis = match latest.as_deref_mut() {
            Some(latest) => self.basis_of(latest, values).await?,
            None => Basis {
                objects: state.entries().map(|entry| entry.id.clone()).collect(),
                namespace,
                ..Basis::default()
            },
        };
        let drawing = self.drawing_after(latest.as_deref(), values);
        let nothing = BTreeSet::new();
        let sight = if self.target.supervision.is_some() { Sight::Hiding(&nothing) } else { Sight::Live };

        // Install hooks must not run over the data of a release whose record is merely lost.
        let mut render = self.render(values, numbering, (basis.clone(), drawing), sight).await;
        if latest.is_none() {
            let is_known = !basis.objects.is_empty() && self.front.was_deployed();
            let is_installed = match &render {
                Ok(render) if !is_known => self.is_installed_already(render).await?,
                _ => is_known,
            };
            if is_installed {
                numbering.is_install = false;
                match self.render(values, numbering, (basis, drawing), sight).await {
                    Err(Error::Render(_)) if render.is_ok() => state.renders_as_install = true,
                    upgrade => render = upgrade,
                }
            }
        }
        let render = render?;

        render.describe_in(&mut state);
        state.is_automatic =
            latest.as_ref().is_none_or(|it| it.state.inputs == inputs || it.stored.state.is_none() || it.is_restored);
        if !state.is_automatic {
            let withheld = state.stale.iter_mut().filter(|entry| entry.retained == Some(Retention::UntilNewConsent));
            withheld.for_each(|entry| entry.retained = None);
        }
        (state.inputs, state.is_install, state.replaced) = (inputs, numbering.is_install, render.replaced);
        state.rotation = self.target.options.rotation.or(state.rotation);
        let mut rendered = render.rendered;
        rendered.manifest.insert_str(0, &render.guarded_manifest);
        let (crds, notes) = (std::mem::take(&mut rendered.crds), std::mem::take(&mut rendered.notes));
        let mut record = Record::unsaved(&self.target.release, numbering.number, rendered);
        record.info.insert("notes".into(), notes.into());
        record.config = Some(values.map.clone());
        let is_recovery = latest.is_none() && !numbering.is_install;
        let mut body = Body { record, private: render.private };
        if let Some(earlier) = latest.and_then(|latest| latest.body.as_ref()) {
            self.retain_keys(earlier, &mut body, state.is_automatic)?;
        }
        Ok(Draft { state, body, crds, is_recovery })
    }

    pub(crate) fn next_revision(&self, latest: Option<&Revision>) -> Numbering {
        let was_removed = latest.is_some_and(|latest| latest.state.stage > Stage::Done);
        let is_first = match &self.target.supervision {
            // As in Flux, what follows a failed install is an upgrade.
            Some(_) => latest.is_none_or(|latest| latest.status() == Status::PendingInstall),
            None => latest.is_none_or(|it| it.state.is_install) && !self.history.iter().any(|it| was_deployed(it)),
        };
        Numbering { number: latest.map_or(0, Revision::number).saturating_add(1), is_install: was_removed || is_first }
    }

    fn drawing_after(&self, latest: Option<&Revision>, values: &Values) -> Drawing {
        let Some(latest) = latest else { return Drawing::Keep };
        // A supervised release is revised with the same inputs when somebody forces that.
        let is_asked_for = latest.state.inputs != self.inputs(values) || self.target.supervision.is_some();
        match latest.status() {
            _ if self.is_rotation_due(latest) => Drawing::Rotate,
            Status::Deployed if is_asked_for && !latest.is_restored => Drawing::KeepSecrets,
            // Anything that an unfinished revision drew may be in use already.
            _ => Drawing::Keep,
        }
    }

    /// A state that starts from what earlier revisions left in the cluster.
    pub(crate) async fn carry_over(&mut self, latest: Option<&mut Revision>) -> Result<State, Error> {
        let mut state = State { format: FORMAT, ..State::default() };
        let Some(Revision { state: earlier, .. }) = latest else {
            // The record may be lost rather than never written.
            state.stale = self.search_by_label().await?;
            return Ok(state);
        };
        if earlier.stage > Stage::Done {
            let unmade = |entry: &Entry| Entry { fields: None, fixed_spec: None, end: None, ..entry.clone() };
            state.stale = earlier.entries().map(unmade).collect();
        } else {
            self.note_ends(earlier).await?;
            (state.inventory, state.stale) = (earlier.inventory.clone(), earlier.stale.clone());
        }
        (state.rotation, state.restored_from) = (earlier.rotation, earlier.restored_from.clone());
        Ok(state)
    }

    /// Whether we have made every object before. One that holds data, or is kept, may be left from an uninstall.
    async fn is_installed_already(&mut self, render: &Render) -> Result<bool, Error> {
        let catalog = self.releases.discovery.catalog();
        let objects = Plan::leniently(&render.rendered.manifest, "", &self.target.release, 1, &catalog);
        let is_telling = |entry: &&Entry| {
            let is_lasting = entry.holds_data() || entry.keep;
            entry.id.namespace == self.target.release.namespace && !is_lasting && !runs_to_completion(&entry.id)
        };
        let mut is_installed = false;
        for entry in objects.iter().map(|object| &object.entry).filter(is_telling) {
            // Whatever keeps it from being read comes up again, with a better message.
            let live = self.read_once(&entry.id).await.ok().flatten();
            if !live.is_some_and(|live| self.is_ours(entry, &live) && live.is_labelled() && !live.is_deleting) {
                return Ok(false);
            }
            is_installed = true;
        }
        Ok(is_installed)
    }

    /// Settles what depends on how `plan`, not yet shaped, differs from the revision before.
    pub(crate) async fn compare_with_latest(
        &mut self,
        latest: Option<&mut Revision>,
        state: &mut State,
        plan: &Plan,
    ) -> Result<(), Error> {
        let has_jobs = state.inventory.iter().any(|entry| runs_to_completion(&entry.id));
        let mut steered = self.steered_in(plan, state.steered.as_ref());
        let mut tolerated: BTreeSet<ObjectId> = state.entries().map(|entry| entry.id.clone()).collect();
        if let Some(latest) = latest.filter(|_| has_jobs || !steered.is_empty()) {
            let (inputs, checked) = (latest.state.inputs, latest.state.steered.clone());
            let body = self.body(latest).await?;
            let before = self.read_plan(body)?;
            let earlier = Values { map: body.record.config.clone().unwrap_or_default(), ..Values::default() };
            let mut with_watch = (*earlier.map).clone();
            overlay(&mut with_watch, self.target.rules.watch_values.clone());
            let is_edit = !state.is_automatic && self.inputs(&earlier) == inputs && with_watch == *earlier.map;
            state.note_changed_jobs(&before, plan, is_edit);
            tolerated.extend(before.hooks.into_iter().map(|hook| hook.object.entry.id));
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
    fn steered_in(&self, plan: &Plan, suspected: Option<&BTreeSet<ObjectId>>) -> BTreeSet<ObjectId> {
        let is_suspected = |id: &&ObjectId| {
            suspected
                .into_iter()
                .flatten()
                .any(|it| it == *id || (it.is(&id.group, &id.kind) && it.name == id.name && id.namespace.is_empty()))
        };
        let is_outside =
            |id: &&ObjectId| id.namespace != self.target.release.namespace || self.resource_of(id).is_none();
        plan.all().map(|object| &object.entry.id).filter(is_suspected).filter(is_outside).cloned().collect()
    }

    pub(crate) fn steered_notice(&self, state: &State) -> Option<String> {
        let steered = state.steered.iter().flatten().filter(|id| id.namespace != self.target.release.namespace);
        let names: Vec<String> = steered.map(ToString::to_string).collect();
        (self.target.owner.has_confined_values(&self.target.rules) && !names.is_empty()).then(|| {
            format!(
                "this resource's values put objects outside its namespace. These stay, but no more are made; \
                 {HOW_TO_REACH}: {}",
                names.join(", ")
            )
        })
    }
}
