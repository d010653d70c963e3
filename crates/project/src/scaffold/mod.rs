//! Starts a project and adds kinds to it, in Operator SDK's layout.

mod ansible;
mod api;
mod comments;
mod crd;
mod defaults;
mod entry;
mod evolve;
#[cfg(test)]
mod evolve_tests;
mod field;
mod json_schema;
mod merge;
mod registers;
mod required;
mod rewrite;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use opwright_chart::{Chart, Shipped, Tape};
use opwright_manifest::names::{is_label, is_subdomain};
use opwright_manifest::{ObjectId, items, text};
use serde_json::json;

use api::Api;
use entry::Entry;
use field::Field;

use crate::files::{Changes, parse_yaml, read_text, within};
use crate::project::{CHARTS_FOLDER, LONGEST_NAME, PROJECT_FILE, WATCHES_FILE, name_of_folder};
use crate::rights::is_cluster_scoped;
use crate::trial::{self, RELEASE_NAME, RELEASE_NAMESPACE, Trial};
use crate::{Error, Json, Map};

const STARTER_FILES: [(&str, &str); 3] = [
    ("values.yaml", include_str!("starter/values.yaml")),
    ("templates/deployment.yaml", include_str!("starter/templates/deployment.yaml")),
    ("templates/service.yaml", include_str!("starter/templates/service.yaml")),
];
const WORKFLOW_FILE: &str = ".github/workflows/opwright.yml";
const MOST_SAMPLE_VALUES: usize = 6;

/// What is left out is taken from the project's kind that the rest fits, and else from the chart. A new kind without a
/// chart gets a small one.
#[derive(Clone, Default)]
pub struct NewApi {
    pub group: Option<String>,
    pub version: Option<String>,
    pub kind: Option<String>,
    /// A folder or a `.tgz`.
    pub chart: Option<PathBuf>,
    /// By default the project's.
    pub plugin: Option<Plugin>,
    /// The watch names a playbook that runs the role.
    pub with_playbook: bool,
}

/// What serves a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Plugin {
    #[default]
    Helm,
    Ansible,
}

impl Plugin {
    /// As `PROJECT` names it.
    fn layout(self) -> &'static str {
        match self {
            Self::Helm => "helm.sdk.operatorframework.io/v1",
            Self::Ansible => "ansible.sdk.operatorframework.io/v1",
        }
    }
}

/// What was made.
#[derive(Debug, Default)]
pub struct Scaffold {
    /// Files, and the chart's folder.
    pub paths: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Without `force`, nothing is written if that would replace a file.
pub fn init(
    folder: &Path,
    name: Option<&str>,
    domain: &str,
    plugin: Plugin,
    api: Option<&NewApi>,
    force: bool,
) -> Result<Scaffold, Error> {
    let name = name.map_or_else(|| name_of_folder(folder), str::to_owned);
    if !is_label(&name) || name.len() > LONGEST_NAME || !name.starts_with(char::is_alphabetic) {
        let expected = "at most 48 lower-case letters, digits and dashes, with a letter first";
        return Err(Error::BadName { what: "a project's name", given: name, expected });
    }
    if !is_subdomain(domain) {
        return Err(Error::BadName { what: "a domain", given: domain.into(), expected: "one such as example.com" });
    }
    let mut draft =
        Draft::new(folder, registers::new_project(&name, domain, plugin), registers::EMPTY_WATCHES.to_owned(), force);
    if let Some(api) = api {
        draft.add(api)?;
    }
    draft.changes.create(within(folder, WORKFLOW_FILE), include_str!("starter/workflow.yml").to_owned());
    draft.made.paths.push(within(folder, WORKFLOW_FILE));
    draft.write(Changes::create)
}

/// Adds a kind, or a version to a kind. With `force`, a kind's chart is replaced and its CRD follows the chart.
pub fn create_api(folder: &Path, api: &NewApi, force: bool) -> Result<Scaffold, Error> {
    let read = |name| match within(folder, name) {
        file if file.exists() => read_text(&file),
        file => Err(Error::NoProject(file)),
    };
    // Only a new kind needs the domain, so a project that was written by hand may lack this file.
    let project = if within(folder, PROJECT_FILE).exists() { read(PROJECT_FILE)? } else { String::new() };
    let mut draft = Draft::new(folder, project, read(WATCHES_FILE)?, force);
    draft.add(api)?;
    draft.write(Changes::edit)
}

struct Draft<'a> {
    folder: &'a Path,
    project: String,
    watches: String,
    force: bool,
    changes: Changes,
    /// The new text of each CRD's or sample's file that is edited.
    rewrites: BTreeMap<PathBuf, String>,
    made: Scaffold,
}

impl<'a> Draft<'a> {
    fn new(folder: &'a Path, project: String, watches: String, force: bool) -> Self {
        let (changes, rewrites, made) = Default::default();
        Self { folder, project, watches, force, changes, rewrites, made }
    }

