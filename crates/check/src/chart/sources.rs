//! From the names that a render uses to places in a chart's files.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use opwright_chart::{Chart, Error, Part, Site};
use opwright_explore::{Object, RELEASE_NAMESPACE};
use opwright_manifest::text;
use opwright_project::Document;
use opwright_yaml::Span;
use regex::Regex;

use crate::{Place, pattern};

pub(super) static DEFINITION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b(?:define|block)\s+["`]([^"`]+)"#));

pub(crate) struct Sources<'c> {
    pub parts: Vec<Part<'c>>,
    by_name: HashMap<String, usize>,
    /// The named templates.
    defined: HashSet<String>,
}

impl<'c> Sources<'c> {
    pub fn of(chart: &'c Chart) -> Self {
        let parts = chart.parts();
        let mut defined = HashSet::new();
        for part in parts.iter().filter(|part| part.is_template) {
            defined.extend(DEFINITION.captures_iter(&part.text()).map(|found| found[1].to_owned()));
        }
        Self {
            defined,
            by_name: parts.iter().enumerate().map(|(index, part)| (part.name.clone(), index)).collect(),
            parts,
        }
    }

    pub fn part(&self, name: &str) -> Option<&Part<'c>> {
        self.by_name.get(name).map(|&index| &self.parts[index])
    }

    pub fn defines(&self, name: &str) -> bool {
        self.defined.contains(name) || self.by_name.contains_key(name)
    }

    /// What is missing with this named template: its prefix if no template has that, as when a whole file is gone.
    pub fn missing_with<'n>(&self, name: &'n str) -> &'n str {
        let prefix = name.find('.').map(|dot| &name[..=dot]);
        prefix.filter(|prefix| !self.defined.iter().any(|other| other.starts_with(prefix))).unwrap_or(name)
    }

    pub fn line(&self, name: &str, line: usize) -> Option<Place> {
        self.part(name).map(|part| Place::of_line(file_of(part), &part.text(), line))
    }

    /// A rendered object, with places in its template. It keeps no namespace that only the release chose.
    pub fn document(&self, rendered: &Object) -> Option<Document> {
        let (part, mut object) = (self.part(&rendered.template)?, rendered.json.clone());
        if let Some(namespace) = object.pointer_mut("/metadata/namespace").filter(|name| **name == RELEASE_NAMESPACE) {
            namespace.take();
        }
        let source = part.text();
        let node = crate::input::outline(&source, &object);
        Some(Document { object, file: file_of(part).into(), source: source.into(), node, patches: Vec::new() })
    }

    /// The word at a site.
    pub fn site(&self, site: &Site) -> Option<Place> {
        let part = self.part(&site.file)?;
        let word = part
            .data
            .get(site.offset..)?
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"._$".contains(byte));
        Some(Place::new(file_of(part), &part.text(), Span::new(site.offset, site.offset + word.count())))
    }

    /// The line of a template that most likely wrote the field with these keys, in this object.
    pub fn field<'k>(&self, object: &Object, keys: impl Iterator<Item = &'k str>) -> Option<Place> {
        let (part, kind) = (self.part(&object.template)?, text(&object.json["kind"]));
        let text = part.text();
        let section = crate::input::section_of(&text, &object.json);
        let above = text[..section.start].lines().count();
        let lines: Vec<_> = text[section].lines().map(|line| line.trim_start_matches([' ', '-', '"'])).collect();
        let has_key = |line: &str, key: &str| line.strip_prefix(key).is_some_and(|rest| rest.starts_with([':', '"']));
        let of_kind = lines.iter().position(|line| has_key(line, "kind") && line.contains(kind)).unwrap_or(0);
        let mut at = of_kind;
        for key in keys {
            let from = if key == "apiVersion" { of_kind.saturating_sub(3) } else { at };
            at = lines.iter().skip(from).position(|line| has_key(line, key)).map_or(at, |further| from + further);
        }
        Some(Place::of_line(file_of(part), &text, above + at + 1))
    }
}

fn file_of(part: &Part) -> String {
    format!("{}/{}", part.origin, part.path)
}

/// An error's message without its place.
pub(super) fn cause(error: &Error) -> String {
    let message = error.to_string();
    let place = error.location().map(|(file, line)| format!("{file}:{line}: ")).unwrap_or_default();
    message.strip_prefix(&place).unwrap_or(&message).to_owned()
}
