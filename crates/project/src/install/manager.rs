//! Makes the Deployment of a Kustomize tree run Opwright, and changes as little else as it can.

use std::collections::BTreeMap;

use opwright_manifest::{items, text};
use serde_json::json;

use super::deployment::Deployment;
use super::{artifacts, webhooks};
use crate::image::Reference;
use crate::kustomize::Tree;
use crate::project::{manager_container, manager_index};
use crate::{Document, Error, Json, Project};

const ELECTION_FLAGS: [&str; 2] = ["--leader-elect", "--enable-leader-election"];

/// The flags that `run` accepts, with their dashes, and for each whether it must have a value.
pub type RunFlags = BTreeMap<String, bool>;

impl Deployment {
    /// The tree's Deployment if it has one, and else ours.
    pub fn new(
        project: &Project,
        image: &Reference,
        accepted: &RunFlags,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let Some((tree, manager)) = project.built_manager() else { return Ok(Self::of(project, image)) };
        manager.expect_maps(&["metadata.labels", "spec.template.metadata", "spec.template.metadata.annotations"])?;
        warnings.extend(webhooks::unanswered(tree, manager));
        let mut warn = |field: &str, message: String| warnings.push(manager.remark(field, &message));
        let (old, index) = (manager_container(manager), manager_index(manager));
        let path = format!("spec.template.spec.containers[{index}]");
        let words = |key: &str| Vec::from_iter(items(&old[key]).iter().map(word));
        let (command, mut given) = (words("command"), words("args"));
        let program = command.first().map(|path| path.rsplit('/').next().unwrap_or_default());
        if program.is_some_and(|name| ["helm-operator", "ansible-operator", "opwright", "manager"].contains(&name)) {
            given.splice(..0, command[1..].iter().cloned());
        } else if let Some(name) = program {
            warn(&format!("{path}.command"), format!("the command {name} is left out, for the image's entry point"));
        }
        // The entry point has that word already.
        given.drain(..usize::from(given.first().is_some_and(|first| first == "run")));
        let mut flags = project.builtin_flags();
        for flag in joined(given, accepted) {
            match name_of(&flag) {
                name if accepted.contains_key(name) => flags.push(flag),
                name => {
                    warn(&format!("{path}.args"), format!("`opwright run` does not take {name}, so it is left out"))
                }
            }
        }
        let lease = elect(&mut flags, project);

        let mut deployment = Self {
            name: manager.name().to_owned(),
            account: account_of(manager).to_owned(),
            lease,
            labels: manager.object["metadata"]["labels"].clone(),
            spec: manager.object["spec"].clone(),
            index,
        };
        let container = deployment.container();
        container.as_object_mut().and_then(|fields| fields.remove("command"));
        (container["image"], container["args"]) = (image.to_string().into(), flags.into());
        if container["imagePullPolicy"] == "Always" && *image == Reference::local(&project.name) {
            // No registry has the image of that name.
            container["imagePullPolicy"] = "IfNotPresent".into();
        }
        warnings.extend(replace_image(&mut deployment.spec, manager, manager, image));
        deployment.complete(project);
        Ok(deployment)
    }

    /// Adds what Opwright needs and the program that it replaces did not.
    fn complete(&mut self, project: &Project) {
        if self.variables().iter().all(|variable| variable["name"] != "POD_NAMESPACE") {
            self.set_variable("POD_NAMESPACE", "metadata.namespace");
        }
        if let Some(service) = artifacts::service_name(project) {
            // A probe may have only one handler.
            self.container()["readinessProbe"] = json!({});
            self.serve_artifacts(&service);
        }
        let container = self.container();
        let has_room = container["securityContext"]["readOnlyRootFilesystem"] != true
            || items(&container["volumeMounts"]).iter().any(|mount| mount["mountPath"] == "/tmp");
        if !project.ansible.is_empty() && !has_room {
            let name = "opwright-tmp";
            self.mount(json!({"name": name, "emptyDir": {}}), json!({"name": name, "mountPath": "/tmp"}));
        }
    }
}

/// The tree's objects other than its CRDs and the operator's Deployment.
pub(crate) fn other_objects(tree: &Tree, image: &Reference, warnings: &mut Vec<String>) -> Vec<Document> {
    let manager = tree.manager();
    let is_manager = |document: &Document| manager.is_some_and(|manager| std::ptr::eq(manager, document));
    let mut others = Vec::new();
    for document in tree.objects.iter().filter(|document| !document.is_crd() && !is_manager(document)) {
        let mut other = document.clone();
        if let Some((spec, manager)) = other.object.get_mut("spec").zip(manager) {
            warnings.extend(replace_image(spec, document, manager, image));
        }
        others.push(other);
    }
    others
}

/// `make deploy` replaces the operator's image wherever it stands. `spec` is that of `owner`.
fn replace_image(spec: &mut Json, owner: &Document, manager: &Document, image: &Reference) -> Vec<String> {
    let (old, new) = (&manager_container(manager)["image"], image.to_string());
    let mut warnings = Vec::new();
    for pod in ["/template/spec", "/jobTemplate/spec/template/spec"] {
        for list in ["initContainers", "containers"] {
            let containers = spec.pointer_mut(&format!("{pod}/{list}")).and_then(Json::as_array_mut);
            let is_old = |container: &&mut Json| old.is_string() && container["image"] == *old && *old != new;
            for container in containers.into_iter().flatten().filter(is_old) {
                container["image"] = new.as_str().into();
                let name = text(&container["name"]);
                let message = format!("the container {name} gets the operator's image too: see that it can run there");
                warnings.push(owner.remark("spec", &message));
            }
        }
    }
    warnings
}

pub(crate) fn account_of(deployment: &Document) -> &str {
    let pod = &deployment.object["spec"]["template"]["spec"];
    let names = ["serviceAccountName", "serviceAccount"].map(|key| text(&pod[key]));
    names.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
}

/// Switches leader election on unless a flag decides that, and gives the Lease's name.
fn elect(flags: &mut Vec<String>, project: &Project) -> String {
    if !flags.iter().any(|flag| ELECTION_FLAGS.contains(&name_of(flag))) {
        flags.push(ELECTION_FLAGS[0].to_owned());
    }
    if let Some(id) = flags.iter().rev().find_map(|flag| flag.strip_prefix("--leader-election-id=")) {
        return id.to_owned();
    }
    let id = project.variables().remove("OPERATOR_NAME").filter(|name| !name.is_empty());
    let id = id.unwrap_or_else(|| project.name.clone());
    flags.push(format!("--leader-election-id={id}"));
    id
}

/// Each flag as one word, `--flag=value`.
fn joined(words: Vec<String>, accepted: &RunFlags) -> Vec<String> {
    let (mut words, mut flags) = (words.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let is_open = word.starts_with('-') && !word.contains('=');
        let is_value = |next: &String| is_open && (!next.starts_with('-') || accepted.get(&word) == Some(&true));
        flags.push(words.next_if(is_value).map_or_else(|| word.clone(), |value| format!("{word}={value}")));
    }
    flags
}

fn name_of(flag: &str) -> &str {
    flag.split('=').next().unwrap_or_default()
}

fn word(argument: &Json) -> String {
    argument.as_str().map_or_else(|| argument.to_string(), str::to_owned)
}
