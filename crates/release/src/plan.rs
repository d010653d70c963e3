//! From a stored manifest to the objects that are sent. No I/O.

use std::collections::{BTreeSet, HashMap};

use opwright_cluster::{Catalog, Name};
use opwright_manifest::{Fingerprint, ObjectId, Shape, normalize, objects_of, text};
use serde_json::Value as Json;

use crate::owner::{CHART_LABEL, RELEASE_NAME, RELEASE_NAMESPACE, is_kept, set_metadata};
use crate::record::Record;
use crate::state::Entry;
use crate::{Error, Target};

pub(crate) struct Plan {
    /// In the order of installation.
    pub objects: Vec<Planned>,
    /// In the order in which they run. Test hooks are left to `helm test`.
    pub hooks: Vec<PlannedHook>,
    /// False if it was made with another shape than the inventory was, for want of that one.
    pub is_current: bool,
    pub notices: Vec<String>,
}

pub(crate) struct Planned {
    pub entry: Entry,
    /// Of the chart's own spec, for a Job or Pod.
    pub fixed_spec: Option<Fingerprint>,
    pub json: Json,
}

pub(crate) struct PlannedHook {
    pub object: Planned,
    pub events: Vec<String>,
    pub delete_policies: Vec<String>,
}

impl Plan {
    /// The objects as the chart wrote them, each in its namespace.
    pub fn read(record: &Record, catalog: &Catalog) -> Result<Self, Error> {
        let release = Name::new(&record.namespace, &record.name);
        let read = |manifest| Self::objects_in(manifest, &release, record.version, catalog);
        let mut objects: Vec<Planned> = Vec::new();
        let mut positions = HashMap::new();
        let mut notices = Vec::new();
        for object in read(&record.manifest)? {
            let position = *positions.entry(object.entry.id.clone()).or_insert(objects.len());
            match objects.get_mut(position) {
                None => objects.push(object),
                Some(twin) if twin.json == object.json => {}
                Some(twin) => {
                    notices.push(format!("the chart renders {} twice, and the last one counts", object.entry.id));
                    *twin = object;
                }
            }
        }
        let mut runnable: Vec<_> = record.hooks.iter().filter(|hook| hook.events.iter().any(|e| e != "test")).collect();
        runnable.sort_by_key(|hook| (hook.weight, &hook.name));
        let mut hooks = Vec::new();
        for hook in runnable {
            for object in read(&hook.manifest)? {
                hooks.push(PlannedHook {
                    object,
                    events: hook.events.clone(),
                    delete_policies: hook.delete_policies.clone(),
                });
            }
        }
        Ok(Self { objects, hooks, is_current: true, notices })
    }

    pub fn objects_in(manifest: &str, release: &Name, revision: u32, catalog: &Catalog) -> Result<Vec<Planned>, Error> {
        let objects = objects_of(manifest).map_err(|error| Error::BadObject(format!("invalid YAML: {error}")))?;
        objects.into_iter().map(|json| Planned::new(json, release, revision, catalog)).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Planned> {
        self.objects.iter().chain(self.hooks.iter().map(|hook| &hook.object))
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Planned> {
        self.objects.iter_mut().chain(self.hooks.iter_mut().map(|hook| &mut hook.object))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.objects.iter().map(|object| object.entry.clone())
    }

    pub fn namespaces(&self) -> BTreeSet<String> {
        self.all().map(|object| object.entry.id.namespace.clone()).filter(|namespace| !namespace.is_empty()).collect()
    }

    pub fn events(&self) -> BTreeSet<String> {
        self.hooks.iter().flat_map(|hook| hook.events.iter().cloned()).collect()
    }

    pub fn check_reach(&self, namespace: &str) -> Result<(), Error> {
        match self.all().find(|object| object.entry.id.namespace != namespace) {
            Some(outside) => Err(Error::OutOfReach(Box::new(outside.entry.id.clone()))),
            None => Ok(()),
        }
    }

    /// Applies pod overrides and policy.
    pub fn shape(&mut self, shape: &Shape) -> Result<(), Error> {
        let mut objects: Vec<Json> = self.all_mut().map(|object| object.json.take()).collect();
        let notices = shape.apply(&mut objects).map_err(|error| Error::Input(error.to_string()))?;
        self.notices.extend(notices);
        self.all_mut().zip(objects).for_each(|(object, json)| object.json = json);
        Ok(())
    }

    /// Adds the marks of ownership, which are no part of the stored manifest, and settles each object's fingerprint.
    pub fn mark(&mut self, target: &Target) {
        let Name { namespace, name } = &target.release;
        for object in &mut self.objects {
            set_metadata(&mut object.json, "labels", "app.kubernetes.io/managed-by", "Helm");
            set_metadata(&mut object.json, "annotations", RELEASE_NAME, name);
            set_metadata(&mut object.json, "annotations", RELEASE_NAMESPACE, namespace);
        }
        for object in self.all_mut() {
            set_metadata(&mut object.json, "labels", CHART_LABEL, target.chart.name());
            target.owner.mark(&mut object.json, &object.entry.id);
            object.entry.body = Fingerprint::of(&object.json);
        }
    }
}

impl Planned {
    fn new(mut json: Json, release: &Name, revision: u32, catalog: &Catalog) -> Result<Self, Error> {
        let mut id = ObjectId::of(&json);
        let prefix = text(&json["metadata"]["generateName"]);
        if id.name.is_empty() && !prefix.is_empty() {
            // A name that we choose can be recorded before the object exists.
            let suffix = Fingerprint::of(&(&release.name, revision, &json)).to_string();
            id.name = format!("{prefix}{}", &suffix[..5]);
        }
        let missing = [("apiVersion", text(&json["apiVersion"])), ("kind", &id.kind), ("metadata.name", &id.name)];
        if let Some((field, _)) = missing.iter().find(|(_, value)| value.is_empty()) {
            let object = format!("{} {}", id.kind, id.name);
            let object = Some(object.trim()).filter(|object| !object.is_empty()).unwrap_or("an object");
            return Err(Error::BadObject(format!("{object} whose {field} is missing or is not text")));
        }
        normalize(&mut json);
        let is_namespaced = catalog.preferred(&id.group, &id.kind).is_none_or(|resource| resource.namespaced);
        if let Some(metadata) = json.get_mut("metadata").and_then(Json::as_object_mut) {
            metadata.insert("name".into(), id.name.as_str().into());
            if !is_namespaced {
                id.namespace.clear();
                metadata.remove("namespace");
            } else if id.namespace.is_empty() {
                id.namespace.clone_from(&release.namespace);
                metadata.insert("namespace".into(), id.namespace.as_str().into());
            }
        }
        let fixed_spec = runs_to_completion(&id).then(|| Fingerprint::of(&json["spec"]));
        let expires = id.is("batch", "Job") && json["spec"]["ttlSecondsAfterFinished"].is_number();
        let entry =
            Entry { replicas: json["spec"]["replicas"].as_i64(), keep: is_kept(&json), expires, ..Entry::new(id) };
        Ok(Self { entry, fixed_spec, json })
    }
}

pub(crate) fn runs_to_completion(id: &ObjectId) -> bool {
    id.is("batch", "Job") || id.is("", "Pod")
}
