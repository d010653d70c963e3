//! A dry run as it is shown to people.

use opwright_manifest::{ObjectId, PodPaths};
use serde_json::Value as Json;

use crate::mask::mask;
use crate::{Applier, Change, ChangeSet, Outcome};

/// What a pass would change. No text in it holds a secret once [`Diff::mask`] has been called.
#[derive(Default)]
pub struct Diff {
    /// The objects that would be created, changed or deleted.
    pub differences: Vec<Difference>,
    /// The number of the revision that would be made, where the front end has revisions.
    pub revision: Option<u32>,
    /// The hooks that would run.
    pub hooks: Vec<ObjectId>,
    /// Writes that would be refused.
    pub refusals: Vec<String>,
    /// What else the reader should know.
    pub notices: Vec<String>,
}

/// One object, without its status and the metadata that the server keeps.
pub struct Difference {
    /// Which object it is.
    pub id: ObjectId,
    /// Null for an object that would be created.
    pub before: Json,
    /// Null for an object that would be deleted.
    pub after: Json,
    /// Its pods would be replaced.
    pub restarts: bool,
    /// It would be deleted and created anew.
    pub is_recreated: bool,
}

impl Diff {
    /// Takes in the changes of a pass in [`crate::Mode::Diff`], apart from its failures.
    pub fn add_changes(&mut self, changes: ChangeSet, pod_paths: &PodPaths) {
        for Change { id, outcome, sides } in changes.0 {
            if let Some((before, after)) = sides.map(|sides| *sides) {
                self.add(&id, before, after, pod_paths);
            }
            if let Outcome::Recreating(cause) = outcome {
                self.notices.push(format!("{id} would be deleted and created anew: {cause}"));
                self.differences.last_mut().filter(|it| it.id == id).into_iter().for_each(|it| it.is_recreated = true);
            }
        }
    }

    /// Adds an object, unless its two sides are alike.
    pub fn add(&mut self, id: &ObjectId, mut before: Json, mut after: Json, pod_paths: &PodPaths) {
        [&mut before, &mut after].into_iter().for_each(drop_bookkeeping);
        if before != after {
            let has_new_pods = pod_paths.templates(&before) != pod_paths.templates(&after);
            let restarts = !before.is_null() && !after.is_null() && has_new_pods && replaces_its_pods(id, &after);
            self.differences.push(Difference { id: id.clone(), before, after, restarts, is_recreated: false });
        }
    }

    /// Hides the secrets that the pass has met.
    pub fn mask(&mut self, applier: &Applier) {
        let mut secrets = applier.reader.secrets.clone();
        secrets.forget_parts_of(&applier.identity.name.to_string());
        self.differences.iter().for_each(|difference| secrets.forget_parts_of(&difference.id.name));
        for Difference { before, after, .. } in &mut self.differences {
            mask(before, after, &secrets);
        }
        for message in self.refusals.iter_mut().chain(&mut self.notices) {
            *message = applier.describe(message);
        }
    }
}

/// A custom kind with pod paths is taken to replace them.
fn replaces_its_pods(id: &ObjectId, object: &Json) -> bool {
    let is_held = object["spec"]["paused"] == true || object["spec"]["updateStrategy"]["type"] == "OnDelete";
    let rolls = id.group.contains('.') || ["Deployment", "StatefulSet", "DaemonSet"].contains(&id.kind.as_str());
    rolls && !is_held && object["spec"]["replicas"] != 0
}

pub(crate) fn drop_bookkeeping(object: &mut Json) {
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    let Some(metadata) = fields.get_mut("metadata").and_then(Json::as_object_mut) else { return };
    for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
        metadata.remove(field);
    }
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Json::as_object_mut) {
        // The first repeats the whole object, a Secret's data included. The second counts changes of the template.
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        annotations.remove("deprecated.daemonset.template.generation");
    }
}
