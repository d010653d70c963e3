//! The record of what a render asked for: values, files and APIs. Only a render that wants it pays for it.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value as Json;

use crate::{Element, Map, Str, Value};

/// How many of the latest reads are searched for the origin of a compared value.
const RECENT_READS: usize = 24;
/// How many reads before an error are named as its likely causes.
const SUSPECTS: usize = 3;
/// Keeps the record small when a loop reads or compares made-up keys.
const MAX_ENTRIES: usize = 200_000;
const MAX_COMPARED: usize = 16;
const MAX_DEPTH: usize = 32;

/// A place in the values, such as `ingress.hosts[].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValuePath(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(Arc<str>),
    /// Any item of a list.
    Item,
}

/// A byte in a template file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub file: Arc<str>,
    pub offset: usize,
}

/// What a render did with one value, which need not exist.
#[derive(Clone, Debug, Default)]
pub struct ValueRead {
    pub path: ValuePath,
    pub sites: Vec<Site>,
    /// It was printed, copied or ranged over, so all that lies in it may matter.
    pub is_used_whole: bool,
    /// A template wrote it with `set`.
    pub is_assigned: bool,
    pub compared_with: Vec<Json>,
}

/// A name or pattern for which `.Files` had nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingFile {
    pub name: String,
    pub is_pattern: bool,
    pub site: Site,
}

#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub values: Vec<ValueRead>,
    /// The values read just before each error.
    pub suspects: Vec<ValuePath>,
    pub missing_files: Vec<MissingFile>,
    /// What `.Capabilities.APIVersions.Has` denied.
    pub missing_apis: Vec<String>,
}

/// Where a template is, as the renderer knows it.
#[derive(Clone, Copy)]
pub(super) struct Position<'t> {
    pub file_name: Option<&'t str>,
    pub source: &'t [u8],
    pub offset: usize,
}

struct Place {
    /// The place that holds this one, and the step from there.
    origin: Option<(usize, Step)>,
    read: Option<ValueRead>,
}

/// Knows the maps and lists of the values by their addresses, so it follows them through variables and includes.
pub(super) struct Recorder {
    places: Vec<Place>,
    by_address: HashMap<usize, usize>,
    /// Held so that their addresses are not used again.
    containers: Vec<Value>,
    by_key: HashMap<(usize, Str), usize>,
    /// A place and the address of the source that read it.
    seen: HashSet<(usize, usize)>,
    recent: VecDeque<(usize, Value)>,
    /// The latest site in a file. It also stands for those in texts given to `tpl`.
    site: Site,
    reads: Reads,
}

impl Recorder {
    pub fn new(values: &Map) -> Self {
        let mut recorder = Self {
            places: vec![Place { origin: None, read: None }],
            by_address: HashMap::default(),
            containers: Vec::new(),
            by_key: HashMap::default(),
            seen: HashSet::default(),
            recent: VecDeque::new(),
            site: Site { file: "".into(), offset: 0 },
            reads: Reads::default(),
        };
        recorder.register(&values.clone().into(), 0, 0);
        recorder
    }

    fn register(&mut self, value: &Value, place: usize, depth: usize) {
        let Some(address) = address_of(value).filter(|address| !self.by_address.contains_key(address)) else { return };
        if depth > MAX_DEPTH || self.containers.len() > MAX_ENTRIES {
            return;
        }
        self.by_address.insert(address, place);
        self.containers.push(value.clone());
        if let Value::Map(map) = value {
            for (key, inner) in map.entries().iter().filter(|(_, inner)| inner.is_container()) {
                let below = self.child(place, key);
                self.register(inner, below, depth + 1);
            }
        } else if let Value::List(list) = value {
            let below = self.places.len();
            self.places.push(Place { origin: Some((place, Step::Item)), read: None });
            list.iter().for_each(|item| self.register(item, below, depth + 1));
        }
    }

    fn child(&mut self, parent: usize, key: &Str) -> usize {
        *self.by_key.entry((parent, key.clone())).or_insert_with(|| {
            self.places.push(Place { origin: Some((parent, Step::Key(key.to_string_lossy().into()))), read: None });
            self.places.len() - 1
        })
    }

