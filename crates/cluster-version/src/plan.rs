//! From a payload to the steps of a pass and the objects that are sent. No I/O.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE, Engine};
use opwright_cluster::Catalog;
use opwright_engine::policy::Governing;
use opwright_manifest::{Fingerprint, ObjectId, PodOverrides, PodPaths, Shape};
use serde_json::Value as Json;

use crate::member::{Member, Wanted};
use crate::payload::{Capabilities, GroupKind, Manifest, Payload};

/// Everything besides the payload's text that decides which objects there are, and what they look like.
pub struct Terms {
    pub payload: Arc<Payload>,
    pub capabilities: Capabilities,
    pub places: Places,
    pub shape: Shape,
}

/// Gives each object the namespace that the API server will.
pub struct Places {
    /// For objects that need a namespace and name none.
    home: String,
    /// A kind that nobody has defined yet is absent.
    is_namespaced: BTreeMap<GroupKind, bool>,
}

pub struct Plan {
    pub terms: Terms,
    pub steps: Vec<Step>,
    /// Each object once, in the order of its first step.
    pub objects: Vec<Object>,
    pub notices: Vec<String>,
    /// `status.versionHash`.
    pub hash: String,
}

pub struct Step {
    manifest: usize,
    pub action: Action,
}

pub enum Action {
    /// With its position among the objects.
    Apply(usize),
    /// A tombstone.
    Delete(Box<Member>),
}

pub struct Object {
    manifest: usize,
    pub member: Member,
    /// Why policy does not let it be applied.
    pub refusal: Option<String>,
}

impl Places {
    pub fn new(payload: &Payload, catalog: &Catalog, home: &str) -> Self {
        let scope = |((group, kind), defined): (&GroupKind, &Option<bool>)| {
            let served = || catalog.preferred(group, kind).map(|resource| resource.namespaced);
            Some(((group.clone(), kind.clone()), defined.or_else(served)?))
        };
        Self { home: home.to_owned(), is_namespaced: payload.kinds.iter().filter_map(scope).collect() }
    }

    pub fn of(&self, written: &ObjectId) -> ObjectId {
        let namespace = match self.is_namespaced.get(&(written.group.clone(), written.kind.clone())) {
            Some(false) => "",
            Some(true) if written.namespace.is_empty() => &self.home,
            _ => &written.namespace,
        };
        ObjectId { namespace: namespace.to_owned(), ..written.clone() }
    }

    /// Those for which policies are chosen.
    pub fn namespaces_with_pods(&self, payload: &Payload) -> BTreeSet<String> {
        let workloads = payload.manifests.iter().filter(|manifest| has_pods(&manifest.id));
        workloads.map(|manifest| self.of(&manifest.id).namespace).filter(|namespace| !namespace.is_empty()).collect()
    }
}

pub fn has_pods(id: &ObjectId) -> bool {
    PodPaths::default().kind_has_pods(&id.group, &id.kind)
}

pub fn shape_of(policies: Governing) -> Shape {
    Shape::new(PodOverrides::default(), PodPaths::default(), policies)
}

impl Terms {
    pub fn fingerprint(&self) -> Fingerprint {
        let (Payload { archive, image, .. }, scopes) = (&*self.payload, Vec::from_iter(&self.places.is_namespaced));
        Fingerprint::of(&(&archive.digest, image, &self.capabilities, scopes, self.shape.digest()))
    }

    fn unshaped(&self, manifest: &Manifest) -> Wanted {
        let mut object: Json = serde_json::from_str(&manifest.body).unwrap_or_default();
        object["metadata"]["namespace"] = self.places.of(&manifest.id).namespace.into();
        let own_spec = if has_pods(&manifest.id) { Fingerprint::of(&object["spec"]) } else { Fingerprint::default() };
        Wanted { object, own_spec, is_create_only: manifest.is_create_only() }
    }

    /// With what its author should be told.
    fn shaped(&self, manifest: &Manifest) -> Result<(Wanted, Vec<String>), String> {
        let mut wanted = self.unshaped(manifest);
        let notices = match has_pods(&manifest.id) {
            true => self.shape.apply(std::slice::from_mut(&mut wanted.object)).map_err(|error| error.to_string())?,
            false => Vec::new(),
        };
        Ok((wanted, notices))
    }
}

