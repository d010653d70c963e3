//! The work of one render, which runs off the event loop. It may take the chart's templates several runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use opwright_chart::{Capabilities, Release, Rendered, Request, Tape, Trace};
use opwright_cluster::{Catalog, Discovery, Name};
use opwright_manifest::{ObjectId, text};
use serde_json::{Map, Value as Json};

use crate::draws::{Draws, Keeper, Kept, Source};
use crate::lookups::{Asker, awaiting};
use crate::plan::{Plan, handling_of};
use crate::reach::{Asked, Bounds, Footprint};
use crate::retained_keys::RetainedKey;
use crate::view::{Changes, View, found_by};
use crate::{ChartSource, Error};
use opwright_apply::Desired;
use opwright_apply::{Identity, Keys, OwnedBy, Summary, now};
use opwright_manifest::{Rules, VALUES_SOURCE};

/// What becomes of the draws of the revision before.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Drawing {
    /// The tape is replayed as it is.
    Replay,
    /// Every draw gets the value that is in use, even one that is due for renewal.
    Recover,
    /// Every draw gets the value that is in use.
    Keep,
    /// Only what was drawn for a Secret is kept.
    KeepSecrets,
    /// Nothing is kept.
    Rotate,
}

/// What a render starts from.
#[derive(Clone, Default)]
pub(crate) struct Basis {
    pub draws: Draws,
    /// Whether `draws` is what `manifest` and `hooks` were rendered with.
    pub is_their_tape: bool,
    pub has_only_a_new_chart: bool,
    pub manifest: String,
    pub hooks: String,
    /// Where those were rendered for, which is not the release's namespace after a restore.
    pub namespace: String,
    /// The objects that the release has.
    pub objects: BTreeSet<ObjectId>,
    /// The Secrets among them whose content was drawn, if that is known.
    pub drawn: Option<BTreeSet<ObjectId>>,
    /// Keys whose new values have yet to reach the cluster.
    pub replaced: Keys,
    /// The APIs that were down already when `manifest` was rendered.
    pub unavailable_apis: BTreeSet<String>,
}

pub(crate) struct Renderer {
    pub source: ChartSource,
    pub values: Arc<Map<String, Json>>,
    pub release: Release,
    pub capabilities: Arc<Capabilities>,
    pub discovery: Arc<Discovery>,
    pub rules: Arc<Rules>,
    pub identity: Identity,
    pub has_confined_values: bool,
    /// Whether objects that nobody has marked, or anybody has, would be adopted.
    pub may_take: bool,
}

pub(crate) struct Outcome {
    pub rendered: Rendered,
    pub draws: Draws,
    pub drawn: Option<BTreeSet<ObjectId>>,
    pub drawn_keys: Keys,
    /// Keys that the chart writes only at an install, or only where it does not find them.
    pub guarded_keys: Vec<RetainedKey>,
    pub replaced: Keys,
    /// Whether the output may change with the cluster or the clock.
    pub looks_up: bool,
    /// The Unix time at which `hasPassed` first gives another answer.
    pub awaited_time: Option<i64>,
    /// The release's own objects that lookups found.
    pub found: BTreeSet<ObjectId>,
    /// Objects that the chart leaves out only because it found those, as with `if not (lookup …)`.
    pub guarded: BTreeSet<ObjectId>,
    /// Their documents, as they were made.
    pub guarded_manifest: String,
    /// The objects and hooks that the values put outside the namespace; none where values are not confined.
    pub steered: Option<BTreeSet<ObjectId>>,
}

/// The runs of the templates that see the cluster in one way.
struct Runs<'a> {
    renderer: &'a Renderer,
    asker: &'a mut Asker,
    basis: &'a Basis,
    changes: Changes,
    is_upgrade: bool,
    asked: BTreeSet<Asked>,
}

