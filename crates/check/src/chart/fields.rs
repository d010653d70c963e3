//! `dead-field`: fields that change no output, and values that are read but pruned.
//!
//! A field is called dead only if both the renders and the chart's text say so.

use std::collections::BTreeMap;

use opwright_chart::mentions::{self, Mentions};
use opwright_chart::{Step, ValuePath};
use opwright_explore::schema::{self, Slot, properties};
use opwright_explore::{Exploration, Field, MADE_UP, Subject, values};

use super::Sources;
use crate::{Json, Map, Place};

pub(super) struct Fields<'a> {
    subject: &'a Subject<'a>,
    sources: &'a Sources<'a>,
    found: &'a BTreeMap<ValuePath, Field>,
    defaults: Json,
    mentions: Mentions,
}

pub(super) fn is_pruned(described: &Json, path: &ValuePath) -> bool {
    matches!(schema::slot(described, path), Slot::Pruned(_))
}

impl<'a> Fields<'a> {
    pub fn new(subject: &'a Subject, sources: &'a Sources, exploration: &'a Exploration) -> Self {
        let defaults = subject.merged_values(&Map::new());
        let given: Vec<_> = subject.samples.iter().map(|spec| spec.clone().into()).chain([defaults.clone()]).collect();
        Self { subject, sources, found: &exploration.fields, defaults, mentions: Mentions::of(&sources.parts, &given) }
    }

    /// The topmost dead fields of a schema.
    pub fn dead_in_schema(&self, described: &Json) -> Vec<ValuePath> {
        let mut dead = Vec::new();
        let mut pending = vec![(described, ValuePath::default())];
        while let Some((described, path)) = pending.pop() {
            if !path.0.is_empty() && (self.subject.is_overridden(&path) || self.is_dead(&path)) {
                dead.push(path);
                continue;
            }
            pending.extend(properties(described).map(|(key, inner)| (inner, path.key(key))));
            let item = path.then(Step::Item);
            pending.extend(properties(&described["items"]).map(|(key, inner)| (inner, item.key(key))));
        }
        dead
    }

    /// The topmost dead fields of a spec.
    pub fn dead_in(&self, spec: &Json) -> Vec<ValuePath> {
        let leaves = values::leaves(spec, &ValuePath::default());
        let mut dead: Vec<_> =
            leaves.iter().filter_map(|leaf| leaf.ancestry().skip(1).find(|path| self.is_dead(path))).collect();
        dead.dedup();
        dead
    }

    fn at_or_below(&self, path: &ValuePath) -> impl Iterator<Item = (&ValuePath, &Field)> {
        self.found.range(path..).take_while(move |(below, _)| below.starts_with(path))
    }

    /// The paths that the chart reads, and that a resource may set.
    pub fn settable(&self) -> impl Iterator<Item = ValuePath> {
        let is_own = |path: &ValuePath| path.keys().all(|key| !key.contains(MADE_UP)) && !self.is_assigned(path);
        let read = self
            .found
            .iter()
            .filter(move |(path, field)| field.is_read && !self.is_read_in_vain(field) && is_own(path));
        read.map(|(path, _)| path.clone()).filter(|path| !self.subject.is_overridden(path))
    }

    fn is_assigned(&self, path: &ValuePath) -> bool {
        path.ancestry().any(|holder| self.found.get(&holder).is_some_and(|field| field.is_assigned))
    }

    /// An old path lives as long as the one that took its place.
    pub fn is_dead(&self, path: &ValuePath) -> bool {
        let extras = self.subject.extras;
        let holds = |dotted: &String| ValuePath::of_keys(dotted).starts_with(path);
        let holds_old_path = extras.renamed.iter().any(|rename| holds(&rename.old) && rename.old != path.to_string());
        let current = extras.current_path(path);
        let names_a_need = extras.name_fields.iter().any(|field| ValuePath::of_keys(field).starts_with(&current));
        !holds_old_path && !names_a_need && self.is_unread(&current)
    }

    fn is_unread(&self, path: &ValuePath) -> bool {
        let as_written = values::as_users_write(path, &self.defaults);
        let is_alive = |(_, field): (_, &Field)| {
            field.changes_output || field.is_used_whole || field.is_read && !self.is_read_in_vain(field)
        };
        // An empty `global` is what Helm adds to every subchart.
        let is_global = path.keys().next_back() == Some("global") || as_written != *path;
        let is_patch = self.subject.extras.patch_fields.iter().any(|field| path.keys().next() == Some(field));
        !is_global
            && !is_patch
            && !self.at_or_below(path).any(is_alive)
            && !self.mentions.has_at_or_below(path)
            && !path.ancestry().take(path.0.len()).any(|holder| self.may_reach(&holder, path))
    }

    fn is_read_in_vain(&self, field: &Field) -> bool {
        let site = field.site.as_ref().and_then(|site| Some((self.sources.part(&site.file)?, site.offset)));
        site.is_some_and(|(part, offset)| mentions::is_inert(&part.text(), offset))
    }

    /// Whether a template that has `holder` in hand may get at `path`, which lies inside it.
    fn may_reach(&self, holder: &ValuePath, path: &ValuePath) -> bool {
        let is_used_whole = self.found.get(holder).is_some_and(|field| field.is_used_whole);
        if !is_used_whole && !self.mentions.paths.contains(holder) {
            return false;
        }
        let rest = ValuePath(path.0[holder.0.len()..].to_vec());
        let is_word = |key: &str| self.mentions.words.contains(key);
        if rest.keys().all(is_word) || rest.keys().next_back().is_some_and(is_word) && !holder.0.is_empty() {
            return true;
        }
        if !is_used_whole {
            let is_handed_on = self.mentions.taken_whole.contains(holder) && !holder.0.is_empty();
            // A part of the way may be taken whole in a branch that was not reached.
            let is_unseen_way = rest.keys().count() > 1
                && rest.keys().next().is_some_and(is_word)
                && self.at_or_below(&path.ancestry().nth(holder.0.len() + 1).unwrap_or_default()).next().is_none();
            return is_handed_on || is_unseen_way;
        }
        // Changing it showed nothing, which counts if changing its neighbours did.
        let parent = ValuePath(path.0[..path.0.len() - 1].to_vec());
        let was_changed = self.at_or_below(path).any(|(_, field)| field.was_changed);
        !(was_changed && self.at_or_below(&parent).any(|(below, field)| field.changes_output && *below != parent))
    }

    /// The topmost paths that the chart reads and the schema prunes, each with a place that reads it.
    pub fn pruned(&self, described: &Json) -> BTreeMap<ValuePath, Place> {
        let mut pruned = BTreeMap::new();
        for (path, field) in self.found.iter().filter(|(path, field)| field.is_read && !self.is_assigned(path)) {
            let Slot::Pruned(length) = schema::slot(described, path) else { continue };
            let top = ValuePath(path.0[..length].to_vec());
            let holder = ValuePath(path.0[..length - 1].to_vec());
            let is_in_map =
                matches!(schema::slot(described, &holder), Slot::Described(holder) if holder["type"] == "object");
            let is_settable =
                is_in_map && values::as_users_write(path, &self.defaults) == *path && !self.subject.is_overridden(path);
            let is_leaf = self.at_or_below(path).nth(1).is_none();
            if let Some(place) = field.site.as_ref().and_then(|site| self.sources.site(site))
                && is_settable
                && is_leaf
                && path.keys().all(|key| key != MADE_UP)
                && !self.is_read_in_vain(field)
            {
                pruned.entry(top).or_insert(place);
            }
        }
        pruned
    }
}
