//! A bundle for Operator Lifecycle Manager (OLM), in the format `registry+v1`.

mod kustomized;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use opwright_chart::Tape;
use opwright_manifest::names::is_label;
use opwright_manifest::{items, text};
use regex::Regex;
use serde_json::json;

use crate::files::{Changes, within};
use crate::image::{Image, Reference};
use crate::install::{Deployment, RunFlags, TARGET_NAMESPACES, artifacts};
use crate::project::manager_container;
use crate::rights::{self, Needs};
use crate::{Document, Error, Json, Project, documents, trial};
use kustomized::{Parts, SCORECARD_FOLDER};

/// Where Operator SDK keeps what a person writes for the catalog: descriptions, icon, maintainers.
pub(crate) const BASES_FOLDER: &str = "config/manifests/bases";
pub(crate) const CSV: &str = "ClusterServiceVersion";
const ANNOTATION_PREFIX: &str = "operators.operatorframework.io.bundle";
const TEST_ANNOTATION_PREFIX: &str = "operators.operatorframework.io.test";
/// The first whose discovery the operator can read.
const MIN_KUBERNETES_VERSION: &str = "1.27.0";
/// OLM puts a description's name into labels.
const LONGEST_NAME: usize = 63;

static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    let (number, word) = ("(0|[1-9][0-9]*)", "(0|[1-9][0-9]*|[0-9]*[a-z][0-9a-z]*(-[0-9a-z]+)*)");
    Regex::new(&format!(r"^{number}\.{number}\.{number}(-{word}(\.{word})*)?$")).expect("the pattern is valid")
});

pub struct Settings {
    pub version: String,
    pub image: Reference,
    /// By default the project's name.
    pub package: Option<String>,
    pub channels: Vec<String>,
    pub default_channel: Option<String>,
    /// The version that this one upgrades.
    pub replaces: Option<String>,
    /// Any other flag in a Kustomize tree is left out.
    pub accepted_flags: RunFlags,
    /// Further flags for `run`.
    pub flags: Vec<String>,
}

