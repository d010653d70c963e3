//! Reads an entry of `watches.yaml` that names an Ansible role or playbook.

use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use opwright_manifest::{POD_OVERRIDES_FIELD, PodPaths, parse_duration};
use opwright_yaml::{Diagnostic, Node, NodeKind};
use serde_json::{Map, Value as Json};

use super::entry::Reader;
use super::source::Fields;
use super::{Reach, Selection, environment};

const KEYS: [&str; 22] = [
    "group",
    "version",
    "kind",
    "role",
    "playbook",
    "vars",
    "finalizer",
    "selector",
    "reconcilePeriod",
    "watchDependentResources",
    "watchClusterScopedResources",
    "watchAnnotationsChanges",
    "manageStatus",
    "snakeCaseParameters",
    "markUnsafe",
    "maxRunnerArtifacts",
    "blacklist",
    "runTimeout",
    "reach",
    "podPaths",
    "specPodOverrides",
    "clusterOperator",
];

const GUARDS: [&str; 6] = ["reach", "selector", "vars", "finalizer", "podPaths", "specPodOverrides"];

/// The working folder of an operator's image, which many projects spell out.
pub const ANSIBLE_HOME: &str = "/opt/ansible";
const DEFAULT_ARTIFACTS: usize = 20;
/// What Ansible looks for beside a playbook, or in the working folder.
const CUSTOMARY: [&str; 12] = [
    "action_plugins",
    "ansible.cfg",
    "files",
    "filter_plugins",
    "group_vars",
    "library",
    "lookup_plugins",
    "module_utils",
    "playbooks",
    "roles",
    "templates",
    "vars",
];

/// An entry that names a role or playbook.
#[derive(Clone)]
pub struct AnsibleWatch {
    pub selection: Selection,
    /// `file:line`
    pub place: String,
    pub content: Content,
    /// They win over a resource's spec.
    pub vars: Map<String, Json>,
    pub finalizer: Option<Finalizer>,
    pub reconcile_period: Option<Duration>,
    pub run_timeout: Option<Duration>,
    pub watch_dependent_resources: bool,
    pub watch_cluster_scoped: bool,
    pub watch_annotations: bool,
    pub manages_status: bool,
    pub snake_case: bool,
    pub marks_unsafe: bool,
    pub max_artifacts: usize,
    /// Groups and kinds that are not watched.
    pub blacklist: Vec<(String, String)>,
    pub reach: Reach,
    pub pod_paths: PodPaths,
    pub cluster_operator: Option<crate::ClusterOperator>,
    /// False where `spec.podOverrides` is a variable of the role's own.
    pub spec_has_pod_overrides: bool,
    /// The project's files and folders that a run may read, apart from `collections`. The paths are absolute.
    pub sources: Vec<PathBuf>,
}

/// What Ansible runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Playbook(PathBuf),
    /// A name for Ansible to find, or an absolute path.
    Role(String),
}

#[derive(Clone)]
pub struct Finalizer {
    pub name: String,
    /// By default the watch's own.
    pub content: Option<Content>,
    pub vars: Map<String, Json>,
}

impl AnsibleWatch {
    pub fn contents(&self) -> impl Iterator<Item = &Content> {
        [&self.content].into_iter().chain(self.finalizer.iter().flat_map(|finalizer| &finalizer.content))
    }
}

impl Content {
    /// The folder of a role that is named by its path, where the roles that it uses will be too.
    pub fn roles_folder(&self) -> Option<PathBuf> {
        let Self::Role(role) = self else { return None };
        Path::new(role).parent().filter(|folder| folder.is_absolute()).map(Path::to_owned)
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Playbook(file) => write!(f, "the playbook {}", file.display()),
            Self::Role(role) => write!(f, "the role {role}"),
        }
    }
}

pub(super) fn is_ansible(entry: &Node) -> bool {
    let mut fields = entry.as_map().into_iter().flatten();
    fields.any(|field| ["role", "playbook"].iter().any(|key| key.eq_ignore_ascii_case(&field.key)))
}