impl Renderer {
    pub fn run(&self, asker: &mut Asker, mut basis: Basis, mut drawing: Drawing) -> Result<Outcome, Error> {
        if drawing == Drawing::Rotate {
            (basis, drawing) = (self.draw_anew(asker, basis)?, Drawing::Keep);
        }
        let needs_stored = drawing != Drawing::Replay || !basis.replaced.is_empty();
        let stored = if needs_stored { self.stored(&basis) } else { Vec::new() };
        let new_value = |(id, key): &(ObjectId, String)| {
            let object = stored.iter().find(|object| object.entry.id == *id)?;
            Some((id.clone(), key.clone(), object.json["data"].get(key)?.clone()))
        };
        let changes = Changes { hidden: None, data: basis.replaced.iter().filter_map(new_value).collect() };
        let mut runs = Runs::new(self, asker, &basis, changes);
        let keeper = Keeper {
            earlier: &basis.draws,
            stored: &stored,
            is_their_tape: basis.is_their_tape,
            has_only_a_new_chart: basis.has_only_a_new_chart,
            replaced: &basis.replaced,
            redraws: drawing == Drawing::KeepSecrets,
            now: if drawing == Drawing::Recover { i64::MIN } else { now() },
        };
        let kept = match drawing {
            Drawing::Replay => {
                let mut draws = basis.draws.clone();
                let rendered = draws.replay(&mut runs);
                rendered.map(|rendered| Kept { rendered, draws, drawn: Keys::new(), reissued: Keys::new() })
            }
            _ => keeper.render(&mut runs),
        };
        let (Kept { rendered, draws, drawn, reissued }, steered) = runs.check(kept)?;

        let found = found_by(runs.asker).filter(|object| self.is_own(object));
        let found: BTreeSet<ObjectId> = found.map(ObjectId::of).collect();
        let guarded = if found.is_empty() { BTreeSet::new() } else { runs.guarded(&rendered, &draws.tape) };
        let guarded_keys = if drawing == Drawing::Replay { Vec::new() } else { runs.guarded_keys(&rendered, &found)? };
        // A Secret that the chart reads back is one whose content it cannot make again.
        let drawn_keys = drawn;
        let drawn = drawn_keys.iter().map(|(id, _)| id).chain(guarded_keys.iter().map(|guarded| &guarded.object));
        let drawn = drawn.chain(&found).chain(basis.drawn.iter().flatten());
        let is_known = drawing != Drawing::Replay || basis.drawn.is_some();
        Ok(Outcome {
            drawn: is_known.then(|| drawn.filter(|id| id.is("", "Secret")).cloned().collect()),
            replaced: &basis.replaced | &reissued,
            drawn_keys,
            guarded_keys,
            looks_up: !runs.asker.answers.is_empty() || runs.asker.awaited_time.is_some(),
            awaited_time: runs.asker.awaited_time,
            guarded_manifest: self.documents_of(&guarded, &basis),
            rendered,
            draws,
            found,
            guarded,
            steered,
        })
    }

    /// Runs a template that the chart defines.
    pub fn run_definition(&self, asker: &mut Asker, name: &str, extra: &Map<String, Json>) -> Result<String, Error> {
        let (changes, request) = (Changes::default(), self.request(&self.values, false));
        let mut run = |request: &Request, is_probe| {
            let mut view = View::new(asker, &changes, &|_| false, is_probe);
            let output = self.source.chart.render_definition(name, request, extra, &mut view);
            let failures = usize::from(output.is_err());
            (output, Footprint { lookups: view.asked, failures, ..Footprint::default() })
        };
        let (output, real) = run(&request, false);
        self.confine(real, &mut |values| run(&self.request(values, false), true).1, &|_, _| false)?;
        output.map_err(|error| Error::Render(error.to_string()))
    }

    /// Makes the basis that of a first install, whose drawn values then take the place of the live ones. A chart that
    /// keeps its password by a lookup is not asked to do without one in an upgrade, as many refuse that.
    fn draw_anew(&self, asker: &mut Asker, basis: Basis) -> Result<Basis, Error> {
        let (nothing, no_keys) = (Draws::default(), Keys::new());
        let changes = Changes { hidden: Some(has_keys), data: Vec::new() };
        let mut runs = Runs { is_upgrade: false, ..Runs::new(self, asker, &basis, changes) };
        let keeper = Keeper {
            earlier: &nothing,
            stored: &[],
            is_their_tape: true,
            has_only_a_new_chart: false,
            replaced: &no_keys,
            redraws: true,
            now: now(),
        };
        let kept = keeper.render(&mut runs);
        let (Kept { rendered, draws, drawn: mut replaced, .. }, _) = runs.check(kept)?;
        // What somebody else has brought is not the chart's to draw.
        let objects = self.objects(&rendered);
        for object in objects.iter().filter(|object| has_keys(&object.entry.id) && !object.handling.is_owned()) {
            let live = asker.read(text(&object.json["apiVersion"]), &object.entry.id).map_err(Error::Lookup)?;
            if live.is_some_and(|live| !self.is_own(&live)) {
                replaced.retain(|(id, _)| *id != object.entry.id);
            }
        }
        let hooks = hooks_of(&rendered);
        let namespace = self.release.namespace.clone();
        Ok(Basis { draws, is_their_tape: true, manifest: rendered.manifest, hooks, namespace, replaced, ..basis })
    }

