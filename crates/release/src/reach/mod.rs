//! Tells what a chart's author placed outside the namespace from what a resource's values added or steered there.
//!
//! The chart is rendered again with the resource's own text replaced by marks, and its switches left as they are. What
//! is still outside, unmarked, is the author's. No I/O.

mod atoms;

use std::collections::BTreeSet;

use opwright_chart::Chart;
use opwright_cluster::Catalog;
use opwright_manifest::{ObjectId, split_api_version};
use serde_json::{Map, Value as Json};

use self::atoms::{Atoms, Filler, Suspicion, mark};
use crate::Error;
use opwright_apply::Desired;
use opwright_manifest::{Access, Rules};

/// Words that may each get a render of their own to show that they are only switches.
const MOST_TRIALS: usize = 32;

/// What a render makes and looks up.
#[derive(Default)]
pub(crate) struct Footprint {
    /// Each with the file that made it.
    pub objects: Vec<(String, ObjectId)>,
    pub lookups: BTreeSet<Asked>,
    /// How many templates failed, and so may have left something out.
    pub failures: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Asked {
    pub id: ObjectId,
    /// The text given to `tpl` that asked. A resource's text must not repeat the author's lookup, and print what the author does not.
    pub tpl_text: Option<Box<[u8]>>,
}

impl Asked {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str, tpl_text: Option<Box<[u8]>>) -> Self {
        let group = split_api_version(api_version).0.to_owned();
        Self { id: ObjectId { group, kind: kind.into(), namespace: namespace.into(), name: name.into() }, tpl_text }
    }
}

pub(crate) struct Bounds<'a> {
    pub chart: &'a Chart,
    pub rules: &'a Rules,
    pub home: &'a str,
    pub catalog: &'a Catalog,
}

impl Bounds<'_> {
    /// Refuses a lookup that the values steer out of the namespace, and returns the objects that they do. `is_tolerated`
    /// is asked about each such lookup, with those objects.
    pub fn steered_objects(
        &self,
        values: &Map<String, Json>,
        real: Footprint,
        probe: &mut dyn FnMut(&Map<String, Json>) -> Footprint,
        is_tolerated: &dyn Fn(&ObjectId, &BTreeSet<ObjectId>) -> bool,
    ) -> Result<BTreeSet<ObjectId>, Error> {
        let mut steered = self.steered(values, real, probe);
        let objects = steered.objects.into_iter().map(|(_, id)| id).collect();
        steered.lookups.retain(|asked| !is_tolerated(&asked.id, &objects));
        match steered.lookups.pop_first() {
            Some(Asked { id, .. }) if id.namespace == self.home => Err(Error::SecretOutOfReach(Box::new(id))),
            Some(Asked { id, .. }) if id.name.is_empty() => {
                Err(Error::Steered(Box::new(ObjectId { name: "*".into(), ..id })))
            }
            Some(Asked { id, .. }) => Err(Error::Steered(Box::new(id))),
            None => Ok(objects),
        }
    }

    /// The part of `real` that is outside the namespace because of `values`. An object of a kind that the cluster does
    /// not list counts as outside. `probe` renders the chart with other values.
    fn steered(
        &self,
        values: &Map<String, Json>,
        real: Footprint,
        probe: &mut dyn FnMut(&Map<String, Json>) -> Footprint,
    ) -> Footprint {
        let mut steered = self.outside(real);
        // A lookup of a kind that the cluster lacks has read nothing.
        steered.lookups.retain(|Asked { id, .. }| self.catalog.preferred(&id.group, &id.kind).is_some());
        if steered.is_empty() {
            return steered;
        }
        let authored = self.chart.merged_values(&self.rules.watch_values, Default::default()).unwrap_or_default();
        let atoms = Atoms::new(values, authored);
        let is_list = |id: &ObjectId| {
            let is_namespaced = self.catalog.preferred(&id.group, &id.kind).is_some_and(|kind| kind.namespaced);
            id.name.is_empty() || (is_namespaced && id.namespace.is_empty())
        };
        let suspicions = atoms.judge(self.chart, &steered, steered.looked_up().any(is_list));
        let those = |wanted: &[Suspicion]| {
            (0..suspicions.len()).filter(|position| wanted.contains(&suspicions[*position])).collect::<BTreeSet<_>>()
        };
        let (marked, unrelated) = (those(&[Suspicion::Marked]), those(&[Suspicion::Unrelated]));
        let switches = those(&[Suspicion::Switch, Suspicion::SwitchOrAddress]);
        let all = &(&marked | &unrelated) | &switches;
        if all.is_empty() {
            return Footprint::default();
        }
        let mut render = |marked: &BTreeSet<usize>, filler| self.outside(probe(&atoms.neutral(marked, filler)));
        let mut least = steered.without(&render(&all, Filler::Mark), self.home);
        for filler in [Filler::Mark, Filler::Empty, Filler::Default] {
            for base in [&marked | &unrelated, marked.clone()] {
                if least.is_empty() {
                    return least;
                }
                // A word of the author's gets its effect back once it is seen not to end up in an address.
                let mut marked = base;
                for (trial, switch) in switches.iter().copied().enumerate() {
                    let with_mark = &marked | &BTreeSet::from([switch]);
                    let seen = (trial < MOST_TRIALS).then(|| render(&with_mark, filler));
                    // A template that fails on the mark may be the one that would have shown it.
                    let is_clear = seen.filter(|seen| !seen.bears(&mark(switch))).is_some_and(|seen| {
                        suspicions[switch] == Suspicion::Switch
                            || seen.failures == 0
                            || seen.failures == render(&marked, filler).failures
                    });
                    if !is_clear {
                        marked = with_mark;
                    }
                }
                let authored = render(&marked, filler);
                let unexplained = steered.without(&authored, self.home);
                least.objects.retain(|object| unexplained.objects.contains(object));
                least.lookups.retain(|asked| unexplained.lookups.contains(asked));
                // The words that seem unrelated are tried as they are, as a mark may fail a check, unless one has steered.
                if unrelated.is_empty() || unrelated.iter().any(|position| authored.bears(&mark(*position))) {
                    break;
                }
            }
        }
        least
    }

    fn outside(&self, mut footprint: Footprint) -> Footprint {
        let is_unlisted = |id: &ObjectId| self.catalog.preferred(&id.group, &id.kind).is_none();
        // Where the watch allows nothing outside, that is refused whoever wrote it.
        let is_outside = |id: &ObjectId, access| {
            let is_allowed = self.rules.is_excepted(&id.group, &id.kind, access);
            (id.namespace != self.home || is_unlisted(id)) && !is_allowed && !self.rules.is_confined
        };
        // The resource's editor need not have the right to read the Secrets of its namespace either.
        let reads_secret = |Asked { id, tpl_text }: &Asked| {
            tpl_text.is_some() && id.is("", "Secret") && !self.rules.is_excepted("", "Secret", Access::Read)
        };
        footprint.objects.retain(|(_, id)| is_outside(id, Access::Write));
        let scoped = |mut asked: Asked| {
            if self.catalog.preferred(&asked.id.group, &asked.id.kind).is_some_and(|resource| !resource.namespaced) {
                asked.id.namespace.clear();
            }
            asked
        };
        let lookups = footprint.lookups.into_iter().map(scoped);
        footprint.lookups =
            lookups.filter(|asked| is_outside(&asked.id, Access::Read) || reads_secret(asked)).collect();
        footprint
    }
}