    fn add(&mut self, request: &NewApi) -> Result<(), Error> {
        let [project_file, watches_file] = [PROJECT_FILE, WATCHES_FILE].map(|name| within(self.folder, name));
        let settings = parse_yaml(&project_file, &self.project)?;
        let (domain, watches) = (text(&settings["domain"]), Entry::all(&watches_file, &self.watches)?);
        let given = request.chart.as_deref().map(Chart::load).transpose()?;
        if let Some(entry) = Entry::meant(self.folder, &watches, request, domain, given.as_ref())? {
            return self.change(request, &entry, domain, given);
        }
        if self.project.is_empty() && !project_file.exists() {
            return Err(Error::NoProject(project_file));
        }
        let is_ansible_project = settings["layout"].to_string().contains(Plugin::Ansible.layout());
        if request.plugin.map_or(is_ansible_project, |plugin| plugin == Plugin::Ansible) {
            return self.add_role(request, domain);
        }
        let api = Api::new(request, domain, given.as_ref().map(Chart::name))?;
        let group = api.full_group();
        if watches.iter().any(|other| other.text("group") == group && other.text("kind") == api.kind) {
            return Err(Error::unusable(&watches_file, format!("{} is watched already, with another chart", api.kind)));
        }
        match given.zip(request.chart.as_deref()) {
            Some((chart, source)) => self.add_chart(&api, &chart, source),
            None => {
                let starter = starter_chart(&api.kind.to_lowercase())?;
                self.add_chart(&api, &Chart::load(starter.path())?, starter.path())
            }
        }
    }

    fn add_chart(&mut self, api: &Api, chart: &Chart, source: &Path) -> Result<(), Error> {
        let [project_file, watches_file] = [PROJECT_FILE, WATCHES_FILE].map(|name| within(self.folder, name));
        let chart_folder = format!("{CHARTS_FOLDER}/{}", chart.name());
        let values = self.take_chart(chart, source, within(self.folder, &chart_folder))?;
        self.define(api, &Entry::default(), chart, &values)?;
        let (spec, outside) = self.try_out(chart, &values);
        let sample = json!({
            "apiVersion": api.api_version(),
            "kind": api.kind,
            "metadata": {"name": format!("{:.46}-sample", api.kind.to_lowercase())},
            "spec": spec,
        });
        let hint = format!("# `kubectl explain {}.spec` lists the other values.\n", api.kind.to_lowercase());
        self.create(&api.sample_file(), hint + &opwright_yaml::from_json(&sample));
        self.watches =
            registers::watches_with(&watches_file, &self.watches, api, ("chart", &chart_folder), outside.as_deref())?;
        self.project = registers::project_with(&project_file, &self.project, api)?;
        Ok(())
    }

    /// For a kind that is watched already. Its role and samples stay, and so does its chart unless another is `given`.
    fn change(&mut self, request: &NewApi, entry: &Entry, domain: &str, given: Option<Chart>) -> Result<(), Error> {
        let api = entry.api(request, domain)?;
        let refuse = |how| {
            let cause = format!("{} is watched already, {how}", api.kind);
            Err(Error::unusable(&within(self.folder, WATCHES_FILE), cause))
        };
        match (entry.chart(), request.plugin) {
            (None, Some(Plugin::Helm)) => return refuse("with Ansible"),
            (Some(_), Some(Plugin::Ansible)) => return refuse("with a chart"),
            (None, _) if request.with_playbook && entry.text("playbook").is_empty() => {
                return refuse("with no playbook");
            }
            (None, _) => self.define_for_role(&api, entry)?,
            (Some(path), _) => {
                let own = within(self.folder, &path);
                let source = request.chart.as_deref().unwrap_or(&own);
                let chart = given.map_or_else(|| Chart::load(source), Ok)?;
                let is_in_project = path.components().all(|part| matches!(part, Component::Normal(_)));
                let is_replaceable =
                    is_in_project && !own.is_file() && entry.has_chart_named(self.folder, chart.name());
                if !is_replaceable && !is_same_place(source, &own) {
                    return refuse("with another chart");
                }
                let values = self.take_chart(&chart, source, own.clone())?;
                self.define(&api, entry, &chart, &values)?;
            }
        }
        if !self.project.is_empty() {
            self.project = registers::project_with(&within(self.folder, PROJECT_FILE), &self.project, &api)?;
        }
        self.follow_version(entry, &api)
    }

    /// Copies the chart to `target` unless it is there, and gives its values.
    fn take_chart(&mut self, chart: &Chart, source: &Path, target: PathBuf) -> Result<Field, Error> {
        let Shipped { files, warnings, .. } = Shipped::read(source, &[])?;
        self.made.warnings.extend(warnings);
        chart.check_installable()?;
        let values = crd::values_of(chart, &files, source)?;
        if !is_same_place(source, &target) {
            let earlier = opwright_chart::replaceable_files(&target).unwrap_or_default();
            earlier.into_iter().for_each(|path| self.changes.remove(target.join(path)));
            files.into_iter().for_each(|(path, content)| self.changes.create(target.join(path), content));
            self.made.paths.push(target);
        }
        Ok(values)
    }