pub struct Bundle {
    /// By their paths in the bundle.
    files: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Bundle {
    pub fn of(project: &Project, settings: &Settings) -> Result<Self, Error> {
        let package = settings.package.as_deref().unwrap_or(&project.name);
        let mut annotations = annotations(package, settings)?;
        let mut needs = Needs::of(project);
        let mut deployment = Deployment::new(project, &settings.image, &settings.accepted_flags, &mut needs.warnings)?;
        deployment.set_variable("WATCH_NAMESPACE", TARGET_NAMESPACES);
        settings.flags.iter().for_each(|flag| deployment.add_flag(flag));
        let of_tree = |tree| Parts::of(project, tree, &settings.image, &deployment, &mut needs);
        let mut parts = project.tree.as_ref().map(of_tree).transpose()?.unwrap_or_default();
        let install = install(project, &deployment, &needs, &mut parts);

        let mut description = description(project, package)?;
        let version = plain_version(&settings.version)?;
        let examples = examples(project, parts.examples, &mut needs.warnings);
        description["metadata"]["name"] = release_name(package, version)?.into();
        description["metadata"]["annotations"]["alm-examples"] = format!("{examples:#}").into();
        description["metadata"]["annotations"]["containerImage"] = settings.image.to_string().into();
        let spec = &mut description["spec"];
        spec["version"] = version.into();
        if text(&spec["minKubeVersion"]).is_empty() {
            spec["minKubeVersion"] = MIN_KUBERNETES_VERSION.into();
        }
        spec["relatedImages"] = related_images(project, &settings.image, &install, spec, &mut needs.warnings);
        spec["install"] = json!({"strategy": "deployment", "spec": install});
        if !parts.webhooks.is_empty() {
            spec["webhookdefinitions"] = parts.webhooks.into();
        }
        spec["customresourcedefinitions"]["owned"] = owned(project, items(&spec["customresourcedefinitions"]["owned"]));
        if let Some(earlier) = &settings.replaces {
            spec["replaces"] = release_name(package, plain_version(earlier)?)?.into();
        }

        if parts.files.keys().any(|path| path.starts_with(SCORECARD_FOLDER)) {
            annotations.insert(format!("{TEST_ANNOTATION_PREFIX}.mediatype.v1"), "scorecard+v1".into());
            annotations.insert(format!("{TEST_ANNOTATION_PREFIX}.config.v1"), SCORECARD_FOLDER.into());
        }

        // The WorkloadPolicy CRD stays out: OLM lets only one operator own a CRD.
        let crds = project.crds.iter().map(|crd| (format!("manifests/{}", file_name(crd)), crd.object.clone()));
        let others = [
            (format!("manifests/{package}.clusterserviceversion.yaml"), description),
            ("metadata/annotations.yaml".to_owned(), json!({"annotations": annotations})),
        ];
        let for_artifacts = artifacts::objects(project, &deployment)
            .into_iter()
            .map(|object| (format!("manifests/artifacts.{}.yaml", text(&object["kind"]).to_lowercase()), object));
        let files = crds
            .chain(parts.files)
            .chain(for_artifacts)
            .chain(others)
            .map(|(path, object)| (path, opwright_yaml::from_json(&object)))
            .collect();
        Ok(Self { files, annotations, warnings: needs.warnings })
    }

    /// Writes the files and a `Dockerfile`. With `force`, an earlier description and CRDs go. Gives the other files that
    /// `manifests/` still holds, which may be a person's.
    pub fn write(&self, folder: &Path, force: bool) -> Result<Vec<PathBuf>, Error> {
        let mut changes = Changes::default();
        let manifests = folder.join("manifests");
        let earlier: Vec<PathBuf> = if manifests.is_dir() { documents::files_in(&manifests)? } else { Vec::new() };
        // OLM refuses a second description, and a CRD that the description does not own.
        let is_replaced = |document: &Document| document.is_crd() || document.kind() == CSV;
        let (stale, mut others): (Vec<_>, Vec<_>) =
            earlier.into_iter().partition(|file| documents::read(file).is_ok_and(|all| all.iter().any(is_replaced)));
        stale.into_iter().for_each(|file| changes.remove(file));
        others.retain(|file| self.files.keys().all(|path| folder.join(path) != *file));
        self.files.iter().for_each(|(path, content)| changes.create(folder.join(path), content.as_str()));
        let labels: String = self.annotations.iter().map(|(key, value)| format!("LABEL {key}={value}\n")).collect();
        let folders: BTreeSet<_> = self.files.keys().filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
        let copies: String = folders.iter().map(|folder| format!("COPY {folder} /{folder}/\n")).collect();
        changes.create(folder.join("Dockerfile"), format!("FROM scratch\n{labels}{copies}"));
        changes.write(force).map(|()| others)
    }

    /// What the `Dockerfile` builds.
    pub fn image(&self) -> Result<Image, Error> {
        Image::of_texts(&self.files, &self.annotations)
    }
}

fn plain_version(given: &str) -> Result<&str, Error> {
    let version = given.strip_prefix('v').unwrap_or(given);
    let expected = "a semantic version in lower case, such as 1.2.0 or 1.2.0-rc.1";
    if VERSION.is_match(version) {
        Ok(version)
    } else {
        Err(Error::BadName { what: "a version", given: given.into(), expected })
    }
}

/// The name of one version's description. OLM goes by the package's name elsewhere, so here it may be cut short.
fn release_name(package: &str, version: &str) -> Result<String, Error> {
    let ending = format!(".v{version}");
    let start: String = package.chars().take(LONGEST_NAME.saturating_sub(ending.len())).collect();
    if start.is_empty() {
        return Err(Error::BadName { what: "a version", given: version.into(), expected: "at most 60 characters" });
    }
    Ok(format!("{}{ending}", start.trim_end_matches('-')))
}

fn annotations(package: &str, settings: &Settings) -> Result<BTreeMap<String, String>, Error> {
    let refuse = |what, given: &str, expected| Err(Error::BadName { what, given: given.to_owned(), expected });
    if !is_label(package) {
        return refuse("a package's name", package, "at most 63 lower-case letters, digits and dashes");
    }
    let is_bad = |channel: &&String| channel.is_empty() || !opwright_manifest::names::is_label_value(channel);
    if let Some(channel) = settings.channels.iter().find(is_bad) {
        return refuse("a channel", channel, "letters, digits, dots and dashes");
    }
    let default_channel = settings.default_channel.as_ref().or(settings.channels.first());
    if let Some(channel) = default_channel.filter(is_bad) {
        return refuse("a channel", channel, "letters, digits, dots and dashes");
    }
    let values = [
        ("mediatype", "registry+v1"),
        ("manifests", "manifests/"),
        ("metadata", "metadata/"),
        ("package", package),
        ("channels", &settings.channels.join(",")),
        ("channel.default", default_channel.map_or("", String::as_str)),
    ];
    Ok(values.map(|(key, value)| (format!("{ANNOTATION_PREFIX}.{key}.v1"), value.to_owned())).into())
}

/// What the description says of Deployments and rights.
fn install(project: &Project, deployment: &Deployment, needs: &Needs, parts: &mut Parts) -> Json {
    let built = project.built_manager().map(|(_, manager)| manager);
    if built.is_none() {
        let permission = |rules| json!({"serviceAccountName": deployment.account, "rules": rules});
        let at_home = [rights::for_lease(&deployment.lease).rules(), needs.at_home.rules()].concat();
        parts.cluster_permissions.insert(0, permission(needs.all().rules()));
        parts.permissions.insert(0, permission(at_home));
    }
    let labels = if built.is_some() { &deployment.labels } else { &Json::Null };
    parts.deployments.insert(0, kustomized::entry(&deployment.name, labels, &deployment.spec));
    json!({
        "clusterPermissions": parts.cluster_permissions,
        "permissions": parts.permissions,
        "deployments": parts.deployments,
    })
}

/// Those that the tree builds, and the samples of any other kind.
fn examples(project: &Project, mut built: Vec<Json>, warnings: &mut Vec<String>) -> Json {
    let kinds: BTreeSet<_> = built.iter().map(|example| text(&example["kind"]).to_owned()).collect();
    for sample in &project.samples {
        if !kinds.contains(sample.kind()) {
            built.push(sample.object.clone());
        } else if project.tree.as_ref().is_some_and(|tree| sample.file.exists() && !tree.has_read(&sample.file)) {
            warnings.push(sample.remark("kind", &format!("no kustomization lists {sample}, so it is not an example")));
        }
    }
    built.into()
}

/// What a person wrote for the catalog, with the tree's patches.
fn description(project: &Project, package: &str) -> Result<Json, Error> {
    let built = Vec::from_iter(project.tree.iter().flat_map(|tree| tree.of_kind(CSV)));
    let is_for_package = |base: &&&Document| base.name().split('.').next() == Some(package);
    let base = match built[..] {
        [] => {
            let bases = within(&project.folder, BASES_FOLDER);
            let documents = if bases.is_dir() { documents::read(&bases)? } else { Vec::new() };
            documents.into_iter().find(|document| document.kind() == CSV)
        }
        [base] => Some(base.clone()),
        [_, second, ..] => {
            let error = || second.error("metadata.name", format!("none of the tree's {CSV}s is named after {package}"));
            Some((*built.iter().find(is_for_package).ok_or_else(error)?).clone())
        }
    };
    let mut usual = default_base(project, package);
    let Some(base) = base else { return Ok(usual) };
    base.expect_maps(&["metadata", "metadata.annotations", "spec", "spec.customresourcedefinitions"])?;
    // A base that is not written yet holds only what patches gave it.
    if !base.source.is_empty() || base.object["spec"]["installModes"].is_array() {
        return Ok(base.object);
    }
    for pointer in ["/metadata/annotations", "/spec"] {
        let given = base.object.pointer(pointer).and_then(Json::as_object).cloned().unwrap_or_default();
        usual.pointer_mut(pointer).and_then(Json::as_object_mut).into_iter().for_each(|map| map.extend(given.clone()));
    }
    Ok(usual)
}

fn default_base(project: &Project, package: &str) -> Json {
    let kinds: BTreeSet<_> = project.selections().into_iter().map(|selection| selection.kind).collect();
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": CSV,
        "metadata": {"annotations": {"capabilities": "Basic Install"}},
        "spec": {
            "displayName": package,
            "description": format!("Manages {} resources.", Vec::from_iter(kinds).join(", ")),
            "provider": {"name": package},
            "installModes": modes.map(|mode| json!({"type": mode, "supported": mode == "AllNamespaces"})),
        },
    })
}

