//! Picks objects of a release, for the rules of a watch entry.

use serde::Serialize;

use crate::ObjectId;
use crate::shape::glob;

/// What is not given matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Matcher {
    pub group: Option<String>,
    pub kind: Option<String>,
    /// A pattern.
    pub name: Option<String>,
    /// A pattern for the path below `templates/`.
    pub template: Option<String>,
}

impl Matcher {
    /// `source` is the file that made the object, such as `chart/templates/service.yaml`.
    pub fn matches(&self, id: &ObjectId, source: &str) -> bool {
        let template = source.split_once("/templates/").map_or(source, |(_, below)| below);
        self.group.as_ref().is_none_or(|group| *group == id.group)
            && self.kind.as_ref().is_none_or(|kind| *kind == id.kind)
            && self.name.as_ref().is_none_or(|pattern| glob::matches(pattern, &id.name))
            && self.template.as_ref().is_none_or(|pattern| glob::matches(pattern, template))
    }
}
