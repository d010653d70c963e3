//! Finds the parts of a project, in the layouts that Operator SDK has had.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use opwright_explore::Extras;
use opwright_manifest::names::is_label;
use opwright_manifest::{items, text};
use opwright_watches::{self as watches, AnsibleWatch, Selection, Surroundings, Watch};
use opwright_yaml::Diagnostic;

use crate::documents::{self, Document};
use crate::files::{parse_yaml, read_text, within};
use crate::kustomize::{self, Tree};
use crate::{Embedded, Error, Json};

pub(crate) const PROJECT_FILE: &str = "PROJECT";
pub(crate) const WATCHES_FILE: &str = "watches.yaml";
pub(crate) const CHARTS_FOLDER: &str = "helm-charts";
/// Holds the rights that cannot be derived.
pub const EXTRA_ROLE_FILE: &str = "config/rbac/extra_role.yaml";

/// Of each list, the first place that has what we look for is used.
const CRD_PLACES: [&str; 6] = ["config/crd/bases", "config/crd", "deploy/crds", "crds", "bundle/manifests", "deploy"];
const ROLE_PLACES: [&str; 2] = ["config/rbac/role.yaml", "deploy/role.yaml"];
const DOCKERFILE_PLACES: [&str; 3] = ["Dockerfile", "Containerfile", "build/Dockerfile"];

/// Plain data: rights and manifests are made from it without another look at the folder.
#[derive(Default)]
pub struct Project {
    pub folder: PathBuf,
    /// From `PROJECT`, or else the folder's. It is a valid name for a namespace.
    pub name: String,
    pub watches_file: PathBuf,
    /// Those with a chart.
    pub watches: Vec<Watch>,
    pub ansible: Vec<AnsibleWatch>,
    /// Those whose watches, CRDs, samples and rights have been added.
    pub builtins: Vec<Embedded>,
    pub crds: Vec<Document>,
    /// Resources of the watched kinds.
    pub samples: Vec<Document>,
    /// The other objects in the samples' folder.
    pub beside_samples: Vec<Document>,
    /// The operator's own Deployment, where the project keeps one.
    pub manager: Option<Document>,
    /// Roles whose rules the operator needs beyond what its charts show.
    pub extra_roles: Vec<Document>,
    /// The operator's own roles, in an Ansible project, whose needs cannot be derived.
    pub written_roles: Vec<Document>,
    pub dockerfile: Option<PathBuf>,
    /// What Kustomize builds. The CRDs, samples and Deployment above come from it where it has them.
    pub tree: Option<Tree>,
    /// Files that were passed over.
    pub unreadable: Vec<Error>,
    pub warnings: Vec<Diagnostic>,
}

impl Project {
    pub const MANAGER_PLACES: [&str; 2] = ["config/manager/manager.yaml", "deploy/operator.yaml"];
    pub const SAMPLE_PLACES: [&str; 4] = ["config/samples", "deploy/crds", "samples", "deploy"];

    /// Fails only if the watches file or a chart cannot be used.
    pub fn read(folder: &Path, watches_file: Option<&Path>, tree: Option<Tree>) -> Result<Self, Error> {
        let watches_file = watches_file.map_or_else(|| within(folder, WATCHES_FILE), Path::to_owned);
        if !watches_file.is_file() {
            return Err(Error::NoProject(watches_file));
        }
        let mut search = Search { folder, unreadable: Vec::new() };
        let is_deployment = |document: &Document| document.kind() == "Deployment";
        let written = || search.first_place_with(&Self::MANAGER_PLACES, is_deployment).into_iter().find(is_deployment);
        let manager = tree.as_ref().and_then(Tree::manager).cloned().or_else(written);
        let variables = literal_variables(manager.as_ref(), tree.as_ref());
        let variable = |name: &str| env::var(name).ok().or_else(|| variables.get(name).cloned());
        let surroundings = Surroundings { working_folder: &within(folder, ""), variable: &variable };
        let watches = watches::load_with(&watches_file, &surroundings)?;

        let mut crds = search.first_place_with(&CRD_PLACES, Document::is_crd);
        crds.retain(Document::is_crd);
        let selections = selections(&watches.entries, &watches.ansible);
        let is_watched = |document: &Document| {
            selections.iter().any(|of| of.group == document.group() && of.kind == document.kind())
        };
        let role_places = if watches.ansible.is_empty() { &[][..] } else { &ROLE_PLACES };
        let (samples, beside_samples) =
            search.first_place_with(&Self::SAMPLE_PLACES, is_watched).into_iter().partition(is_watched);
        let mut project = Self {
            name: search.name(),
            extra_roles: search.first_place_with(&[EXTRA_ROLE_FILE], |_| true),
            written_roles: search.first_place_with(role_places, |role| role.kind().ends_with("Role")),
            dockerfile: DOCKERFILE_PLACES.iter().map(|place| within(folder, place)).find(|file| file.is_file()),
            folder: folder.to_owned(),
            watches_file,
            watches: watches.entries,
            ansible: watches.ansible,
            builtins: Vec::new(),
            crds,
            samples,
            beside_samples,
            manager,
            tree: None,
            unreadable: search.unreadable,
            warnings: watches.warnings,
        };
        if let Some(tree) = tree {
            project.adopt(tree);
        }
        Ok(project)
    }