fn file_name(crd: &Document) -> String {
    let (plural, group) = crd.name().split_once('.').unwrap_or_default();
    format!("{group}_{plural}.yaml").replace('/', "-")
}

/// One entry for each served version, with whatever the base says about it.
fn owned(project: &Project, described: &[Json]) -> Json {
    let mut owned = Vec::new();
    for crd in &project.crds {
        let kind = &crd.object["spec"]["names"]["kind"];
        for version in items(&crd.object["spec"]["versions"]).iter().filter(|version| version["served"] == true) {
            let about = version["schema"]["openAPIV3Schema"]["description"].as_str().unwrap_or(text(kind));
            let entry = json!({"name": crd.name(), "kind": kind, "version": version["name"], "displayName": kind, "description": about});
            let is_same = |known: &&Json| ["name", "kind", "version"].iter().all(|key| known[key] == entry[key]);
            owned.push(described.iter().find(is_same).cloned().unwrap_or(entry));
        }
    }
    owned.into()
}

/// What a mirror must hold: the bundle's own pods, their `RELATED_IMAGE_*` variables, what the base lists, and the pods
/// of the samples.
fn related_images(project: &Project, own: &Reference, install: &Json, base: &Json, warnings: &mut Vec<String>) -> Json {
    let mut found = vec![("manager".to_owned(), own.to_string())];
    let pods = items(&install["deployments"]).iter().map(|deployment| &deployment["spec"]["template"]["spec"]);
    let containers =
        Vec::from_iter(pods.flat_map(|pod| items(&pod["containers"]).iter().chain(items(&pod["initContainers"]))));
    for variable in containers.iter().flat_map(|container| items(&container["env"])) {
        let name = text(&variable["name"]).strip_prefix("RELATED_IMAGE_");
        found.extend(name.map(|name| (name.to_lowercase().replace('_', "-"), text(&variable["value"]).to_owned())));
    }
    let replaced = project.manager.as_ref().map(|manager| &manager_container(manager)["image"]);
    let listed =
        items(&base["relatedImages"]).iter().filter(|it| it["name"] != "manager" && Some(&it["image"]) != replaced);
    let named = containers.into_iter().chain(listed);
    found.extend(named.map(|it| (text(&it["name"]).to_owned(), text(&it["image"]).to_owned())));
    for watch in &project.watches {
        let samples: Vec<_> = project.samples_of(watch).map(Some).collect();
        for sample in if samples.is_empty() { vec![None] } else { samples } {
            let objects = match trial::render(&watch.chart, &trial::values_of(watch, sample), &mut Tape::default()) {
                Ok(trial) => trial.objects,
                Err(error) => {
                    warnings
                        .push(format!("the images of a {} are not listed, as it does not render: {error}", watch.kind));
                    continue;
                }
            };
            let pods = objects.iter().flat_map(|object| watch.pod_paths.templates(object));
            let specs = pods.map(|pod| pod.get("spec").unwrap_or(pod));
            let containers =
                specs.flat_map(|spec| items(&spec["containers"]).iter().chain(items(&spec["initContainers"])));
            let name = |container: &Json| text(&container["name"]).replace(trial::RELEASE_NAME, watch.chart.name());
            found.extend(containers.map(|container| (name(container), text(&container["image"]).to_owned())));
        }
    }
    let mut related: Vec<Json> = Vec::new();
    for (name, image) in found {
        if !image.is_empty() && related.iter().all(|known| known["image"] != image) {
            let is_taken = related.iter().any(|known| known["name"] == name);
            related.push(
                json!({"name": if is_taken { format!("{name}-{}", related.len()) } else { name }, "image": image}),
            );
        }
    }
    related.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Folder;

    const POD: &str =
        "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: web, image: 'web:1'}]}}";

    fn settings(version: &str) -> Settings {
        let (image, channels) = ("example.com/demo:1".parse().unwrap(), vec!["alpha".to_owned()]);
        let (package, default_channel, replaces, flags, accepted_flags) = Default::default();
        Settings { version: version.into(), image, package, channels, default_channel, replaces, flags, accepted_flags }
    }

    fn description(folder: &Folder) -> Json {
        let bundle = Bundle::of(&folder.load(), &settings("v1.2.0")).unwrap();
        opwright_yaml::to_json(&bundle.files["manifests/demo.clusterserviceversion.yaml"]).unwrap()
    }

    #[test]
    fn a_bundle_has_the_examples_crds_permissions_and_images() {
        let described = description(&Folder::with_chart(&[("templates/pod.yaml", POD)]));
        let (spec, examples) = (&described["spec"], text(&described["metadata"]["annotations"]["alm-examples"]));
        assert_eq!(described["metadata"]["name"], "demo.v1.2.0");
        assert_eq!(serde_json::from_str::<Json>(examples).unwrap()[0]["kind"], "Widget");
        assert_eq!(spec["customresourcedefinitions"]["owned"][0]["name"], "widgetry.example.com");
        assert!(spec["install"]["spec"]["clusterPermissions"][0]["rules"].to_string().contains("pods"));
        let images = json!([{"name": "manager", "image": "example.com/demo:1"}, {"name": "web", "image": "web:1"}]);
        assert_eq!(spec["relatedImages"], images);
    }

    #[test]
    fn what_a_person_wrote_in_the_base_is_kept() {
        let folder = Folder::with_chart(&[]);
        let base = "{apiVersion: v1, kind: ClusterServiceVersion, spec: {displayName: Widgets, version: 0.0.0}}";
        folder.write("config/manifests/bases/demo.yaml", base);
        let spec = &description(&folder)["spec"];
        assert_eq!((text(&spec["displayName"]), text(&spec["version"])), ("Widgets", "1.2.0"));
    }

    #[test]
    fn a_long_name_is_cut_to_fit_a_label_and_the_next_version_replaces_that_name() {
        let (project, package) = (Folder::with_chart(&[]).load(), "a-".repeat(31) + "a");
        let describe = |version: &str, replaces: Option<&str>| {
            let settings =
                Settings { package: Some(package.clone()), replaces: replaces.map(Into::into), ..settings(version) };
            let file = format!("manifests/{package}.clusterserviceversion.yaml");
            Bundle::of(&project, &settings).map(|bundle| opwright_yaml::to_json(&bundle.files[&file]).unwrap())
        };
        let (first, second) = (describe("1.9.0", None).unwrap(), describe("1.10.0", Some("1.9.0")).unwrap());
        assert!(
            [&first, &second].iter().all(|it| opwright_manifest::names::is_label_value(text(&it["metadata"]["name"])))
        );
        assert_eq!(second["spec"]["replaces"], first["metadata"]["name"]);
        assert!(matches!(describe(&format!("1.0.0-{}", "a".repeat(55)), None), Err(Error::BadName { .. })));
    }

    #[test]
    fn the_least_kubernetes_is_ours_unless_the_base_names_one() {
        let folder = Folder::with_chart(&[]);
        assert_eq!(description(&folder)["spec"]["minKubeVersion"], "1.27.0");
        folder.write(
            "config/manifests/bases/demo.yaml",
            "{apiVersion: v1, kind: ClusterServiceVersion, spec: {minKubeVersion: 1.30.0}}",
        );
        assert_eq!(description(&folder)["spec"]["minKubeVersion"], "1.30.0");
    }

    #[test]
    fn an_earlier_bundle_is_replaced_only_when_asked() {
        let folder = Folder::with_chart(&[]);
        let write = |settings, force| Bundle::of(&folder.load(), &settings)?.write(&folder.path("bundle"), force);
        write(settings("1.0.0"), false).unwrap();
        let renamed = || Settings { package: Some("other".into()), ..settings("1.1.0") };
        assert!(matches!(write(renamed(), false), Err(Error::Exists(_))));
        write(renamed(), true).unwrap();
        assert!(!folder.path("bundle/manifests/demo.clusterserviceversion.yaml").exists());
        assert!(matches!(write(settings("1.0"), true), Err(Error::BadName { .. })));
    }
}
