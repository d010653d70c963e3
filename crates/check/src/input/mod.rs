//! Turns paths into units: the sets of files that make up one operator.

mod files;
mod json_stream;
mod names;
mod places;
mod templates;
mod tree;
mod walk;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use opwright_manifest::{PodPath, PodPaths, items};
use opwright_project::Document;
use opwright_project::kustomize::{Options, Tree};

pub(crate) use files::{read_text, read_yaml};
pub(crate) use names::is_dockerfile;
pub(crate) use places::{outline, section_of};
pub(crate) use templates::{expression_pattern, has_placeholder, is_masked};
pub(crate) use walk::{files_in, files_under, source_files};

use crate::crd::Crd;
use crate::go::Code;
use crate::{Json, Place, Report, Rule};

pub(crate) const RENDER_IT: &str = "render it, and pipe the result to `opwright check -`";
const WATCHES_FILE: &str = "watches.yaml";
/// Workloads that are not built in, and keep their pods where a Deployment does.
const OTHER_WORKLOADS: [(&str, &str); 2] = [("apps.openshift.io", "DeploymentConfig"), ("argoproj.io", "Rollout")];

pub enum Input {
    /// A project, a chart, a folder of bundles or manifests, or one file.
    Path(PathBuf),
    /// Manifests that came from elsewhere, such as stdin.
    Bytes { name: String, bytes: Vec<u8> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Layout {
    /// A folder with a watches file.
    Project,
    Chart,
    /// A bundle, a payload or any other set of objects.
    #[default]
    Manifests,
}

#[derive(Default)]
pub(crate) struct Unit {
    pub root: PathBuf,
    pub layout: Layout,
    /// False for single files and streams.
    pub is_folder: bool,
    /// Empty unless it is a project.
    pub watches_file: PathBuf,
    /// One that was named among single files.
    pub dockerfile: Option<PathBuf>,
    /// What is shipped. Those in `config/` come first.
    pub documents: Vec<Document>,
    /// A project's objects in other folders, such as those of its tests.
    pub strays: Vec<Document>,
    /// The files that another tool renders. Their documents may lack whatever it prints.
    pub templates: HashSet<PathBuf>,
    /// The Go code that it is a part of.
    pub code: Option<Arc<Code>>,
    /// What Kustomize built. Its objects are among the documents.
    pub tree: Option<Tree>,
    /// Its tree cannot be built, even with the network, so nothing is installed from it.
    pub has_broken_tree: bool,
    /// The files that a kustomization applies as patches, where it was not built.
    pub patch_files: HashSet<PathBuf>,
    /// The values that JSON patches add.
    pub patch_values: Vec<Json>,
}

/// A pod template, or a pod, in a document.
pub(crate) struct Pod<'a> {
    pub document: &'a Document,
    /// The dotted path of `template` in the document.
    pub path: String,
    pub kind: &'a str,
    pub name: &'a str,
    pub template: &'a Json,
}

/// Single files and streams among the inputs make one unit together.
pub(crate) fn read(inputs: &[Input], kustomize: &Options, report: &mut Report) -> Vec<Unit> {
    let (mut units, mut loose) = (Vec::new(), Unit::default());
    for input in inputs {
        let size =
            |units: &[Unit], loose: &Unit, report: &Report| units.len() + loose.documents.len() + report.findings.len();
        let before = size(&units, &loose, report);
        let name = match input {
            Input::Bytes { name, bytes } => {
                loose.add_bytes(Path::new(name), bytes, report);
                name.clone()
            }
            Input::Path(path) => {
                match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
                    _ if path.is_dir() => units.extend(walk::units(path, report)),
                    WATCHES_FILE | "Chart.yaml" if path.is_file() => {
                        units.extend(walk::units(path.parent().unwrap_or(Path::new("")), report));
                    }
                    name if name.ends_with(".tgz") || name.ends_with(".tar.gz") => units.push(Unit::chart(path)),
                    _ if is_dockerfile(path) => {
                        loose.dockerfile = Some(path.clone());
                        continue;
                    }
                    _ => loose.add_file(path, report),
                }
                path.display().to_string()
            }
        };
        if size(&units, &loose, report) == before {
            let help = "name a project, a chart, a bundle, or Kubernetes manifests";
            report.add(Rule::Unreadable.error(Place::whole(&name), "there is nothing here to check", help));
        }
    }
    if let Some(file) = loose.dockerfile.as_ref().filter(|_| loose.documents.is_empty()) {
        let help = "name the operator's manifests too, or only the project's folder";
        report.add(Rule::Unreadable.error(Place::whole(file.display()), "no manifest goes with this Dockerfile", help));
    }
    units.iter_mut().filter(|unit| unit.is_folder).for_each(|unit| unit.build_tree(kustomize, report));
    units.extend((!loose.documents.is_empty()).then_some(loose));
    units
}

