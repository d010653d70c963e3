//! Starts a project and adds kinds to it, in Operator SDK's layout.

mod ansible;
mod api;
mod comments;
mod crd;
mod defaults;
mod field;
mod json_schema;
mod registers;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use opwright_chart::{Chart, Shipped, Tape};
use opwright_manifest::names::{is_label, is_subdomain};
use opwright_manifest::{ObjectId, text};
use serde_json::json;

use api::Api;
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
const MOST_SAMPLE_VALUES: usize = 6;

/// What is left out is taken from the chart. Without a chart, a small one is written.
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
        Draft::new(folder, registers::new_project(&name, domain, plugin), registers::EMPTY_WATCHES.to_owned());
    if let Some(api) = api {
        draft.add(api)?;
    }
    draft.write(Changes::create, force)
}

/// With `force`, the kind's chart, CRD and sample are written afresh.
pub fn create_api(folder: &Path, api: &NewApi, force: bool) -> Result<Scaffold, Error> {
    let read = |name| match within(folder, name) {
        file if file.exists() => read_text(&file),
        file => Err(Error::NoProject(file)),
    };
    let mut draft = Draft::new(folder, read(PROJECT_FILE)?, read(WATCHES_FILE)?);
    draft.add(api)?;
    draft.write(Changes::edit, force)
}

struct Draft<'a> {
    folder: &'a Path,
    project: String,
    watches: String,
    changes: Changes,
    made: Scaffold,
}

impl<'a> Draft<'a> {
    fn new(folder: &'a Path, project: String, watches: String) -> Self {
        Self { folder, project, watches, changes: Changes::default(), made: Scaffold::default() }
    }

    fn add(&mut self, request: &NewApi) -> Result<(), Error> {
        let [project_file, watches_file] = [PROJECT_FILE, WATCHES_FILE].map(|name| within(self.folder, name));
        let settings = parse_yaml(&project_file, &self.project)?;
        let is_ansible_project = settings["layout"].to_string().contains(Plugin::Ansible.layout());
        if request.plugin.map_or(is_ansible_project, |plugin| plugin == Plugin::Ansible) {
            return self.add_role(request, text(&settings["domain"]));
        }
        let api_for = |chart_name| Api::new(request, text(&settings["domain"]), chart_name);
        let starter;
        let source = match &request.chart {
            Some(source) => source.as_path(),
            None => {
                starter = starter_chart(&api_for(None)?.kind.to_lowercase())?;
                starter.path()
            }
        };
        let chart = Chart::load(source)?;
        let Shipped { files, warnings, .. } = Shipped::read(source, &[])?;
        self.made.warnings.extend(warnings);
        chart.check_installable()?;
        let api = api_for(Some(chart.name()))?;

        let values = crd::values_of(&chart, &files, source)?;
        let (definition, cut_at) = crd::define(&api, &chart, &values);
        self.made.warnings.extend(cut_at.map(|depth| {
            format!("to stay small enough for `kubectl apply`, the CRD describes values to a depth of {depth}; deeper ones are kept unchecked")
        }));
        let (spec, outside) = self.try_out(&chart, &values);
        let sample = json!({
            "apiVersion": format!("{}/{}", api.full_group(), api.version),
            "kind": api.kind,
            "metadata": {"name": format!("{:.46}-sample", api.kind.to_lowercase())},
            "spec": spec,
        });
        let hint = format!("# `kubectl explain {}.spec` lists the other values.\n", api.kind.to_lowercase());

        let chart_folder = format!("{CHARTS_FOLDER}/{}", chart.name());
        self.watches =
            registers::watches_with(&watches_file, &self.watches, &api, ("chart", &chart_folder), outside.as_deref())?;
        self.project = registers::project_with(&project_file, &self.project, &api)?;
        self.copy_chart(source, files, within(self.folder, chart_folder));
        self.create(&api.crd_file(), opwright_yaml::from_json(&definition));
        self.create(&api.sample_file(), hint + &opwright_yaml::from_json(&sample));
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

    fn copy_chart(&mut self, source: &Path, files: Vec<(String, Vec<u8>)>, target: PathBuf) {
        if source.canonicalize().ok() != target.canonicalize().ok() {
            let earlier = opwright_chart::replaceable_files(&target).unwrap_or_default();
            earlier.into_iter().for_each(|path| self.changes.remove(target.join(path)));
            files.into_iter().for_each(|(path, content)| self.changes.create(target.join(path), content));
            self.made.paths.push(target);
        }
    }

    fn create(&mut self, path: &str, content: String) {
        self.changes.create(within(self.folder, path), content);
        self.made.paths.push(within(self.folder, path));
    }

    fn write(mut self, put: fn(&mut Changes, PathBuf, String), force: bool) -> Result<Scaffold, Error> {
        for (name, content) in [(WATCHES_FILE, self.watches), (PROJECT_FILE, self.project)] {
            put(&mut self.changes, within(self.folder, name), content);
            self.made.paths.push(within(self.folder, name));
        }
        self.changes.write(force)?;
        Ok(self.made)
    }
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