    fn place_of(&self, value: &Value) -> Option<usize> {
        self.by_address.get(&address_of(value)?).copied()
    }

    fn entry(&mut self, place: usize) -> &mut ValueRead {
        self.places[place].read.get_or_insert_default()
    }

    fn site_of(&mut self, at: Position) -> Site {
        if let Some(name) = at.file_name {
            if *self.site.file != *name {
                self.site.file = name.into();
            }
            self.site.offset = at.offset;
        }
        self.site.clone()
    }

    #[inline(never)]
    pub fn key(&mut self, map: &Map, key: &[u8], at: Position) {
        let Some(&parent) = self.by_address.get(&map.address()).filter(|_| self.seen.len() < MAX_ENTRIES) else {
            return;
        };
        let place = self.child(parent, &Str::new(key));
        if self.seen.insert((place, at.source.as_ptr().addr() + at.offset)) {
            let site = self.site_of(at);
            self.entry(place).sites.push(site);
        }
        if self.recent.len() == RECENT_READS {
            self.recent.pop_back();
        }
        self.recent.push_front((place, map.get(key).unwrap_or_default()));
    }

    #[inline(never)]
    pub fn whole(&mut self, value: &Value) {
        self.whole_within(value, 3);
    }

    /// Looks into the dicts and lists that templates build around values.
    fn whole_within(&mut self, value: &Value, levels: usize) {
        match (self.place_of(value), value) {
            (Some(place), _) => self.entry(place).is_used_whole = true,
            (None, Value::Map(map)) if levels > 0 => {
                map.entries().iter().take(64).for_each(|(_, inner)| self.whole_within(inner, levels - 1));
            }
            (None, Value::List(list)) if levels > 0 => {
                list.iter().take(64).for_each(|inner| self.whole_within(inner, levels - 1));
            }
            _ => {}
        }
    }

    fn follow(&mut self, start: &Value, keys: &[Value], at: Position) {
        let mut current = start.clone();
        for key in keys {
            current = match (&current, key) {
                (Value::Map(map), Value::Str(key)) => {
                    self.key(map, key, at);
                    map.get(key).unwrap_or_default()
                }
                (Value::List(list), _) => list.first().cloned().unwrap_or_default(),
                _ => return,
            };
        }
    }

    #[inline(never)]
    pub fn call(&mut self, function: &str, arguments: &[Value], at: Position) {
        match (function, arguments) {
            ("index" | "get" | "hasKey", [map, keys @ ..]) => self.follow(map, keys, at),
            ("dig", [keys @ .., _, map]) => self.follow(map, keys, at),
            ("pluck", [key, maps @ ..]) => maps.iter().for_each(|map| self.follow(map, std::slice::from_ref(key), at)),
            ("set", [map, Value::Str(key), _]) => {
                if let Some(parent) = self.place_of(map) {
                    let place = self.child(parent, key);
                    self.entry(place).is_assigned = true;
                }
            }
            ("eq" | "ne" | "contains", [first, others @ ..]) => {
                self.compare(first, others, at);
                others.iter().for_each(|other| self.compare(other, std::slice::from_ref(first), at));
            }
            ("has" | "mustHas", [Value::Str(api), Value::List(list)])
                if list.go_type().name.ends_with(".VersionSet") =>
            {
                let is_missing = list.iter().all(|served| served.as_str() != Some(api));
                if is_missing && self.reads.missing_apis.len() < MAX_ENTRIES {
                    self.reads.missing_apis.push(api.to_string_lossy().into_owned());
                }
            }
            ("has" | "mustHas", [needle, Value::List(list)]) => self.compare(needle, list, at),
            // These pass a value on, or look only at its kind or size.
            ("dict" | "list" | "tuple" | "default" | "coalesce" | "ternary" | "required" | "empty" | "not", _)
            | ("len" | "kindIs" | "kindOf" | "typeIs" | "typeOf" | "unset" | "first" | "last" | "append", _) => {}
            _ => arguments.iter().filter(|value| value.is_container()).for_each(|value| self.whole(value)),
        }
    }

