//! Tells what a chart's author placed outside the namespace from what a resource's values added or steered there.
//!
//! The chart is rendered again with the resource's own text replaced by marks, and its switches left as they are. What
//! is still outside, unmarked, is the author's. No I/O.

use std::collections::BTreeSet;

use opwright_chart::Chart;
use opwright_cluster::Catalog;
use opwright_manifest::{ObjectId, split_api_version};
use serde_json::{Map, Value as Json};

use crate::plan::Planned;
use crate::{Access, Error, Rules};

/// A longer word could be an encoded object.
const LONGEST_WORD: usize = 63;
/// Words that may each get a render of their own to show that they are only switches.
const MOST_TRIALS: usize = 32;

/// What a render makes and looks up.
#[derive(Default)]
pub(crate) struct Footprint {
    /// Each with the file that made it.
    pub objects: Vec<(String, ObjectId)>,
    pub lookups: BTreeSet<Asked>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Asked {
    pub id: ObjectId,
    /// A resource's text must not repeat the author's lookup, and print what the author does not.
    pub is_in_tpl: bool,
}

impl Asked {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str, is_in_tpl: bool) -> Self {
        let group = split_api_version(api_version).0.to_owned();
        Self { id: ObjectId { group, kind: kind.into(), namespace: namespace.into(), name: name.into() }, is_in_tpl }
    }
}

pub(crate) struct Bounds<'a> {
    pub chart: &'a Chart,
    pub rules: &'a Rules,
    pub home: &'a str,
    pub catalog: &'a Catalog,
}

/// A piece of the values that neither the chart's defaults nor the watch have at its place.
struct Atom {
    text: String,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Text,
    Number,
}

/// What takes the place of text that could hold YAML or a template. Any one of them may break a template.
#[derive(Clone, Copy)]
enum Filler {
    Mark,
    Empty,
    Default,
}

impl Bounds<'_> {
    /// Refuses a lookup that the values steer out of the namespace, and returns the objects that they do.
    pub fn steered_objects(
        &self,
        values: &Map<String, Json>,
        real: Footprint,
        probe: &mut dyn FnMut(&Map<String, Json>) -> Footprint,
    ) -> Result<BTreeSet<ObjectId>, Error> {
        let mut steered = self.steered(values, real, probe);
        match steered.lookups.pop_first() {
            Some(asked) => Err(Error::Steered(Box::new(asked.id))),
            None => Ok(steered.objects.into_iter().map(|(_, id)| id).collect()),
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
        let values = Json::from(values.clone());
        let mut atoms = Vec::new();
        rewrite(&values, &authored, &mut |atom, value| {
            atoms.push(atom);
            Some(value)
        });
        let (mut marked, suspects) = suspects(&atoms, &steered);
        if marked.is_empty() && suspects.is_empty() {
            return Footprint::default();
        }
        let mut render =
            |marked: &BTreeSet<usize>, filler| self.outside(probe(&neutral(&values, &authored, marked, filler)));

        let mut least = steered.without(&render(&(&marked | &suspects), Filler::Mark));
        if least.is_empty() {
            return least;
        }
        for (trial, suspect) in suspects.into_iter().enumerate() {
            marked.insert(suspect);
            if trial < MOST_TRIALS && !render(&marked, Filler::Mark).bears(&mark(suspect)) {
                marked.remove(&suspect);
            }
        }
        for filler in [Filler::Mark, Filler::Empty, Filler::Default] {
            let unexplained = steered.without(&render(&marked, filler));
            least.objects.retain(|object| unexplained.objects.contains(object));
            least.lookups.retain(|asked| unexplained.lookups.contains(asked));
            if least.is_empty() {
                break;
            }
        }
        least
    }

    fn outside(&self, mut footprint: Footprint) -> Footprint {
        let is_unlisted = |id: &ObjectId| self.catalog.preferred(&id.group, &id.kind).is_none();
        let is_outside = |id: &ObjectId, access| {
            (id.namespace != self.home || is_unlisted(id)) && !self.rules.is_excepted(&id.group, &id.kind, access)
        };
        footprint.objects.retain(|(_, id)| is_outside(id, Access::Write));
        let scoped = |mut asked: Asked| {
            if self.catalog.preferred(&asked.id.group, &asked.id.kind).is_some_and(|resource| !resource.namespaced) {
                asked.id.namespace.clear();
            }
            asked
        };
        let lookups = footprint.lookups.into_iter().map(scoped);
        footprint.lookups = lookups.filter(|asked| is_outside(&asked.id, Access::Read)).collect();
        footprint
    }
}

impl Footprint {
    pub fn new(objects: impl IntoIterator<Item = Planned>, lookups: BTreeSet<Asked>) -> Self {
        Self { objects: objects.into_iter().map(|object| (object.source, object.entry.id)).collect(), lookups }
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
        fields.chain(self.looked_up().map(|id| &id.name)).any(|field| field.to_ascii_lowercase().contains(mark))
    }