    /// A project that is whole: every file can be read, and every watched kind is defined.
    pub fn load(folder: &Path, watches_file: Option<&Path>, tree: Option<Tree>) -> Result<Self, Error> {
        let mut project = Self::read(folder, watches_file, tree)?;
        if !project.unreadable.is_empty() {
            return Err(project.unreadable.remove(0));
        }
        project.check_crds()?;
        Ok(project)
    }

    /// Every file and folder that [`Project::read`] may read, except the watches file and charts elsewhere.
    pub fn places(folder: &Path) -> impl Iterator<Item = PathBuf> {
        let places = CRD_PLACES.iter().chain(&Self::SAMPLE_PLACES).chain(&Self::MANAGER_PLACES).chain(&[CHARTS_FOLDER]);
        let has_tree = [kustomize::DEFAULT, kustomize::MANIFESTS].iter().any(|tree| within(folder, tree).is_dir());
        places.chain(has_tree.then_some(&"config")).map(|place| within(folder, place))
    }

    /// Where `opwright manifests` installs the project in this folder.
    pub fn default_namespace_of(folder: &Path) -> String {
        default_namespace(&Search { folder, unreadable: Vec::new() }.name())
    }

    /// What each watch serves, whether by a chart or by Ansible.
    pub fn selections(&self) -> Vec<Selection> {
        selections(&self.watches, &self.ansible)
    }

    pub fn watch_of(&self, resource: &Document) -> Option<&Watch> {
        self.watches.iter().find(|watch| is_of(resource, watch))
    }

    pub fn samples_of<'a>(&'a self, watch: &'a Watch) -> impl Iterator<Item = &'a Document> {
        self.samples.iter().filter(|sample| is_of(sample, watch))
    }

    pub fn crd_of(&self, watch: &Watch) -> Option<&Document> {
        self.crd_for(&watch.group, &watch.kind)
    }

    pub(crate) fn crd_for(&self, group: &str, kind: &str) -> Option<&Document> {
        self.crds_named(kind).find(|crd| crd.object["spec"]["group"] == group)
    }

    pub fn spec_schema_of(&self, watch: &Watch) -> Option<&Json> {
        let versions = items(&self.crd_of(watch)?.object["spec"]["versions"]);
        let version = versions.iter().find(|version| version["name"] == *watch.version)?;
        version.pointer("/schema/openAPIV3Schema/properties/spec")
    }