    /// Those that found nothing, an object of the release's, or a Secret of its namespace that is meant for values.
    fn harmless_lookups(&self, asker: &Asker) -> BTreeSet<ObjectId> {
        let is_offered = |found: &Json| {
            let metadata = &found["metadata"];
            metadata["labels"][VALUES_SOURCE] == "true" && metadata["namespace"] == self.release.namespace
        };
        let is_harmless = |found: &Json| self.is_own(found) || is_offered(found);
        let answers = asker.answers.iter().filter(|(_, found)| found.as_ref().is_none_or(is_harmless));
        answers.map(|((_, id), _)| id.clone()).collect()
    }

    /// As [`Bounds::steered_objects`], where values are confined.
    fn confine(
        &self,
        real: Footprint,
        probe: &mut dyn FnMut(&Map<String, Json>) -> Footprint,
        is_tolerated: &dyn Fn(&ObjectId, &BTreeSet<ObjectId>) -> bool,
    ) -> Result<Option<BTreeSet<ObjectId>>, Error> {
        if !self.has_confined_values {
            return Ok(None);
        }
        let catalog = self.discovery.catalog();
        let bounds =
            Bounds { chart: &self.source.chart, rules: &self.rules, home: &self.release.namespace, catalog: &catalog };
        bounds.steered_objects(&self.values, real, probe, is_tolerated).map(Some)
    }

    fn request<'a>(&'a self, values: &'a Map<String, Json>, is_upgrade: bool) -> Request<'a> {
        let helm_version = self.source.helm_version;
        let release = Release { is_upgrade, ..self.release.clone() };
        Request { values, release, capabilities: &self.capabilities, helm_version }
    }

    fn is_own(&self, object: &Json) -> bool {
        self.identity.owner_of(&Summary::of(object)) == OwnedBy::Us
    }

    fn read(&self, manifest: &str, hooks: &str, namespace: &str) -> Vec<Desired> {
        let release = Name::new(namespace, &self.release.name);
        let mut objects = Plan::leniently(manifest, hooks, &release, self.release.revision, &self.discovery.catalog());
        for object in &mut objects {
            object.entry.id = relocated(&object.entry.id, namespace, &self.release.namespace);
            if !object.is_hook {
                object.handling = handling_of(object, &self.rules);
            }
        }
        objects
    }

    fn objects(&self, rendered: &Rendered) -> Vec<Desired> {
        self.read(&rendered.manifest, &hooks_of(rendered), &self.release.namespace)
    }

    fn stored(&self, basis: &Basis) -> Vec<Desired> {
        self.read(&basis.manifest, &basis.hooks, &basis.namespace)
    }

    fn documents_of(&self, ids: &BTreeSet<ObjectId>, basis: &Basis) -> String {
        if ids.is_empty() || basis.namespace != self.release.namespace {
            return String::new();
        }
        let is_wanted = |document: &&str| {
            let objects = self.read(document, "", &basis.namespace);
            !objects.is_empty() && objects.iter().all(|object| ids.contains(&object.entry.id))
        };
        let documents = crate::plan::documents(&basis.manifest).map(|(_, document)| document);
        documents.filter(is_wanted).flat_map(|document| [document.trim_end(), "\n"]).collect()
    }
}

impl<'a> Runs<'a> {
    fn new(renderer: &'a Renderer, asker: &'a mut Asker, basis: &'a Basis, changes: Changes) -> Self {
        Self { renderer, asker, basis, changes, is_upgrade: renderer.release.is_upgrade, asked: BTreeSet::new() }
    }