    /// What `authored` does not account for. Values may name the author's objects, and a cluster-scoped one to look up.
    fn without(&self, authored: &Footprint) -> Footprint {
        let is_alike = |a: &ObjectId, b: &ObjectId| a.is(&b.group, &b.kind) && a.namespace == b.namespace;
        let is_named = |id: &ObjectId| id.namespace.is_empty() && !id.name.is_empty() && !id.name.starts_with('?');
        let is_covered = |Asked { id, is_in_tpl }: &Asked| {
            let mut theirs = authored.lookups.iter().filter(|theirs| theirs.is_in_tpl == *is_in_tpl);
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
        Footprint { objects, lookups: self.lookups.iter().filter(|asked| !is_covered(asked)).cloned().collect() }
    }
}

/// The atoms that are marked without a trial, and those that may be either switches or part of an address outside.
fn suspects(atoms: &[Atom], outside: &Footprint) -> (BTreeSet<usize>, BTreeSet<usize>) {
    let places = outside.ids().map(|id| &id.namespace).chain(outside.looked_up().map(|id| &id.name));
    let places: Vec<String> = places.map(|place| letters(place)).collect();
    let kinds: Vec<String> = outside.ids().flat_map(|id| [letters(&id.group), letters(&id.kind)]).collect();
    let lists_all = outside.looked_up().any(|id| id.namespace.is_empty() || id.name.is_empty());
    let (mut marked, mut suspects) = (BTreeSet::new(), BTreeSet::new());
    for (position, atom) in atoms.iter().enumerate() {
        let word = letters(&atom.text);
        let overlaps = |field: &String| !field.is_empty() && (field.contains(&word) || word.contains(field));
        match atom.role {
            _ if !is_word(&atom.text) => marked.insert(position),
            _ if word.is_empty() => lists_all && suspects.insert(position),
            Role::Number => places.iter().any(overlaps) && marked.insert(position),
            Role::Text if places.contains(&word) => marked.insert(position),
            _ => places.iter().chain(&kinds).any(overlaps) && suspects.insert(position),
        };
    }
    (marked, suspects)
}

/// Templates often change a name's case and punctuation.
fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Whether the text can be neither YAML of its own nor a template.
fn is_word(text: &str) -> bool {
    text.len() <= LONGEST_WORD && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._/:@+=-".contains(&byte))
}

/// It is valid wherever a name is.
fn mark(position: usize) -> String {
    format!("zq{position}qz")
}

fn neutral(values: &Json, authored: &Json, marked: &BTreeSet<usize>, filler: Filler) -> Map<String, Json> {
    let mut positions = 0..;
    let rewritten = rewrite(values, authored, &mut |atom, value| {
        let Some(position) = positions.next().filter(|position| marked.contains(position)) else { return Some(value) };
        match (atom.role, filler) {
            (Role::Number, _) => Some(value.as_i64().unwrap_or(0).wrapping_add(1).into()),
            (Role::Text, Filler::Empty) if !is_word(&atom.text) => Some("".into()),
            (Role::Text, Filler::Default) if !is_word(&atom.text) => None,
            _ => Some(mark(position).into()),
        }
    });
    match rewritten {
        Some(Json::Object(values)) => values,
        _ => Map::new(),
    }
}

/// Hands each atom to `change`, always in the same order. None leaves a value out.
fn rewrite(value: &Json, authored: &Json, change: &mut dyn FnMut(Atom, Json) -> Option<Json>) -> Option<Json> {
    let atom = |text: &str, role| Atom { text: text.to_owned(), role };
    match value {
        _ if value == authored => Some(value.clone()),
        Json::Bool(_) => Some(value.clone()),
        Json::Null => change(atom("", Role::Text), Json::Null),
        Json::String(text) => change(atom(text, Role::Text), value.clone()),
        Json::Number(number) => change(atom(&number.to_string(), Role::Number), value.clone()),
        Json::Array(members) => {
            let is_authored = |member| opwright_manifest::items(authored).contains(member);
            let members = members.iter().map(|it| rewrite(it, if is_authored(it) { it } else { &Json::Null }, change));
            Some(members.flatten().collect())
        }
        Json::Object(fields) => {
            let entry = |(key, field): (&String, &Json)| {
                let name = match authored.get(key) {
                    Some(_) => key.as_str().into(),
                    None => change(atom(key, Role::Key), key.as_str().into())?,
                };
                Some((name.as_str()?.to_owned(), rewrite(field, &authored[key], change)?))
            };
            Some(fields.iter().filter_map(entry).collect::<Map<_, _>>().into())
        }
    }
}
