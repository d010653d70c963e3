//! `needs`: the resources that must be ready before a resource gets a new revision.

use opwright_chart::{Chart, HelmVersion};
use opwright_manifest::names::is_subdomain;
use opwright_yaml::{Diagnostic, Node};
use serde_json::{Map, Value as Json};

use crate::source::Source;

const MOST_NAMES: usize = 32;

/// One entry of `needs`.
#[derive(Clone, Debug)]
pub struct Need {
    pub group: String,
    pub kind: String,
    /// The keys of the spec, joined by dots, that lead to a name or to a list of names.
    pub name_from: String,
    /// What the chart's own values have there.
    default: Json,
}

impl Need {
    /// The names of the resources that one with these values needs. The error quotes no value.
    pub fn names(&self, values: &Map<String, Json>) -> Result<Vec<String>, String> {
        let listed = match value_at(values, &self.name_from).unwrap_or(&self.default) {
            Json::Array(listed) => listed.as_slice(),
            single => std::slice::from_ref(single),
        };
        let given = listed.iter().filter(|name| !name.is_null() && *name != "");
        let names: Option<Vec<_>> =
            given.map(|name| name.as_str().filter(|name| is_subdomain(name)).map(str::to_owned)).collect();
        names.filter(|names| names.len() <= MOST_NAMES).ok_or_else(|| {
            format!("spec.{} must be the name of a resource, or a list of at most {MOST_NAMES} names", self.name_from)
        })
    }
}

fn value_at<'v>(values: &'v Map<String, Json>, path: &str) -> Option<&'v Json> {
    let mut keys = path.split('.');
    let first = values.get(keys.next()?)?;
    keys.try_fold(first, |inner, key| inner.get(key))
}

impl Source<'_> {
    /// `group` is that of the watch.
    pub(super) fn needs(&mut self, node: &Node, group: &str, chart: &Chart) -> Result<Vec<Need>, Diagnostic> {
        // A fault of the chart's values comes up at the first render, with its own file and line.
        let defaults = chart.merged_values(&Map::new(), HelmVersion::V3).unwrap_or_default();
        let mut needs = Vec::new();
        for node in self.list(node, "a list of kinds, each with `nameFrom`")? {
            let fields = self.strict_fields(node, &["group", "kind", "nameFrom"])?;
            let (path, span) = self.required(&fields, "nameFrom")?;
            let name_from = self.spec_path(&path, span)?;
            needs.push(Need {
                group: self.text_of(&fields, "group")?.unwrap_or_else(|| group.to_owned()),
                kind: self.required(&fields, "kind")?.0,
                default: defaults.as_object().and_then(|it| value_at(it, &name_from)).cloned().unwrap_or_default(),
                name_from,
            });
        }
        Ok(needs)
    }
}
