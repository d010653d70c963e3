//! The shape step: a resource's patches and pod overrides, and the administrator's policies, applied to rendered objects.

mod admission;
mod autoscalers;
mod departures;
mod fields;
pub(crate) mod glob;
mod merge;
mod overrides;
mod patches;
mod pods;
mod policy;
mod quantity;
mod reservation;
mod schema;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::json::{items, text};
pub use admission::Admission;
pub use departures::{Departure, departures};
use fields::PRIVILEGED;
use overrides::Layer;
pub use overrides::{POD_OVERRIDES_ANNOTATION, POD_OVERRIDES_FIELD, PodOverrides};
pub use patches::{Patch, PatchPoint};
use pods::Pod;
pub use pods::{CONTAINER_LISTS, PodPath, PodPaths};
pub use policy::Policy;
pub use quantity::Quantity;
pub use reservation::reserved;
pub use schema::{FieldError, FieldPath, Step, closest};
pub use workload::Workload;

/// Everything that changes the pods of one release after rendering.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    patches: Vec<Patch>,
    overrides: PodOverrides,
    pod_paths: PodPaths,
    policies: BTreeMap<String, Vec<Arc<Policy>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    #[error("{0}")]
    Refused(#[from] FieldError),
    #[error("WorkloadPolicy {policy} requires {what} for {resource}, which container {container} of {workload} lacks")]
    Missing { policy: String, what: &'static str, resource: String, container: String, workload: String },
    #[error("no pod may change while a policy is broken: {0}")]
    BrokenPolicy(String),
}

impl Shape {
    /// `policies` holds those that govern each namespace. They apply in the order of their scopes and names.
    pub fn new(overrides: PodOverrides, pod_paths: PodPaths, policies: BTreeMap<String, Vec<Arc<Policy>>>) -> Self {
        // Every release holds a shape, and a map that has been emptied would keep its memory.
        let mut policies = BTreeMap::from_iter(policies.into_iter().filter(|(_, governing)| !governing.is_empty()));
        policies.values_mut().for_each(|governing| governing.sort_by(|a, b| a.rank().cmp(&b.rank())));
        Self { patches: Vec::new(), overrides, pod_paths, policies }
    }

    pub fn with_patches(self, patches: Vec<Patch>) -> Self {
        Self { patches, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.patches.is_empty() && self.overrides.is_empty() && self.all_policies().all(Policy::is_unread)
    }

    /// Whether the resource asks for something that is refused while policies cannot be read.
    pub fn may_give_privilege(&self) -> bool {
        PRIVILEGED.iter().any(|field| {
            self.overrides.layers().iter().any(|layer| layer.fields.get(field).is_some())
                || self.patches.iter().any(|patch| patch.mentions(field))
        })
    }

    /// Whether it has no policy only because none could be read, so that it would undo what those have set.
    pub fn lacks_policies(&self) -> bool {
        !self.policies.is_empty() && self.all_policies().all(Policy::is_unread)
    }

    fn all_policies(&self) -> impl Iterator<Item = &Policy> {
        self.policies.values().flatten().map(Arc::as_ref)
    }

    /// Leaves out what cannot change a pod, such as a policy's name or where an override is written.
    /// It is the empty string when there is nothing to do.
    pub fn digest(&self) -> String {
        if self.is_empty() {
            return String::new();
        }
        let counts = |policy: &&Arc<Policy>| !policy.is_unread() || self.may_give_privilege();
        let effects = |all: &Vec<Arc<Policy>>| all.iter().filter(counts).map(|policy| policy.effect()).collect();
        let mut policies: BTreeMap<_, Vec<_>> = self.policies.iter().map(|(name, all)| (name, effects(all))).collect();
        policies.retain(|_, effects| !effects.is_empty());
        let effect = [json!(self.overrides.digest()), json!(self.pod_paths), json!(policies)];
        digest_of(&effect.into_iter().chain(self.patches.iter().map(Patch::effect)).collect())
    }

    /// Applies the resource's patches to objects, each with the file that made it. It comes before [`Self::apply`].
    pub fn patch(&self, objects: &mut [(&mut Json, &str)]) -> Result<Vec<String>, ShapeError> {
        let policies = |namespace: &str| self.policies.get(namespace).into_iter().flatten().map(Arc::as_ref).collect();
        self.patches.iter().filter_map(|patch| patch.apply(objects, &self.pod_paths, policies).transpose()).collect()
    }

    /// Shapes a release's objects and hooks, whose namespaces must be filled in, and returns what the
    /// resource's author should be told. After an error the objects are half changed: discard them.
    pub fn apply(&self, objects: &mut [Json]) -> Result<Vec<String>, ShapeError> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let mut pass = Pass::over(objects, &self.overrides);
        for object in objects {
            let workload = Workload::of(object);
            let policies = self.policies.get(&workload.namespace).map_or(&[][..], Vec::as_slice);
            if self.overrides.is_empty() && policies.is_empty() {
                continue;
            }
            pass.notices.extend(self.pod_paths.out_of_reach(object).map(|why| format!("{workload} {why}")));
            self.pod_paths.each_pod(object, |pod| pass.shape(&workload, pod, policies))?;
        }
        Ok(pass.into_notices())
    }
}

fn digest_of(effect: &Json) -> String {
    Sha256::digest(effect.to_string())[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One application of a shape to a release.
struct Pass<'a> {
    overrides: &'a PodOverrides,
    /// For each label key that a selector uses, one object with that selector.
    selector_keys: BTreeMap<String, Workload>,
    autoscalers: Vec<autoscalers::Measure>,
    /// Whether each layer that was offered a pod has taken one.
    selected: BTreeMap<&'a FieldPath, bool>,
    notices: BTreeSet<String>,
}

impl<'a> Pass<'a> {
    fn over(objects: &[Json], overrides: &'a PodOverrides) -> Self {
        let keys_of = |object| selector_keys(object).map(move |key| (key.to_owned(), Workload::of(object)));
        Self {
            overrides,
            selector_keys: objects.iter().flat_map(keys_of).collect(),
            autoscalers: objects.iter().flat_map(autoscalers::measures).collect(),
            selected: overrides.layers().iter().map(|layer| (&layer.path, false)).collect(),
            notices: BTreeSet::new(),
        }
    }

    fn shape(&mut self, workload: &Workload, mut pod: Pod, policies: &'a [Arc<Policy>]) -> Result<(), ShapeError> {
        let mut applied = Vec::new();
        for layer in self.overrides.layers() {
            if self.merge(layer, workload, &mut pod)? {
                policies.iter().try_for_each(|policy| policy.permit(layer))?;
                applied.push(layer);
            }
        }
        for policy in policies {
            for layer in policy.layers()? {
                if self.merge(layer, workload, &mut pod)? {
                    applied.push(layer);
                }
            }
        }
        check_pod(workload, &pod, &applied, policies.iter().map(Arc::as_ref))?;
        self.notices.extend(self.autoscalers.iter().filter_map(|measure| measure.blinded(workload, &pod, &applied)));
        Ok(())
    }

    /// Merges the layer into the pod if it selects it, and says whether it did.
    fn merge(&mut self, layer: &'a Layer, workload: &Workload, pod: &mut Pod) -> Result<bool, FieldError> {
        let selects = layer.selects(workload, pod);
        *self.selected.entry(&layer.path).or_default() |= selects;
        if !selects {
            return Ok(false);
        }
        for (key, value) in layer.fields["labels"].as_object().into_iter().flatten() {
            if let Some(user) = self.selector_keys.get(key)
                && pod.label(key) != value.as_str()
            {
                return Err(layer.path.key("labels").key(key).error(format!("the selector of {user} uses this label")));
            }
        }
        for field in merge::merge(layer, pod) {
            self.notices.insert(format!("{} has no place in the pods of {workload}", layer.path.key(field)));
        }
        Ok(true)
    }

    fn into_notices(mut self) -> Vec<String> {
        for (path, _) in self.selected.into_iter().filter(|(_, selected)| !selected) {
            self.notices.insert(match path.steps().last() {
                Some(Step::Index(_)) => format!("{} selects nothing", path.key("match")),
                _ => format!("{path} has no effect: the release has no pods"),
            });
        }
        self.notices.into_iter().collect()
    }
}

fn selector_keys(object: &Json) -> impl Iterator<Item = &str> {
    let spec = &object["spec"];
    [&spec["selector"], &spec["podSelector"], &spec["jobTemplate"]["spec"]["selector"]].into_iter().flat_map(
        |selector| {
            // A Service's selector is a bare map of labels.
            let labels = selector.get("matchLabels").unwrap_or(selector).as_object().into_iter().flatten();
            let expressions = items(&selector["matchExpressions"]).iter().map(|expression| text(&expression["key"]));
            labels.filter(|(_, value)| value.is_string()).map(|(key, _)| key.as_str()).chain(expressions)
        },
    )
}

/// Checks the amounts of a pod to which these layers were applied.
fn check_pod<'a>(
    workload: &Workload,
    pod: &Pod,
    applied: &[&Layer],
    policies: impl IntoIterator<Item = &'a Policy> + Clone,
) -> Result<(), ShapeError> {
    for container in pod.containers() {
        check_limits(workload, container, applied)?;
        policies
            .clone()
            .into_iter()
            .try_for_each(|policy| policy.check_required(workload, pod.resources(), container))?;
    }
    Ok(())
}

/// The API server would refuse this too, but only after earlier objects of the release had changed.
fn check_limits(workload: &Workload, container: &Json, applied: &[&Layer]) -> Result<(), FieldError> {
    let (name, resources) = (text(&container["name"]), &container["resources"]);
    for (resource, limit) in resources["limits"].as_object().into_iter().flatten() {
        let request = &resources["requests"][resource];
        let too_low = Quantity::of(limit).zip(Quantity::of(request)).is_some_and(|(limit, request)| limit < request);
        if too_low && let Some(path) = Layer::last_to_size(applied, name, resource) {
            let (limit, request) = (quantity::written(limit), quantity::written(request));
            let cause = format!("the limit {limit} is below the request {request} in container {name} of {workload}");
            return Err(path.error(cause));
        }
    }
    Ok(())
}