impl Reader<'_> {
    pub(super) fn read_ansible(&mut self, written: &Node) -> Result<AnsibleWatch, Diagnostic> {
        let mut node = written.clone();
        self.expand(&mut node);
        if let Some(chart) = node.get("chart") {
            return Err(self.source.error(chart.span, "expected a chart, or a role or playbook, not both"));
        }
        let fields = self.entry_fields(&node, &KEYS, &GUARDS)?;
        let (version, kind) = (self.source.required(&fields, "version")?.0, self.source.required(&fields, "kind")?.0);
        let (group, selector) = (self.group(&fields)?, self.optional(&fields, "selector", Self::selector)?);
        let flag = |key| fields.get(key).map(|node| self.source.flag(node)).transpose();
        let spec_overrides = flag("specPodOverrides")?;
        let mut watch = AnsibleWatch {
            selection: Selection { group, version, kind, selector },
            place: self.source.place(node.span),
            content: self
                .content(&fields)?
                .ok_or_else(|| self.source.error(node.span, "`role` or `playbook` is empty"))?,
            watch_dependent_resources: flag("watchDependentResources")?.unwrap_or(true),
            watch_cluster_scoped: flag("watchClusterScopedResources")?.unwrap_or(false),
            watch_annotations: flag("watchAnnotationsChanges")?.unwrap_or(false),
            manages_status: flag("manageStatus")?.unwrap_or(true),
            snake_case: flag("snakeCaseParameters")?.unwrap_or(true),
            marks_unsafe: flag("markUnsafe")?.unwrap_or(true),
            vars: self.optional(&fields, "vars", Self::vars)?,
            finalizer: self.optional(&fields, "finalizer", Self::finalizer)?,
            reconcile_period: self.optional(&fields, "reconcilePeriod", Self::period)?,
            run_timeout: self.optional(&fields, "runTimeout", Self::timeout)?,
            max_artifacts: self.optional(&fields, "maxRunnerArtifacts", Self::count)?.unwrap_or(DEFAULT_ARTIFACTS),
            blacklist: self.optional(&fields, "blacklist", Self::blacklist)?,
            reach: self.optional(&fields, "reach", Self::reach)?,
            pod_paths: self.optional(&fields, "podPaths", Self::pod_paths)?,
            cluster_operator: self.cluster_operator(&fields, "")?,
            spec_has_pod_overrides: true,
            sources: Vec::new(),
        };
        watch.sources = self.sources(&watch);
        watch.spec_has_pod_overrides =
            spec_overrides.unwrap_or_else(|| !watch.sources.iter().any(|path| reads_overrides(path, 8)));
        Ok(watch)
    }

    /// ansible-operator expands variables in the file's text. Doing it in each value keeps a variable's text from
    /// changing the file's structure.
    fn expand(&self, node: &mut Node) {
        match &mut node.kind {
            NodeKind::List(members) => members.iter_mut().for_each(|member| self.expand(member)),
            NodeKind::Map(entries) => entries.iter_mut().for_each(|entry| self.expand(&mut entry.value)),
            NodeKind::Scalar(value) => {
                let Some(written) = value.as_str().filter(|written| written.contains('$')) else { return };
                let variable = |name: &str| (self.surroundings.variable)(name).or_else(|| Some(format!("${{{name}}}")));
                let text = environment::expand(written, &variable).0;
                let typed = opwright_yaml::to_json(&text).ok().filter(|typed| typed.is_boolean() || typed.is_number());
                *value = typed.filter(|_| self.source.is_plain(node.span)).unwrap_or_else(|| text.into());
            }
        }
    }

    fn content(&self, fields: &Fields) -> Result<Option<Content>, Diagnostic> {
        let given = |key| fields.get(key).filter(|node| node.as_str() != Some(""));
        if let Some(node) = given("playbook") {
            let written = self.source.text(node)?;
            let missing = || {
                let error = self.source.error(node.span, format!("there is no playbook at {written}"));
                error.help("the path starts at the working folder, or at this file's folder")
            };
            return self.find(&written).map(|file| Some(Content::Playbook(file))).ok_or_else(missing);
        }
        // A role that is missing is reported by its runs, as only Ansible knows every place to look.
        let Some(role) = given("role").map(|node| self.source.text(node)).transpose()? else { return Ok(None) };
        let folder = role.contains('/').then(|| self.find(&role).or_else(|| self.find(&format!("roles/{role}"))));
        Ok(Some(Content::Role(folder.flatten().map_or(role, |folder| folder.display().to_string()))))
    }

    fn find(&self, written: &str) -> Option<PathBuf> {
        let relative = Path::new(written).strip_prefix(ANSIBLE_HOME).unwrap_or(Path::new(written));
        let places = [self.surroundings.working_folder.join(written), self.folder.join(relative)];
        path::absolute(places.into_iter().find(|place| place.exists())?).ok()
    }

    fn sources(&self, watch: &AnsibleWatch) -> Vec<PathBuf> {
        let project = path::absolute(self.folder.join(".")).unwrap_or_default();
        let named = watch.contents().filter_map(|content| match content {
            Content::Playbook(file) => {
                Some(file.parent().filter(|folder| !project.starts_with(folder)).unwrap_or(file).to_owned())
            }
            Content::Role(role) => {
                content.roles_folder().map(|folder| if project.starts_with(&folder) { role.into() } else { folder })
            }
        });
        let mut sources: Vec<_> =
            CUSTOMARY.iter().map(|name| project.join(name)).chain(named).filter(|path| path.exists()).collect();
        sources.sort();
        sources.dedup_by(|inner, outer| inner.starts_with(outer));
        sources
    }

    fn vars(&mut self, node: &Node) -> Result<Map<String, Json>, Diagnostic> {
        Ok(self.source.map(node)?.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect())
    }

    fn finalizer(&mut self, node: &Node) -> Result<Option<Finalizer>, Diagnostic> {
        let fields =
            self.source.guarded_fields(node, &["name", "role", "playbook", "vars"], &["role", "playbook", "vars"])?;
        let (name, content) = (self.source.required(&fields, "name")?.0, self.content(&fields)?);
        let vars = self.optional(&fields, "vars", Self::vars)?;
        if content.is_none() && vars.is_empty() {
            return Err(self.source.error(node.span, "a finalizer needs `role`, `playbook` or `vars`"));
        }
        Ok(Some(Finalizer { name, content, vars }))
    }

    fn timeout(&mut self, node: &Node) -> Result<Option<Duration>, Diagnostic> {
        parse_duration(&self.source.text(node)?)
            .map(Some)
            .map_err(|cause| self.source.error(node.span, cause.to_string()))
    }

    fn count(&mut self, node: &Node) -> Result<Option<usize>, Diagnostic> {
        self.source.text(node)?.parse().map(Some).map_err(|_| self.source.error(node.span, "expected a count"))
    }

    fn blacklist(&mut self, node: &Node) -> Result<Vec<(String, String)>, Diagnostic> {
        let listed = self.source.list(node, "a list of kinds, each with its group")?;
        let kind = |node| {
            let fields = self.source.fields(node, &["group", "version", "kind"])?;
            Ok((self.group(&fields)?, self.source.required(&fields, "kind")?.0))
        };
        listed.iter().map(kind).collect()
    }
}

/// Whether a file at or below the path, within `depth` levels, names the variable that `spec.podOverrides` would be.
fn reads_overrides(path: &Path, depth: usize) -> bool {
    if let Ok(entries) = fs::read_dir(path) {
        return depth > 0 && entries.flatten().any(|entry| reads_overrides(&entry.path(), depth - 1));
    }
    let is_code = path.extension().is_some_and(|ending| ["yml", "yaml", "j2"].iter().any(|known| ending == *known));
    let names_it = |text: String| {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let mut words = lines.flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
        words.any(|word| word == POD_OVERRIDES_FIELD || word == "pod_overrides")
    };
    is_code && path.is_file() && fs::read_to_string(path).is_ok_and(names_it)
}