impl Unit {
    fn chart(path: &Path) -> Self {
        Self { root: path.to_owned(), layout: Layout::Chart, ..Self::default() }
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Document> {
        self.documents.iter().filter(move |document| document.kind() == kind)
    }

    /// Every copy of every CRD, patches aside.
    pub fn all_crds(&self) -> impl Iterator<Item = Crd<'_>> {
        self.documents.iter().filter_map(Crd::of)
    }

    /// The first copy of each CRD.
    pub fn crds(&self) -> Vec<Crd<'_>> {
        let (mut seen, mut all) = (HashSet::new(), Vec::from_iter(self.all_crds()));
        all.sort_by_key(|crd| self.is_template(crd.document));
        all.into_iter().filter(|crd| seen.insert((crd.group(), crd.kind()))).collect()
    }

    pub fn is_patch(&self, document: &Document) -> bool {
        self.patch_files.contains(&document.file)
    }

    pub fn is_template(&self, document: &Document) -> bool {
        self.templates.contains(&document.file)
    }

    /// Whether a template may print more into the field than the document shows.
    pub fn may_hide(&self, document: &Document, field: &str) -> bool {
        self.is_template(document) && templates::prints_into(document, field)
    }

    /// Whether a custom resource is meant to be applied as it is: not a patch, an assertion or an excerpt.
    pub fn is_sample(&self, document: &Document) -> bool {
        let (object, metadata) = (&document.object, &document.object["metadata"]);
        let is_named = metadata["name"].is_string() || metadata["generateName"].is_string();
        let is_assertion = object.get("spec").is_none() && object.get("status").is_some();
        is_named
            && !is_assertion
            && object.get("$patch").is_none()
            && !self.is_patch(document)
            && !names::below(&self.root, &document.file).any(names::rules_out_samples)
    }

    /// The pods of workloads and of the deployments in a ClusterServiceVersion.
    pub fn pods(&self) -> Vec<Pod<'_>> {
        // No kustomization lists a patch that is switched off, or that a script applies.
        let is_loose_patch = |pod: &Pod| {
            let containers = items(&pod.template["spec"]["containers"]);
            let is_partial = containers.is_empty()
                || containers.iter().any(|container| container["image"].is_null())
                || pod.document.kind() == "Deployment" && pod.document.object["spec"]["selector"].is_null();
            is_partial && names::below(&self.root, &pod.document.file).any(names::is_named_as_patch)
        };
        let pods = self.documents.iter().filter(|document| !self.is_patch(document)).flat_map(pods_of);
        pods.filter(|pod| !is_loose_patch(pod)).collect()
    }
}

/// Whether a ClusterServiceVersion is only what a bundle's is made from.
pub(crate) fn is_bundle_base(document: &Document) -> bool {
    document.file.parent().is_some_and(|folder| folder.ends_with("bases"))
}

pub(crate) fn pod_paths() -> PodPaths {
    let path = |(group, kind): (&str, &str)| PodPath {
        group: group.into(),
        kind: kind.into(),
        path: "spec.template".into(),
        is_template: true,
    };
    OTHER_WORKLOADS.into_iter().map(path).collect()
}

pub(crate) fn pods_of(document: &Document) -> Vec<Pod<'_>> {
    if document.kind() == "ClusterServiceVersion" {
        let deployments = items(&document.object["spec"]["install"]["spec"]["deployments"]).iter().enumerate();
        return Vec::from_iter(deployments.map(|(index, deployment)| Pod {
            document,
            path: format!("spec.install.spec.deployments[{index}].spec.template"),
            kind: "Deployment",
            name: opwright_manifest::text(&deployment["name"]),
            template: &deployment["spec"]["template"],
        }));
    }
    let templates = pod_paths().templates(&document.object).into_iter();
    let path = crate::object::template_path(document.kind());
    templates
        .map(|template| Pod { document, path: path.to_owned(), kind: document.kind(), name: document.name(), template })
        .collect()
}