impl Plan {
    pub fn new(terms: Terms) -> Result<Self, String> {
        let payload = &*terms.payload;
        let (mut steps, mut notices) = (Vec::new(), payload.skipped.clone());
        let (mut sources, mut positions) = (Vec::<usize>::new(), HashMap::new());
        let member_of =
            |wanted, manifest: &Manifest| Member::of(wanted).map_err(|error| format!("{}: {error}", manifest.file));
        for (index, manifest) in payload.enabled(&terms.capabilities) {
            if manifest.is_tombstone() {
                let member = member_of(terms.unshaped(manifest), manifest)?;
                steps.push(Step { manifest: index, action: Action::Delete(Box::new(member)) });
                continue;
            }
            let position = match positions.entry(terms.places.of(&manifest.id)) {
                Entry::Vacant(place) => {
                    sources.push(index);
                    *place.insert(sources.len() - 1)
                }
                Entry::Occupied(place) => {
                    let earlier = &payload.manifests[std::mem::replace(&mut sources[*place.get()], index)];
                    if earlier.body != manifest.body {
                        notices.push(format!(
                            "{} differs in {} and {}, and the latter counts",
                            place.key(),
                            earlier.file,
                            manifest.file
                        ));
                    }
                    *place.get()
                }
            };
            steps.push(Step { manifest: index, action: Action::Apply(position) });
        }
        steps.retain(|step| match &step.action {
            Action::Delete(member) if positions.contains_key(member.id()) => {
                notices.push(format!("the tombstone of {} is ignored: the payload also ships it", member.id()));
                false
            }
            _ => true,
        });
        let mut objects = Vec::new();
        for index in sources {
            let manifest = &payload.manifests[index];
            let (wanted, refusal) = match terms.shaped(manifest) {
                Ok((wanted, mut told)) => {
                    notices.append(&mut told);
                    (wanted, None)
                }
                Err(refusal) => (terms.unshaped(manifest), Some(refusal)),
            };
            objects.push(Object { manifest: index, member: member_of(wanted, manifest)?, refusal });
        }
        let hash = version_hash(steps.iter().map(|step| &*payload.manifests[step.manifest].body));
        Ok(Self { terms, steps, objects, notices, hash })
    }

    pub fn payload(&self) -> &Payload {
        &self.terms.payload
    }

    pub fn manifest(&self, step: &Step) -> &Manifest {
        &self.payload().manifests[step.manifest]
    }

    pub fn id<'a>(&'a self, step: &'a Step) -> &'a ObjectId {
        match &step.action {
            Action::Apply(position) => self.objects[*position].member.id(),
            Action::Delete(member) => member.id(),
        }
    }

    /// Made when needed, as most passes send nothing.
    pub fn wanted(&self, object: &Object) -> Result<Wanted, String> {
        self.terms.shaped(&self.payload().manifests[object.manifest]).map(|(wanted, _)| wanted)
    }

    pub fn configures_trust(&self) -> bool {
        self.steps.iter().any(|step| self.manifest(step).configures_trust())
    }

    /// The ConfigMap of that name that the payload ships.
    pub fn config_map(&self, name: &str) -> Option<&ObjectId> {
        self.objects.iter().map(|object| object.member.id()).find(|id| id.is("", "ConfigMap") && id.name == name)
    }
}

/// 64-bit FNV-1a.
fn version_hash<'a>(bodies: impl Iterator<Item = &'a str>) -> String {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    BASE64_URL_SAFE.encode(bodies.flat_map(str::bytes).fold(0xcbf2_9ce4_8422_2325, mix).to_be_bytes())
}

#[cfg(test)]
pub mod tests {
    use opwright_cluster::Resource;

    use super::*;
    use crate::payload::Filter;
    use crate::payload::tests::{load, object};

    pub fn plan(files: &[&str], served: &[Resource]) -> Plan {
        let names: Vec<_> = (0..files.len()).map(|index| format!("release-manifests/{index}.yaml")).collect();
        let files: Vec<_> = names.iter().map(String::as_str).zip(files.iter().copied()).collect();
        let payload = Arc::new(load(&Filter::default(), &files).unwrap());
        let places = Places::new(&payload, &served.iter().cloned().collect(), "home");
        let terms =
            Terms { capabilities: payload.known_capabilities.clone(), payload, places, shape: Shape::default() };
        Plan::new(terms).unwrap()
    }

    #[test]
    fn an_object_of_several_files_is_one_object_with_the_last_content() {
        let [first, last] = ["a: '1'", "a: '2'"].map(|annotation| object("Secret", "s", annotation));
        let plan = plan(&[&first, &object("Secret", "s", "release.openshift.io/delete: 'true'"), &last], &[]);
        assert_eq!((plan.steps.len(), plan.objects.len(), plan.notices.len()), (2, 1, 2));
        assert_eq!(plan.wanted(&plan.objects[0]).unwrap().object["metadata"]["annotations"]["a"], "2");
    }

    #[test]
    fn the_scope_of_a_kind_decides_an_objects_namespace() {
        let text = "{apiVersion: v1, kind: Node, metadata: {name: a, namespace: stray}}\n---\n\
                    {apiVersion: v1, kind: Secret, metadata: {name: a}}\n---\n\
                    {apiVersion: x.io/v1, kind: Own, metadata: {name: a, namespace: stray}}\n---\n\
                    {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: owns.x.io},\
                     spec: {group: x.io, scope: Cluster, names: {kind: Own}}}";
        let plan = plan(&[text], &[Resource::built_in("v1", "Node", false), Resource::built_in("v1", "Secret", true)]);
        let ids: Vec<_> = plan.objects.iter().take(3).map(|object| object.member.id().to_string()).collect();
        assert_eq!(ids, ["Node a", "Secret home/a", "Own a"]);
    }
}
