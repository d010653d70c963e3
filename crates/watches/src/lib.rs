//! Reads `watches.yaml`, which says which chart, role or playbook serves which kind.

mod ansible;
mod cluster_operator;
mod entry;
mod environment;
mod needs;
mod renamed;
mod rollout;
mod rules;
mod source;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use opwright_chart::Chart;
use opwright_manifest::Rules;
use opwright_manifest::{PatchPoint, PodPaths, Selector};
use opwright_yaml::{Diagnostic, Span};
use serde_json::{Map, Value as Json};

pub use ansible::{ANSIBLE_HOME, AnsibleWatch, Content, Finalizer};
pub use cluster_operator::ClusterOperator;
use entry::Reader;
pub use needs::Need;
pub use renamed::{Moved, Rename, rename};
pub use rollout::{Batch, Rollout};
use source::Source;

/// The key of the values that holds the administrator's settings.
pub const SETTINGS: &str = "settings";

/// Each file of a project, by its path from the project's folder.
pub type Files<'a> = [(&'a str, &'a [u8])];

/// An entry that names a chart.
#[derive(Clone)]
pub struct Watch {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub chart: Arc<Chart>,
    pub chart_path: PathBuf,
    pub selector: Selector,
    pub reconcile_period: Option<Duration>,
    pub watch_dependent_resources: bool,
    /// Expanded and parsed; they win over a resource's spec.
    pub override_values: Map<String, Json>,
    /// The keys as they are written, for Events.
    pub override_keys: Vec<String>,
    /// The overrides hold [`SETTINGS`], to which a resource may add nothing.
    pub has_settings: bool,
    /// Dotted paths of values that are named like secrets and are none.
    pub public_fields: Vec<String>,
    /// Old paths of the spec, each with the path that took its place.
    pub renamed: Vec<Rename>,
    /// What must be ready before a resource gets a new revision.
    pub needs: Vec<Need>,
    pub rollout: Rollout,
    pub reach: Reach,
    pub rules: Arc<Rules>,
    pub patch_points: Vec<PatchPoint>,
    /// The name of a template that the chart defines.
    pub status_template: Option<String>,
    pub pod_paths: PodPaths,
    pub cluster_operator: Option<ClusterOperator>,
    /// False where `spec.podOverrides` is a value of the chart's own.
    pub spec_has_pod_overrides: bool,
}

impl Watch {
    /// Which resources it serves.
    pub fn selection(&self) -> Selection {
        let Self { group, version, kind, selector, .. } = self;
        Selection { group: group.clone(), version: version.clone(), kind: kind.clone(), selector: selector.clone() }
    }
}

/// Which resources an entry serves.
#[derive(Clone)]
pub struct Selection {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub selector: Selector,
}

/// Where a resource's children, lookups and references may lie. A chart's watch that does not say has `Cluster`, but
/// for what the resource's values steer there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Cluster,
    Namespace,
}

/// The entries of one file.
#[derive(Default)]
pub struct Watches {
    /// Those with a chart.
    pub entries: Vec<Watch>,
    pub ansible: Vec<AnsibleWatch>,
    pub warnings: Vec<Diagnostic>,
}

/// `Display` is one line, and `report` is the form for a terminal.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {source}", file.display())]
    Read { file: PathBuf, source: io::Error },
    #[error("{}", .0.summary())]
    Invalid(#[from] Diagnostic),
    #[error("{place}: cannot load the chart in {}: {source}", path.display())]
    Chart { place: String, path: PathBuf, source: Box<opwright_chart::Error> },
}

impl Error {
    /// The error with the lines of the file that it is about.
    pub fn report(&self) -> String {
        match self {
            Self::Read { .. } => self.to_string(),
            Self::Invalid(diagnostic) => diagnostic.to_string(),
            Self::Chart { source, .. } => source.report(),
        }
    }
}

/// What the file's relative paths and variables refer to.
pub struct Surroundings<'a> {
    pub working_folder: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

/// Loads the file with this process's working folder and environment.
pub fn load(file: &Path) -> Result<Watches, Error> {
    load_with(file, &Surroundings { working_folder: Path::new(""), variable: &|name| std::env::var(name).ok() })
}

/// Loads the file with the given working folder and variables.
pub fn load_with(file: &Path, surroundings: &Surroundings) -> Result<Watches, Error> {
    let bytes = std::fs::read(file).map_err(|source| Error::Read { file: file.to_owned(), source })?;
    read(file, &bytes, surroundings, None)
}

/// Loads a project that is part of the program. `folder` is what messages call it.
pub fn load_embedded(folder: &str, files: &Files, variable: &dyn Fn(&str) -> Option<String>) -> Result<Watches, Error> {
    const NAME: &str = "watches.yaml";
    let file = Path::new(folder).join(NAME);
    let Some((_, bytes)) = files.iter().find(|(path, _)| *path == NAME) else {
        return Err(Error::Read { file, source: io::ErrorKind::NotFound.into() });
    };
    read(&file, bytes, &Surroundings { working_folder: Path::new(folder), variable }, Some(files))
}

/// Reads the value of an entry's `renamed` alone, which needs no chart. `node` is a part of the file's `text`.
pub fn read_renames(file: &str, text: &str, node: &opwright_yaml::Node) -> Result<Vec<Rename>, Diagnostic> {
    Source::new(file, text).renames(node)
}

fn read(file: &Path, bytes: &[u8], surroundings: &Surroundings, embedded: Option<&Files>) -> Result<Watches, Error> {
    let name = file.display().to_string();
    let text = opwright_yaml::decode(bytes).map_err(|bad| bad.diagnostic(&name, &String::from_utf8_lossy(bytes)))?;
    let mut source = Source::new(&name, &text);
    let documents = opwright_yaml::parse(&text).map_err(|bad| bad.diagnostic(&name, &text))?;
    let mut documents = documents.iter().filter(|document| !document.is_null());
    let nodes = match documents.next() {
        Some(list) => source.list(list, "a list of watches, each starting with `- `")?,
        None => &[],
    };
    if nodes.is_empty() {
        return Err(source.error(Span::default(), "the file lists no watches").into());
    }
    for ignored in documents {
        source.warn(ignored.span, "only the first document is read", Some("remove the `---` above".to_owned()));
    }

    let mut reader = Reader::new(source, file.parent().unwrap_or(file), surroundings, embedded);
    let (mut watches, mut lines, mut front_ends) = (Watches::default(), HashMap::new(), HashMap::new());
    for node in nodes {
        let (is_ansible, line) = (ansible::is_ansible(node), node.span.line(&text));
        let Selection { group, version, kind, .. } = if is_ansible {
            watches.ansible.push_mut(reader.read_ansible(node)?).selection.clone()
        } else {
            watches.entries.push_mut(reader.read(node)?).selection()
        };
        let refuse = |message| Err(reader.source.error(node.span, message).into());
        if let Some(earlier) = lines.insert([&group, &version, &kind].map(String::clone), line) {
            return refuse(format!("line {earlier} already watches {kind} in {version}"));
        }
        // Every version shows the same resources, and two front ends cannot agree on who serves which.
        if front_ends.insert([&group, &kind].map(String::clone), is_ansible) == Some(!is_ansible) {
            return refuse(format!("{kind} cannot be served by both a chart and Ansible"));
        }
    }
    Ok(Watches { warnings: reader.source.into_warnings(), ..watches })
}