    /// Scalars have no address, so one is taken for the latest read that gave its like. An empty one proves too
    /// little, and counts only if its key is written in the same action.
    fn compare(&mut self, value: &Value, others: &[Value], at: Position) {
        let (before, after) = at.source.split_at(at.offset.min(at.source.len()));
        let start = memchr::memmem::rfind(before, b"{{").unwrap_or(0);
        let action = &at.source[start..before.len() + memchr::memmem::find(after, b"}}").unwrap_or(0)];
        let is_in_action = |text: &str| memchr::memmem::find(action, text.as_bytes()).is_some();
        let is_named =
            |place: usize| matches!(&self.places[place].origin, Some((_, Step::Key(key))) if is_in_action(key));
        let is_origin = |(place, read): &&(usize, Value)| match (read.as_str(), value.as_str()) {
            (Some(read), Some(text)) if !text.is_empty() && read == text => true,
            _ => !read.is_container() && is_named(*place),
        };
        let Some(&(place, _)) = self.recent.iter().find(is_origin) else { return };
        for other in others {
            let constant = match other {
                Value::Str(text) if is_in_action(&format!("{:?}", text.to_string_lossy())) => {
                    Json::from(text.to_string_lossy())
                }
                Value::Bool(flag) if is_in_action(&flag.to_string()) => Json::from(*flag),
                _ => continue,
            };
            let known = &mut self.entry(place).compared_with;
            if known.len() < MAX_COMPARED && !known.contains(&constant) {
                known.push(constant);
            }
        }
    }

    #[inline(never)]
    pub fn method(&mut self, name: &[u8], receiver: &Value, arguments: &[Value], result: &Value, at: Position) {
        self.whole_within(receiver, 0);
        let [Value::Str(wanted)] = arguments else { return };
        if result.is_true() || self.reads.missing_files.len() + self.reads.missing_apis.len() > MAX_ENTRIES {
            return;
        }
        match receiver {
            Value::List(_) if name == b"Has" => self.reads.missing_apis.push(wanted.to_string_lossy().into_owned()),
            Value::Map(files) if files.go_type().element == Element::Bytes && !files.contains(wanted) => {
                let (site, is_pattern) = (self.site_of(at), name == b"Glob");
                let name = wanted.to_string_lossy().into_owned();
                self.reads.missing_files.push(MissingFile { name, is_pattern, site });
            }
            _ => {}
        }
    }

    pub fn failed(&mut self) {
        let leaves = self.recent.iter().filter(|(_, value)| !value.is_container() || !value.is_true());
        let suspects: Vec<_> = leaves.take(SUSPECTS).map(|(place, _)| self.path_to(*place)).collect();
        self.reads.suspects.extend(suspects);
    }

    fn path_to(&self, place: usize) -> ValuePath {
        let origins =
            std::iter::successors(self.places[place].origin.as_ref(), |(up, _)| self.places[*up].origin.as_ref());
        let mut steps: Vec<_> = origins.map(|(_, step)| step.clone()).collect();
        steps.reverse();
        ValuePath(steps)
    }

    pub fn finish(mut self) -> Reads {
        for place in 0..self.places.len() {
            if let Some(read) = self.places[place].read.take() {
                self.reads.values.push(ValueRead { path: self.path_to(place), ..read });
            }
        }
        self.reads
    }
}

fn address_of(value: &Value) -> Option<usize> {
    match value {
        Value::Map(map) => Some(map.address()),
        Value::List(list) if !list.is_empty() => Some(list.as_ptr().addr()),
        _ => None,
    }
}

impl ValuePath {
    /// The path of keys that are joined by dots.
    pub fn of_keys(dotted: &str) -> Self {
        Self(dotted.split_terminator('.').map(|key| Step::Key(key.into())).collect())
    }

    #[must_use]
    pub fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|step| if let Step::Key(key) = step { Some(&**key) } else { None })
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// The paths that lead to this one, from the empty one to this one itself.
    pub fn ancestry(&self) -> impl Iterator<Item = Self> {
        (0..=self.0.len()).map(|length| Self(self.0[..length].to_vec()))
    }
}

impl fmt::Display for ValuePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, step)| match step {
            Step::Key(key) if index == 0 => formatter.write_str(key),
            Step::Key(key) => write!(formatter, ".{key}"),
            Step::Item => formatter.write_str("[]"),
        })
    }
}