impl Footprint {
    pub fn new(objects: impl IntoIterator<Item = Desired>, lookups: BTreeSet<Asked>) -> Self {
        Self {
            objects: objects.into_iter().map(|object| (object.source, object.entry.id)).collect(),
            lookups,
            failures: 0,
        }
    }

    fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.lookups.is_empty()
    }

    fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.iter().map(|(_, id)| id).chain(self.looked_up())
    }

    fn looked_up(&self) -> impl Iterator<Item = &ObjectId> {
        self.lookups.iter().map(|asked| &asked.id)
    }

    fn bears(&self, mark: &str) -> bool {
        let fields = self.ids().flat_map(|id| [&id.group, &id.kind, &id.namespace]);
        let names = self.looked_up().filter(|id| !id.namespace.is_empty()).map(|id| &id.name);
        fields.chain(names).any(|field| field.to_ascii_lowercase().contains(mark))
    }

    /// What `authored` does not account for. Values may name the author's objects, and one to look up that is in no other namespace.
    fn without(&self, authored: &Footprint, home: &str) -> Footprint {
        let is_alike = |a: &ObjectId, b: &ObjectId| a.is(&b.group, &b.kind) && a.namespace == b.namespace;
        let is_named = |id: &ObjectId| {
            (id.namespace.is_empty() || id.namespace == home) && !id.name.is_empty() && !id.name.starts_with('?')
        };
        let is_covered = |Asked { id, tpl_text }: &Asked| {
            let mut theirs = authored.lookups.iter().filter(|theirs| theirs.tpl_text == *tpl_text);
            theirs.any(|theirs| theirs.id == *id || (is_alike(&theirs.id, id) && is_named(id)))
        };
        // Each object of the author's accounts for one: that of its own name if there is one, or else any of its kind.
        let (mut objects, mut renamed) = (self.objects.clone(), Vec::new());
        for object in &authored.objects {
            match objects.iter().position(|ours| ours == object) {
                Some(position) => drop(objects.remove(position)),
                None => renamed.push(object),
            }
        }
        for (file, theirs) in renamed {
            if let Some(position) = objects.iter().position(|(source, id)| source == file && is_alike(id, theirs)) {
                objects.remove(position);
            }
        }
        Footprint {
            objects,
            lookups: self.lookups.iter().filter(|asked| !is_covered(asked)).cloned().collect(),
            failures: 0,
        }
    }
}
