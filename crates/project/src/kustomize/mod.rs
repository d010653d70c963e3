//! A project's Kustomize tree: what `make deploy` and `make bundle` build in a project of Operator SDK's.

mod builder;
mod disk;
mod origins;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use opwright_manifest::{items, text};

pub use disk::Disk;

use crate::bundle::CSV;
use crate::project::manager_container;
use crate::{Document, Json, Project};
use builder::Builder;

pub const DEFAULT: &str = "config/default";
pub const MANIFESTS: &str = "config/manifests";
pub const SAMPLES: &str = "config/samples";

/// The default builds for [`Purpose::Deploy`], and uses no network.
#[derive(Clone, Default)]
pub struct Options {
    pub is_off: bool,
    pub purpose: Purpose,
    pub fetches_remote_bases: bool,
    pub allows_outside_files: bool,
    /// In place of the namespace of the tree's own choice.
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    /// `config/default`, or else what `config/manifests` has for a cluster.
    #[default]
    Deploy,
    /// `config/manifests`, and `config/default` if that has no operator.
    Bundle,
    /// Both, so an object may be there in two forms.
    Check,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    pub error: opwright_kustomize::Error,
    /// It names something remote, which the options forbid.
    pub needs_network: bool,
}

#[derive(Clone)]
pub struct Tree {
    /// The folder that was built, within the project.
    pub name: &'static str,
    pub objects: Vec<Document>,
    /// What `config/samples` builds.
    pub samples: Vec<Document>,
    /// Of the folders that the purpose can do without.
    pub failures: Vec<Failure>,
    /// Kustomize's own, about deprecated fields.
    pub warnings: Vec<String>,
    /// Real paths.
    read: BTreeSet<PathBuf>,
}

pub struct Loaded {
    /// `None` if the project has no tree.
    pub tree: Result<Option<Tree>, Failure>,
    /// The files whose change, coming or going could change the outcome, even a failure.
    pub sources: BTreeSet<PathBuf>,
}

pub fn load(project: &Path, options: &Options) -> Loaded {
    if options.is_off {
        return Loaded { tree: Ok(None), sources: BTreeSet::new() };
    }
    // A thread of its own may also block on the network, which that of an async runtime may not.
    opwright_explore::with_render_stack(|| {
        let builder = Builder::new(project, options);
        Loaded { tree: build(&builder, project, options), sources: builder.asked.take() }
    })
}

fn build(builder: &Builder, project: &Path, options: &Options) -> Result<Option<Tree>, Failure> {
    let order = if options.purpose == Purpose::Bundle { [MANIFESTS, DEFAULT] } else { [DEFAULT, MANIFESTS] };
    let mut present = order.into_iter().filter(|folder| builder.kustomization(folder).is_some());
    let (Some(name), other) = (present.next(), present.next()) else { return Ok(None) };
    let (mut objects, mut failures) = (builder.build(name)?, Vec::new());
    match (options.purpose, other) {
        (Purpose::Deploy, _) => {
            let own = manager_among(&objects).map(|manager| manager.namespace_or("")).filter(|own| !own.is_empty());
            let wanted = options.namespace.clone().or(own.map(str::to_owned));
            let wanted = wanted.unwrap_or_else(|| Project::default_namespace_of(project));
            // A tree with no operator keeps the namespaces that it names.
            if own != Some(&wanted) && manager_among(&objects).is_some() {
                objects = builder.build_in(name, &wanted)?;
            }
            objects.retain(|document| name == DEFAULT || !is_for_catalog(document));
        }
        (Purpose::Bundle, Some(other)) if manager_among(&objects).is_none() => {
            let mut more = builder.build(other)?;
            more.retain(|new| !objects.iter().any(|known| is_same(&known.object, &new.object)));
            objects.extend(more);
        }
        (Purpose::Check, Some(other)) => {
            let mut more = builder.build(other).map_err(|failure| failures.push(failure)).unwrap_or_default();
            more.retain(|new| objects.iter().all(|known| known.object != new.object));
            objects.extend(more);
        }
        _ => {}
    }
    let samples = builder.kustomization(SAMPLES).map(|_| builder.build(SAMPLES));
    let samples = samples.and_then(|built| built.map_err(|failure| failures.push(failure)).ok()).unwrap_or_default();
    Ok(Some(Tree { name, objects, samples, failures, warnings: builder.warnings.take(), read: builder.read.take() }))
}

impl Tree {
    /// The operator's own Deployment.
    pub fn manager(&self) -> Option<&Document> {
        manager_among(&self.objects)
    }

