//! The cluster as one run of a chart's templates sees it.

use std::collections::BTreeSet;

use opwright_chart::{FieldLog, Lookup};
use opwright_manifest::{ObjectId, items};
use serde_json::Value as Json;

use crate::lookups::{Answer, Asker};
use crate::reach::Asked;

/// How a run's lookups differ from the cluster.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub hidden: Option<fn(&ObjectId) -> bool>,
    /// Values that are on their way to these keys of Secrets and ConfigMaps.
    pub data: Vec<(ObjectId, String, Json)>,
}

pub(crate) struct View<'a> {
    asker: &'a mut Asker,
    changes: &'a Changes,
    is_own: &'a dyn Fn(&Json) -> bool,
    /// A probe's output is thrown away, so it gets only the answers that a real run has had.
    is_probe: bool,
    tpl_text: Option<Box<[u8]>>,
    /// That of the latest lookup.
    log: Option<FieldLog>,
    pub asked: BTreeSet<Asked>,
}

impl<'a> View<'a> {
    /// `changes` hides only objects of which `is_own` holds.
    pub fn new(asker: &'a mut Asker, changes: &'a Changes, is_own: &'a dyn Fn(&Json) -> bool, is_probe: bool) -> Self {
        Self { asker, changes, is_own, is_probe, tpl_text: None, log: None, asked: BTreeSet::new() }
    }

    /// Returns false if the object is hidden.
    fn show(&self, object: &mut Json) -> bool {
        let id = ObjectId::of(object);
        for (_, key, value) in self.changes.data.iter().filter(|(changed, ..)| *changed == id) {
            object["data"][key] = value.clone();
        }
        !(self.changes.hidden.is_some_and(|hides| hides(&id)) && (self.is_own)(object))
    }
}

impl Lookup for View<'_> {
    fn lookup(&mut self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Answer {
        let asked = Asked::new(api_version, kind, namespace, name, self.tpl_text.take());
        let id = asked.id.clone();
        self.asked.insert(asked);
        let found = match self.is_probe {
            true => self.asker.answers.get(&(api_version.to_owned(), id.clone())).cloned().flatten(),
            false => self.asker.look_up(api_version, &id)?,
        };
        let Some(mut found) = found else { return Ok(None) };
        self.log = Some(self.asker.logs.entry((api_version.to_owned(), id.clone())).or_default().clone());
        if !is_list(&id) {
            return Ok(self.show(&mut found).then_some(found));
        }
        if let Some(members) = found["items"].as_array_mut() {
            members.retain_mut(|member| self.show(member));
        }
        Ok(Some(found))
    }

    fn field_log(&mut self) -> Option<FieldLog> {
        self.log.take()
    }

    fn run_aside(&mut self, work: &dyn Fn()) {
        self.asker.run_aside(work);
    }

    fn set_tpl_text(&mut self, text: Option<&[u8]>) {
        self.tpl_text = text.map(Into::into);
    }

    fn has_passed(&mut self, time: i64) -> bool {
        if self.is_probe { time <= self.asker.now } else { self.asker.has_passed(time) }
    }
}

pub(crate) fn is_list(id: &ObjectId) -> bool {
    id.name.is_empty() || id.name.starts_with('?')
}

/// Every object that lookups have found, by name or in a list.
pub(crate) fn found_by(asker: &Asker) -> impl Iterator<Item = &Json> {
    asker.answers.iter().flat_map(|((_, id), found)| match found {
        Some(list) if is_list(id) => items(&list["items"]),
        found => found.as_slice(),
    })
}