    /// A run that goes on past errors, and whose output is only looked at.
    fn probe(&mut self, values: &Map<String, Json>, changes: &Changes, tape: &Tape) -> (Trace, BTreeSet<Asked>) {
        let is_own = |object: &Json| self.renderer.is_own(object);
        let mut view = View::new(self.asker, changes, &is_own, true);
        let trace = self.renderer.source.chart.probe(&self.renderer.request(values, self.is_upgrade), &mut view, tape);
        (trace, view.asked)
    }

    /// An error is checked too, as it may quote what a lookup found.
    fn check(&mut self, kept: Result<Kept, Error>) -> Result<(Kept, Option<BTreeSet<ObjectId>>), Error> {
        let (renderer, changes) = (self.renderer, self.changes.clone());
        let tape = kept.as_ref().map_or(&self.basis.draws.tape, |kept| &kept.draws.tape);
        let is_confined = renderer.has_confined_values;
        let objects = kept.iter().filter(|_| is_confined).flat_map(|kept| renderer.objects(&kept.rendered));
        let real = Footprint::new(objects, std::mem::take(&mut self.asked));
        // Objects that were steered elsewhere before that was refused stay, so the chart may go on looking for its own
        // there. A render that has failed does not show which those are.
        let (own, has_failed) = (&self.basis.objects, kept.is_err());
        let harmless = renderer.harmless_lookups(self.asker);
        let is_tolerated = |id: &ObjectId, steered: &BTreeSet<ObjectId>| {
            let is_settled_there = steered.intersection(own).any(|object| object.namespace == id.namespace);
            let is_at_home = id.namespace == renderer.release.namespace;
            harmless.contains(id) && (is_at_home || is_settled_there || (has_failed && own.contains(id)))
        };
        let mut probe = |values: &Map<String, Json>| {
            let (trace, asked) = self.probe(values, &changes, tape);
            Footprint { failures: trace.errors.len(), ..Footprint::new(renderer.objects(&trace.rendered), asked) }
        };
        let steered = renderer.confine(real, &mut probe, &is_tolerated)?;
        self.await_apis(&renderer.discovery.catalog(), tape)?;
        Ok((kept?, steered))
    }

    /// `.Capabilities` cannot say whether an API that is down has a kind.
    fn await_apis(&mut self, catalog: &Catalog, tape: &Tape) -> Result<(), Error> {
        // The revision that would mend the release's own API must not wait for it.
        let is_served_by = |api: &str, id: &ObjectId| {
            id.kind == "APIService"
                && id.name.split_once('.').map(|(version, group)| (group, version)) == api.split_once('/')
        };
        let is_foreign = |api: &&str| !self.basis.objects.iter().any(|id| is_served_by(api, id));
        let unavailable: Vec<&str> = catalog.unavailable().filter(is_foreign).collect();
        if unavailable.is_empty() || !self.renderer.source.chart.reads_capabilities() {
            return Ok(());
        }
        let denied = self.probe(&self.renderer.values, &self.changes.clone(), tape).0.reads.missing_apis;
        let may_rely_on = |api: &str| !self.basis.objects.is_empty() && !self.basis.unavailable_apis.contains(api);
        let is_asked = |api: &&str| crate::capabilities::is_unanswerable(&denied, api, may_rely_on(api));
        unavailable.into_iter().find(is_asked).map_or(Ok(()), |api| Err(awaiting(api)))
    }

    /// The release's objects that `rendered` lacks, and that the chart would make if it found none of its own.
    fn guarded(&mut self, rendered: &Rendered, tape: &Tape) -> BTreeSet<ObjectId> {
        let renderer = self.renderer;
        let ids = |rendered| renderer.objects(rendered).into_iter().map(|it| it.entry.id).collect::<BTreeSet<_>>();
        let missing = &self.basis.objects - &ids(rendered);
        if missing.is_empty() {
            return missing;
        }
        let changes = Changes { hidden: Some(|_| true), data: Vec::new() };
        let (mut trace, _) = self.probe(&renderer.values, &changes, tape);
        // A chart may refuse an upgrade that does not find its password.
        if !trace.errors.is_empty() {
            let is_upgrade = std::mem::replace(&mut self.is_upgrade, false);
            trace = self.probe(&renderer.values, &changes, tape).0;
            self.is_upgrade = is_upgrade;
        }
        &missing & &ids(&trace.rendered)
    }