    /// Whether a build took the file in, as objects, as a patch or as data.
    pub fn has_read(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|real| self.read.contains(&real))
    }

    pub(crate) fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Document> {
        self.objects.iter().filter(move |document| document.kind() == kind)
    }

    /// The variables that the operator's container takes from the tree's ConfigMaps, the weakest first.
    pub(crate) fn referenced_variables(&self) -> Vec<(String, String)> {
        let Some(container) = self.manager().map(manager_container) else { return Vec::new() };
        let data_of = |reference: &Json| {
            self.of_kind("ConfigMap").find(|map| reference["name"] == map.name())?.object["data"].as_object()
        };
        let mut variables = Vec::new();
        for source in items(&container["envFrom"]) {
            let (prefix, data) = (text(&source["prefix"]), data_of(&source["configMapRef"]).into_iter().flatten());
            variables.extend(data.map(|(key, value)| (format!("{prefix}{key}"), text(value).to_owned())));
        }
        for variable in items(&container["env"]) {
            let reference = &variable["valueFrom"]["configMapKeyRef"];
            let value = data_of(reference).and_then(|data| data.get(text(&reference["key"])));
            variables.extend(value.map(|value| (text(&variable["name"]).to_owned(), text(value).to_owned())));
        }
        variables
    }
}

/// The first of the Deployments with the surest signs of being an operator's.
fn manager_among(objects: &[Document]) -> Option<&Document> {
    let signs = |deployment: &Document| {
        [
            Project::MANAGER_PLACES.iter().any(|place| deployment.file.ends_with(place)),
            deployment.object["spec"]["template"]["metadata"]["labels"]["control-plane"] == "controller-manager",
            manager_container(deployment)["name"] == "manager",
            ["operator", "controller", "manager"].iter().any(|word| deployment.name().ends_with(word)),
        ]
    };
    let deployments = objects.iter().filter(|document| document.kind() == "Deployment" && document.group() == "apps");
    let usable = deployments.filter(|deployment| manager_container(deployment).is_object());
    usable.filter(|deployment| signs(deployment).contains(&true)).rev().max_by_key(|deployment| signs(deployment))
}

pub(crate) fn is_scorecard(document: &Document) -> bool {
    document.group() == "scorecard.operatorframework.io"
}

pub(crate) fn is_among_samples(document: &Document) -> bool {
    document.file.ancestors().any(|folder| folder.ends_with(SAMPLES))
}

fn is_for_catalog(document: &Document) -> bool {
    document.kind() == CSV || is_scorecard(document) || is_among_samples(document)
}

/// Whether the two would be one object in a cluster.
pub(crate) fn is_same(one: &Json, other: &Json) -> bool {
    let group = |object: &Json| opwright_manifest::split_api_version(text(&object["apiVersion"])).0.to_owned();
    one["kind"] == other["kind"]
        && ["name", "namespace"].iter().all(|key| one["metadata"][key] == other["metadata"][key])
        && group(one) == group(other)
}

impl Project {
    /// Puts the tree's CRDs and samples in the place of the files that they were built from.
    pub(crate) fn adopt(&mut self, tree: Tree) {
        self.unreadable.retain(|error| !error.file().is_some_and(|file| tree.has_read(file)));
        let mut crds: Vec<Document> = Vec::new();
        for crd in tree.objects.iter().filter(|document| document.is_crd()) {
            crds.extend(crds.iter().all(|known| known.name() != crd.name()).then(|| crd.clone()));
        }
        let selections = self.selections();
        let is_watched = |group: &str, kind: &str| selections.iter().any(|of| of.group == group && of.kind == kind);
        let mut unlisted = std::mem::take(&mut self.crds);
        // A file that was read may hold a patch, or a CRD that a patch has deleted.
        unlisted.retain(|crd| !tree.has_read(&crd.file) && crds.iter().all(|built| built.name() != crd.name()));
        for crd in unlisted {
            let spec = &crd.object["spec"];
            // `create api` writes such a CRD, and the operator could not start without it.
            let is_needed = is_watched(text(&spec["group"]), text(&spec["names"]["kind"]));
            let outcome = if is_needed { "it is taken as it is written" } else { "it is left out" };
            let warning = crd.warning("metadata.name", format!("{} does not build this CRD, so {outcome}", tree.name));
            self.warnings.push(warning.help("list its file in a kustomization, such as config/crd/kustomization.yaml"));
            crds.extend(is_needed.then_some(crd));
        }
        self.crds = crds;

        if !tree.samples.is_empty() {
            let written = std::mem::take(&mut self.beside_samples).into_iter().chain(std::mem::take(&mut self.samples));
            let all = tree.samples.iter().cloned().chain(written.filter(|sample| !tree.has_read(&sample.file)));
            (self.samples, self.beside_samples) = all.partition(|sample| is_watched(sample.group(), sample.kind()));
        }
        if tree.manager().is_some() {
            // The tree ships them itself.
            self.written_roles.clear();
        }
        self.tree = Some(tree);
    }

    /// The tree, if it has the operator's Deployment, and that Deployment.
    pub(crate) fn built_manager(&self) -> Option<(&Tree, &Document)> {
        self.tree.as_ref().and_then(|tree| Some((tree, tree.manager()?)))
    }

    /// Whether the object is of a kind that the project defines or watches.
    pub(crate) fn is_resource(&self, document: &Document) -> bool {
        let is_watched = |of: &opwright_watches::Selection| of.group == document.group() && of.kind == document.kind();
        self.crd_for(document.group(), document.kind()).is_some()
            || document.group().contains('.')
                && !document.group().ends_with(".k8s.io")
                && self.selections().iter().any(is_watched)
    }
}