    /// What an exploration of the watch's chart must know.
    pub fn extras_of(&self, watch: &Watch) -> Extras {
        let in_any_namespace = |document: &Document| {
            let mut object = document.object.clone();
            object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("namespace"));
            object
        };
        // Lookups of the watch's own kind would take its samples for rivals of the resource that is rendered.
        let installed = self.samples.iter().filter(|sample| !is_of(sample, watch)).map(|sample| {
            let mut object = in_any_namespace(sample);
            if let Some(described) = self.watch_of(sample).and_then(|other| self.spec_schema_of(other)) {
                opwright_explore::schema::store(described, &mut object["spec"]);
            }
            if object["status"].is_null() {
                object["status"] = serde_json::json!({"conditions": [{"type": "Ready", "status": "True"}]});
            }
            object
        });
        Extras {
            has_settings: watch.has_settings,
            patch_fields: watch.patch_points.iter().map(|point| point.field.clone()).collect(),
            name_fields: watch.needs.iter().map(|need| need.name_from.clone()).collect(),
            renamed: watch.renamed.clone(),
            status_template: watch.status_template.clone(),
            surroundings: self.beside_samples.iter().map(in_any_namespace).chain(installed).collect(),
        }
    }

    /// The variables to which the operator's own Deployment gives a literal value, such as `RELATED_IMAGE_*`.
    pub fn variables(&self) -> BTreeMap<String, String> {
        literal_variables(self.manager.as_ref(), self.tree.as_ref())
    }

    /// Checks that a cluster with these CRDs would serve every watch. [`Error::NoCrd`] is the last to be reported.
    pub fn check_crds(&self) -> Result<(), Error> {
        if let Some(old) = self.crds.iter().find(|crd| crd.api_version() == "apiextensions.k8s.io/v1beta1") {
            let error = old.error("apiVersion", "Kubernetes has not served this version since 1.22");
            return Err(error.help("convert the CRD to apiextensions.k8s.io/v1").into());
        }
        let mut undefined = Ok(());
        for Selection { group, version, kind, .. } in &self.selections() {
            let (file, watched) = (&self.watches_file, format!("{kind} in {group}/{version}"));
            let but = |lack: String| format!("{} watches {watched}, but its CRD {lack}", file.display());
            let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
            if let Some(crd) = self.crd_for(group, kind) {
                let is_watched = |served: &Json| served["name"] == *version && served["served"] == true;
                if !items(&crd.object["spec"]["versions"]).iter().any(is_watched) {
                    return Err(crd.error("spec.versions", but(format!("serves no version {version}"))).into());
                }
            } else if let Some(crd) = self.crds_named(kind).next().filter(|_| !is_built_in) {
                let error =
                    crd.error("spec.group", but(format!("is in the group {}", text(&crd.object["spec"]["group"]))));
                return Err(error.help("make the two groups the same").into());
            } else if !is_built_in && undefined.is_ok() {
                undefined = Err(Error::NoCrd { file: file.clone(), watched, places: CRD_PLACES.join(", ") });
            }
        }
        undefined
    }

    fn crds_named(&self, kind: &str) -> impl Iterator<Item = &Document> {
        self.crds.iter().filter(move |crd| crd.object["spec"]["names"]["kind"] == kind)
    }
}

/// The CRDs as the project's files have them, before Kustomize, and why any file beside them cannot be read.
pub(crate) fn written_crds(folder: &Path) -> (Vec<Document>, Vec<Error>) {
    let mut search = Search { folder, unreadable: Vec::new() };
    let found = search.first_place_with(&CRD_PLACES, Document::is_crd);
    (found.into_iter().filter(Document::is_crd).collect(), search.unreadable)
}

/// The wanted samples as the project's files have them.
pub(crate) fn written_samples(folder: &Path, wanted: impl Fn(&Document) -> bool) -> Vec<Document> {
    let found = Search { folder, unreadable: Vec::new() }.first_place_with(&Project::SAMPLE_PLACES, &wanted);
    found.into_iter().filter(wanted).collect()
}

pub(crate) fn default_namespace(project: &str) -> String {
    format!("{project}-system")
}

fn selections(charts: &[Watch], ansible: &[AnsibleWatch]) -> Vec<Selection> {
    charts.iter().map(Watch::selection).chain(ansible.iter().map(|watch| watch.selection.clone())).collect()
}

pub(crate) fn is_of(resource: &Document, watch: &Watch) -> bool {
    watch.group == resource.group() && watch.kind == resource.kind()
}

/// The operator's container, which older projects put after a proxy for its metrics.
pub(crate) fn manager_container(manager: &Document) -> &Json {
    &manager.object["spec"]["template"]["spec"]["containers"][manager_index(manager)]
}

pub(crate) fn manager_index(manager: &Document) -> usize {
    let names = || items(&manager.object["spec"]["template"]["spec"]["containers"]).iter().map(|it| text(&it["name"]));
    let signs: [fn(&str) -> bool; 3] =
        [|name| name == "manager", |name| name.ends_with("operator"), |name| !name.ends_with("proxy")];
    signs.into_iter().find_map(|sign| names().position(sign)).unwrap_or(0)
}