    /// Writes the kind's CRD, or updates the one that the project has.
    fn define(&mut self, api: &Api, entry: &Entry, chart: &Chart, values: &Field) -> Result<(), Error> {
        let written = self.find_crd(api, entry)?;
        let versions = written.iter().flat_map(|crd| items(&crd.object["spec"]["versions"]));
        let others = versions.filter(|version| version["name"] != *api.version).count();
        let (definition, cut_at) = crd::define(api, chart, &crd::spec_of(chart, values, entry), others + 1);
        self.made.warnings.extend(cut_at.map(|depth| {
            format!("to stay small enough for `kubectl apply`, the CRD describes values to a depth of {depth}; deeper ones are kept unchecked")
        }));
        if let Some(written) = written {
            return self.update_crd(&written, api, entry, Some(&definition));
        }
        self.create(&api.crd_file(), opwright_yaml::from_json(&definition));
        self.keep_base(&definition, api);
        Ok(())
    }

    /// Gives a sample's spec that renders as the defaults do, and something that they need outside the namespace.
    fn try_out(&mut self, chart: &Chart, values: &Field) -> (Map, Option<String>) {
        let mut tape = Tape::default();
        let by_default = match trial::render(chart, &Map::new(), &mut tape) {
            Ok(trial) => trial,
            Err(error) => {
                self.made
                    .warnings
                    .push(format!("the chart does not render with its defaults, so fill in the sample: {error}"));
                return (Map::new(), None);
            }
        };
        // Texts stay out, as some are passwords.
        let defaults = values.fields.iter().filter_map(|(key, field)| Some((key.clone(), field.default.clone()?)));
        let (numbers, others): (Vec<_>, Vec<_>) = defaults.partition(|(_, value)| value.is_i64());
        let switches = others.into_iter().filter(|(_, value)| value.is_boolean());
        let spec = numbers.into_iter().chain(switches).take(MOST_SAMPLE_VALUES).collect();
        // A number is a float to the chart where it is a default, and an integer where a resource gives it.
        let is_harmless = trial::render(chart, &spec, &mut tape).is_ok_and(|trial| trial.objects == by_default.objects);
        (if is_harmless { spec } else { Map::new() }, needed_outside(&by_default))
    }

    fn create(&mut self, path: &str, content: String) {
        self.changes.create(within(self.folder, path), content);
        self.made.paths.push(within(self.folder, path));
    }

    fn write(mut self, put: fn(&mut Changes, PathBuf, String)) -> Result<Scaffold, Error> {
        for (file, text) in self.rewrites {
            self.changes.edit(file.clone(), text);
            self.made.paths.push(file);
        }
        let registers = [(WATCHES_FILE, self.watches), (PROJECT_FILE, self.project)];
        for (name, content) in registers.into_iter().filter(|(_, content)| !content.is_empty()) {
            put(&mut self.changes, within(self.folder, name), content);
            self.made.paths.push(within(self.folder, name));
        }
        self.changes.write(self.force)?;
        Ok(self.made)
    }
}

fn is_same_place(one: &Path, other: &Path) -> bool {
    one.canonicalize().ok() == other.canonicalize().ok()
}

fn needed_outside(trial: &Trial) -> Option<String> {
    let defines_cluster_kind = |id: &ObjectId| {
        let is_its_crd = |crd: &&Json| crd["spec"]["group"] == *id.group && crd["spec"]["names"]["kind"] == *id.kind;
        trial.objects.iter().chain(&trial.crds).find(is_its_crd).is_some_and(|crd| crd["spec"]["scope"] == "Cluster")
    };
    let is_outside = |id: &ObjectId| {
        !["", RELEASE_NAMESPACE].contains(&id.namespace.as_str())
            || is_cluster_scoped(&id.group, &id.kind)
            || defines_cluster_kind(id)
    };
    let made = trial.objects.iter().map(ObjectId::of).find(is_outside).map(|id| format!("the {id}"));
    let looked_up =
        trial.lookups.iter().find(|id| id.namespace != RELEASE_NAMESPACE).map(|id| format!("to look up {}", id.kind));
    made.or(looked_up).map(|what| what.replace(RELEASE_NAME, "<name>").replace(RELEASE_NAMESPACE, "<namespace>"))
}

fn starter_chart(name: &str) -> Result<tempfile::TempDir, Error> {
    let description = opwright_yaml::from_json(&json!({"apiVersion": "v2", "name": name, "version": "0.1.0"}));
    let write = || {
        let folder = tempfile::tempdir()?;
        fs::create_dir(folder.path().join("templates"))?;
        let mut files = STARTER_FILES.into_iter().chain([("Chart.yaml", description.as_str())]);
        files.try_for_each(|(path, content)| fs::write(folder.path().join(path), content)).map(|()| folder)
    };
    write().map_err(Error::writing(&std::env::temp_dir()))
}