    /// The live keys that `rendered` lacks, and that a first install would draw.
    fn guarded_keys(&mut self, rendered: &Rendered, found: &BTreeSet<ObjectId>) -> Result<Vec<RetainedKey>, Error> {
        let renderer = self.renderer;
        let tells_installs =
            || self.is_upgrade && ["IsInstall", "IsUpgrade"].iter().any(|it| renderer.source.chart.mentions(it));
        if !rendered.manifest.contains("Secret") || (found.is_empty() && !tells_installs()) {
            return Ok(Vec::new());
        }
        let changes = Changes { hidden: Some(|_| true), data: Vec::new() };
        let is_upgrade = std::mem::replace(&mut self.is_upgrade, false);
        let installs =
            [(); 2].map(|()| renderer.objects(&self.probe(&renderer.values, &changes, &Tape::default()).0.rendered));
        self.is_upgrade = is_upgrade;
        let mut guarded = Vec::new();
        for secret in renderer.objects(rendered).iter().filter(|it| it.entry.id.is("", "Secret") && !it.is_hook) {
            let id = &secret.entry.id;
            let [first, second] = installs.each_ref().map(|objects| {
                objects.iter().find(|object| object.entry.id == *id).map_or(&Json::Null, |object| &object.json["data"])
            });
            let drawn = first.as_object().into_iter().flatten().filter(|(key, value)| second[key] != **value);
            let missing: Vec<&String> =
                drawn.map(|(key, _)| key).filter(|key| secret.json["data"][key].is_null()).collect();
            let live = if missing.is_empty() { None } else { self.live(secret)? };
            for key in missing {
                let new = self.changes.data.iter().find(|(object, changed, _)| object == id && changed == key);
                let value = new.map(|(.., value)| value).or(live.as_ref().and_then(|live| live["data"].get(key)));
                let kept = |value: &Json| RetainedKey {
                    object: id.clone(),
                    key: key.clone(),
                    value: value.clone(),
                    is_guarded: true,
                };
                guarded.extend(value.map(kept));
            }
        }
        Ok(guarded)
    }
}

impl Source for Runs<'_> {
    fn render(&mut self, tape: &mut Tape) -> Result<Rendered, Error> {
        let renderer = self.renderer;
        let is_own = |object: &Json| renderer.is_own(object);
        let mut view = View::new(self.asker, &self.changes, &is_own, false);
        let rendered =
            renderer.source.chart.render(&renderer.request(&renderer.values, self.is_upgrade), &mut view, tape);
        self.asked.append(&mut view.asked);
        let mut rendered = rendered.map_err(|error| Error::Render(error.to_string()))?;
        if let Some(post_renderer) = &renderer.source.post_renderer {
            post_renderer.post_render(&mut rendered).map_err(Error::Input)?;
        }
        Ok(rendered)
    }

    fn objects(&self, rendered: &Rendered) -> Vec<Desired> {
        self.renderer.objects(rendered)
    }

    fn live(&mut self, object: &Desired) -> Result<Option<Json>, Error> {
        let (renderer, id) = (self.renderer, &object.entry.id);
        if self.changes.hidden.is_some() {
            return Ok(None);
        }
        let live = self.asker.read(text(&object.json["apiVersion"]), id).map_err(Error::Render)?;
        // Anybody else's Secret would be copied into objects that the resource's editor can read.
        let is_managed = |live: &Json| {
            let child = Summary::of(live);
            match renderer.identity.owner_of(&child) {
                OwnedBy::Us => true,
                OwnedBy::Nobody if child.hook.is_some() => object.is_hook,
                OwnedBy::Nobody => self.basis.objects.contains(id) || renderer.may_take,
                OwnedBy::Others => renderer.may_take,
            }
        };
        Ok(live.filter(|live| object.handling.is_owned() || renderer.is_own(live)).filter(is_managed))
    }
}

fn has_keys(id: &ObjectId) -> bool {
    id.is("", "Secret") || id.is("", "ConfigMap")
}

/// The hooks as one manifest.
pub(crate) fn hooks_of(rendered: &Rendered) -> String {
    crate::plan::as_manifest(rendered.hooks.iter().map(|hook| (&*hook.path, &*hook.manifest)))
}

/// The copy of an object that was restored from one namespace into another.
pub(crate) fn relocated(id: &ObjectId, from: &str, to: &str) -> ObjectId {
    let namespace = if id.namespace == from { to } else { &id.namespace };
    ObjectId { namespace: namespace.to_owned(), ..id.clone() }
}