fn literal_variables(manager: Option<&Document>, tree: Option<&Tree>) -> BTreeMap<String, String> {
    let variables = manager.iter().flat_map(|manager| items(&manager_container(manager)["env"]));
    let literal =
        variables.filter_map(|each| Some((each["name"].as_str()?.to_owned(), each["value"].as_str()?.to_owned())));
    tree.into_iter().flat_map(Tree::referenced_variables).chain(literal).collect()
}

/// Leaves room for the longest ending that an object's name gets.
pub(crate) const LONGEST_NAME: usize = 48;

/// The nearest thing to the folder's name that objects can be named after.
pub(crate) fn name_of_folder(folder: &Path) -> String {
    let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder)).unwrap_or_default();
    tidy_name(&folder.file_name().unwrap_or_default().to_string_lossy())
}

pub(crate) fn tidy_name(name: &str) -> String {
    let words: Vec<_> = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let name: String = words.join("-").to_ascii_lowercase().chars().take(LONGEST_NAME).collect();
    let name = name.trim_start_matches(|letter: char| !letter.is_ascii_lowercase()).trim_end_matches('-');
    if is_label(name) { name } else { "operator" }.to_owned()
}

struct Search<'a> {
    folder: &'a Path,
    unreadable: Vec<Error>,
}

impl Search<'_> {
    fn first_place_with(&mut self, places: &[&str], wanted: impl Fn(&Document) -> bool) -> Vec<Document> {
        for place in places.iter().map(|place| within(self.folder, place)).filter(|place| place.exists()) {
            let files = self.note(documents::files_in(&place));
            let documents: Vec<_> = files.iter().flat_map(|file| self.note(documents::read(file))).collect();
            if documents.iter().any(&wanted) {
                return documents;
            }
        }
        Vec::new()
    }

    fn name(&mut self) -> String {
        let file = within(self.folder, PROJECT_FILE);
        let read = |file: &Path| parse_yaml(file, &read_text(file)?);
        let settings = if file.is_file() { self.note(read(&file)) } else { Json::Null };
        settings["projectName"].as_str().map_or_else(|| name_of_folder(self.folder), tidy_name)
    }

    fn note<T: Default>(&mut self, read: Result<T, Error>) -> T {
        read.unwrap_or_else(|error| {
            // One folder can be searched for both CRDs and samples.
            if self.unreadable.iter().all(|known| known.to_string() != error.to_string()) {
                self.unreadable.push(error);
            }
            T::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{CRD, Folder, SAMPLE};

    #[test]
    fn the_layout_from_before_kustomize_is_read_too() {
        let folder = Folder::with_chart(&[]);
        std::fs::remove_dir_all(folder.path("config")).unwrap();
        folder.write("deploy/crds/crd.yaml", CRD).write("deploy/crds/cr.yaml", SAMPLE);
        let project = folder.load();
        assert_eq!((project.crds.len(), project.samples.len()), (1, 1));
    }

    #[test]
    fn a_broken_file_is_noted_and_the_rest_is_read() {
        let folder = Folder::with_chart(&[]);
        folder.write("config/samples/broken.yaml", "a: [");
        let project = Project::read(&folder.path(""), None, None).unwrap();
        assert!(project.samples.len() == 1 && project.unreadable[0].to_string().contains("broken.yaml"));
        assert!(Project::load(&folder.path(""), None, None).is_err());
    }

    #[test]
    fn a_crd_that_cannot_serve_the_watch_is_refused() {
        for (from, to, expected) in [
            ("name: v1,", "name: v2,", "serves no version v1"),
            ("group: example.com", "group: example.org", "is in the group example.org"),
            ("kind: Widget", "kind: Gadget", "there is no CRD for it"),
            ("k8s.io/v1", "k8s.io/v1beta1", "since 1.22"),
        ] {
            let folder = Folder::with_chart(&[]);
            folder.write("config/crd/bases/widgets.yaml", &CRD.replace(from, to));
            let error = Project::load(&folder.path(""), None, None).err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn any_folder_gives_a_usable_name() {
        let names = ["My_Operator v2", "2048", "é", &"a-".repeat(40)].map(tidy_name);
        assert_eq!(names, ["my-operator-v2", "operator", "operator", &("a-".repeat(23) + "a")]);
    }
}
