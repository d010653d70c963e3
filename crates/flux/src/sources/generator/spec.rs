//! An ArtifactGenerator's spec, and the files that it makes of its sources'. No cluster is asked.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use opwright_cluster::Name;
use opwright_manifest::names::is_subdomain;
use opwright_source::{CopyOperation, Strategy, Tree};
use regex::Regex;
use serde::Deserialize;

use crate::common::namespace_or;
use crate::sources::{SourceKind, SourceRef};

const MOST_ARTIFACTS: usize = 5_000;
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([A-Za-z_][A-Za-z0-9_]*)\}").unwrap());

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Generator {
    sources: Vec<Input>,
    /// Each folder that it matches gives the artifacts once more, with their placeholders filled in.
    #[serde(default)]
    path_pattern: String,
    artifacts: Vec<Output>,
}

#[derive(Deserialize)]
struct Input {
    alias: String,
    kind: String,
    name: String,
    #[serde(default)]
    namespace: String,
}

#[derive(Clone, Deserialize)]
pub(super) struct Output {
    pub name: String,
    /// The alias of the source whose revision it takes.
    pub revision: Option<String>,
    copy: Vec<Operation>,
}

#[derive(Clone, Deserialize)]
struct Operation {
    from: String,
    to: String,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde(default)]
    strategy: Strategy,
}

/// Matches whatever the template can stand for, with a group for each placeholder.
fn matcher(template: &str) -> Result<Regex, String> {
    let literals = Vec::from_iter(PLACEHOLDER.split(template).map(regex::escape));
    Regex::new(&format!("^{}$", literals.join("([^/]+)"))).map_err(|error| error.to_string())
}

fn fill(template: &str, values: &BTreeMap<&str, &str>) -> Result<String, String> {
    let filled = values.iter().fold(template.to_owned(), |text, (name, it)| text.replace(&format!("{{{name}}}"), it));
    match filled.contains(['{', '}']) {
        true => Err(format!("{template} has a placeholder that spec.pathPattern lacks")),
        false => Ok(filled),
    }
}

impl Generator {
    /// In the order of the spec.
    pub fn inputs(&self, own: &Name) -> Result<Vec<SourceRef>, String> {
        let mut aliases = HashSet::new();
        if let Some(Input { alias, .. }) = self.sources.iter().find(|input| !aliases.insert(&input.alias)) {
            return Err(format!("spec.sources has the alias {alias} twice"));
        }
        let source = |Input { kind, name, namespace, .. }: &Input| {
            let known = SourceKind::named(kind).filter(|kind| *kind != SourceKind::HelmRepository);
            let kind = known.ok_or_else(|| format!("spec.sources: the kind {kind} is not supported"))?;
            Ok(SourceRef { kind, name: Name::new(namespace_or(namespace, own), name) })
        };
        self.sources.iter().map(source).collect()
    }

    /// The names that are known without the sources' files.
    pub fn fixed_names(&self) -> impl Iterator<Item = &String> {
        self.artifacts.iter().map(|output| &output.name).filter(|name| !name.contains('{'))
    }

    pub fn may_make(&self, name: &str) -> bool {
        let fits = |template: &String| template.contains('{') && matcher(template).is_ok_and(|it| it.is_match(name));
        self.artifacts.iter().any(|output| output.name == name || fits(&output.name))
    }

    /// Takes `@alias/path` apart: the position of the source among the inputs, and the path.
    pub fn locate<'p>(&self, place: &'p str) -> Result<(usize, &'p str), String> {
        let (alias, path) = place.split_once('/').unwrap_or((place, ""));
        let position = self.sources.iter().position(|input| alias.strip_prefix('@') == Some(&input.alias));
        position
            .map(|position| (position, path))
            .ok_or_else(|| format!("{place} starts with no @alias of spec.sources"))
    }

    /// `trees` are those of the inputs.
    pub fn outputs(&self, trees: &[Tree]) -> Result<Vec<Output>, String> {
        let outputs = if self.path_pattern.is_empty() { self.artifacts.clone() } else { self.expand(trees)? };
        let mut names = HashSet::new();
        for Output { name, .. } in &outputs {
            if !is_subdomain(name) {
                return Err(format!("{name:?} cannot be the name of an artifact"));
            }
            if !names.insert(name) {
                return Err(format!("two artifacts have the name {name}"));
            }
        }
        Ok(outputs)
    }

    fn expand(&self, trees: &[Tree]) -> Result<Vec<Output>, String> {
        let (position, pattern) = self.locate(&self.path_pattern)?;
        let names = Vec::from_iter(PLACEHOLDER.captures_iter(pattern).map(|found| found.extract::<1>().1[0]));
        let (matcher, mut outputs) = (matcher(pattern)?, Vec::new());
        for found in trees[position].folders().into_iter().filter_map(|folder| matcher.captures(folder)) {
            let values = names.iter().copied().zip(found.iter().skip(1).flatten().map(|it| it.as_str())).collect();
            for mut output in self.artifacts.iter().cloned() {
                output.name = fill(&output.name, &values)?.to_lowercase();
                for operation in &mut output.copy {
                    (operation.from, operation.to) = (fill(&operation.from, &values)?, fill(&operation.to, &values)?);
                }
                outputs.push(output);
            }
            if outputs.len() > MOST_ARTIFACTS {
                return Err(format!("spec.pathPattern gives more than {MOST_ARTIFACTS} artifacts"));
            }
        }
        Ok(outputs)
    }

    /// The files of one artifact. `scratch` is a folder for temporary files.
    pub fn assemble(&self, output: &Output, trees: &[Tree], scratch: &Path) -> Result<Tree, String> {
        let mut tree = Tree::default();
        for operation in &output.copy {
            let (position, from) = self.locate(&operation.from)?;
            let to = operation.to.strip_prefix("@artifact/");
            let to = to.ok_or_else(|| format!("{} does not start with @artifact/", operation.to))?;
            let copy = CopyOperation { from, to, exclude: &operation.exclude, strategy: operation.strategy };
            let copied = tree.copy(&trees[position], &copy, scratch);
            copied.map_err(|error| format!("cannot copy {} to {}: {error}", operation.from, operation.to))?;
        }
        tree.ignore_clutter().map_err(|error| error.to_string())?;
        Ok(tree)
    }
}
