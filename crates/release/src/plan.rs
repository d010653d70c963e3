//! From a stored manifest to the objects that are sent. No I/O.

use std::collections::{BTreeSet, HashMap};

use opwright_cluster::{Catalog, Name};
use opwright_manifest::{Fingerprint, ObjectId, Shape, normalize, objects_of, text};
use serde_json::Value as Json;

use crate::owner::{CHART_LABEL, MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE, is_kept, set_metadata};
use crate::record::Record;
use crate::state::{Entry, is_deletion};
use crate::{Access, Error, Handling, Ownership, Rules, Target, Write};

/// Lists more `generateOnce` keys, for a chart whose values decide which they are.
const GENERATE_ONCE: &str = "opwright.dev/generate-once";

const SOURCE: &str = "---\n# Source: ";

pub(crate) struct Plan {
    /// In the order of installation.
    pub objects: Vec<Planned>,
    /// In the order in which they run.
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
    /// The file that made it, as far as the manifest says.
    pub source: String,
    pub handling: Handling,
    pub is_hook: bool,
    /// Whether it may have an owner reference, and so be left to the garbage collector.
    pub is_collectable: bool,
    /// Without the marks of ownership, for an object that may not be ours alone.
    pub unmarked: Option<Json>,
}

pub(crate) struct PlannedHook {
    pub object: Planned,
    pub events: Vec<String>,
    pub delete_policies: Vec<String>,
}

impl Plan {
    /// The objects as the chart wrote them, each in its namespace.
    pub fn read(record: &Record, catalog: &Catalog) -> Result<Self, Error> {
        Self::with_tests(record, catalog, |_| false)
    }

    /// Also with the test hooks of these names.
    pub fn with_tests(record: &Record, catalog: &Catalog, runs_test: impl Fn(&str) -> bool) -> Result<Self, Error> {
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
        let mut runnable: Vec<_> = record
            .hooks
            .iter()
            .filter(|hook| runs_test(&hook.name) || hook.events.iter().any(|e| e != "test"))
            .collect();
        runnable.sort_by_key(|hook| (hook.weight, &hook.name));
        let mut hooks = Vec::new();
        for hook in runnable {
            for object in read(&hook.manifest)? {
                hooks.push(PlannedHook {
                    object: Planned { is_hook: true, source: hook.path.clone(), ..object },
                    events: hook.events.clone(),
                    delete_policies: hook.delete_policies.clone(),
                });
            }
        }
        Ok(Self { objects, hooks, is_current: true, notices })
    }

    pub fn objects_in(manifest: &str, release: &Name, revision: u32, catalog: &Catalog) -> Result<Vec<Planned>, Error> {
        let mut planned = Vec::new();
        for (source, document) in documents(manifest) {
            for json in objects_of(document).map_err(|error| Error::BadObject(format!("invalid YAML: {error}")))? {
                planned.push(Planned { source: source.to_owned(), ..Planned::new(json, release, revision, catalog)? });
            }
        }
        Ok(planned)
    }

    /// The objects and hooks of a render that is only looked at. What does not parse is left out.
    pub fn leniently(manifest: &str, hooks: &str, release: &Name, revision: u32, catalog: &Catalog) -> Vec<Planned> {
        let read = |text, is_hook| {
            let objects = documents(text).flat_map(|(_, it)| Self::objects_in(it, release, revision, catalog));
            objects.flatten().map(move |object| Planned { is_hook, ..object })
        };
        read(manifest, false).chain(read(hooks, true)).collect()
    }

    /// Says which Secrets could be made again.
    pub fn note_plain(&mut self, drawn: &BTreeSet<ObjectId>) {
        for Planned { entry, .. } in &mut self.objects {
            entry.is_plain = entry.id.is("", "Secret") && !drawn.contains(&entry.id);
        }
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

    pub fn check_reach(&self, rules: &Rules, namespace: &str) -> Result<(), Error> {
        match self.all().find(|object| !rules.reaches(&object.entry.id, namespace, Access::Write)) {
            Some(outside) => Err(Error::OutOfReach(Box::new(outside.entry.id.clone()))),
            None => Ok(()),
        }
    }

    /// Applies patches, pod overrides and policy.
    pub fn shape(&mut self, shape: &Shape) -> Result<(), Error> {
        let mut patchable: Vec<_> = self.objects.iter_mut().map(|object| (&mut object.json, &*object.source)).collect();
        self.notices.extend(shape.patch(&mut patchable).map_err(|error| Error::Input(error.to_string()))?);
        self.objects.iter_mut().for_each(|object| object.entry.replicas = object.json["spec"]["replicas"].as_i64());
        let mut objects: Vec<Json> = self.all_mut().map(|object| object.json.take()).collect();
        let notices = shape.apply(&mut objects).map_err(|error| Error::Input(error.to_string()))?;
        self.notices.extend(notices);
        self.all_mut().zip(objects).for_each(|(object, json)| object.json = json);
        Ok(())
    }

    /// Adds the marks of ownership, which are no part of the stored manifest, and settles each object's fingerprint.
    pub fn mark(&mut self, target: &Target) -> Result<(), Error> {
        let Name { namespace, name } = &target.release;
        // In a foreground deletion the garbage collector starts at once, and would not wait for a hook.
        let has_delete_hooks = self.events().iter().any(|event| is_deletion(event));
        for object in &mut self.objects {
            object.handle(&target.rules)?;
            object.is_collectable = !has_delete_hooks && !object.entry.holds_data() && !deletes_claims(&object.json);
            if !target.rules.keeps_managed_by {
                set_metadata(&mut object.json, "labels", MANAGED_BY, "Helm");
            }
            set_metadata(&mut object.json, "annotations", RELEASE_NAME, name);
            set_metadata(&mut object.json, "annotations", RELEASE_NAMESPACE, namespace);
        }
        for object in self.all_mut() {
            if target.supervision.is_none() {
                set_metadata(&mut object.json, "labels", CHART_LABEL, target.chart.name());
            }
            target.owner.label(&mut object.json, &object.entry.id);
            if object.is_collectable {
                target.owner.add_reference(&mut object.json, &object.entry.id, true);
            }
            object.entry.body = match object.handling == Handling::default() {
                true => Fingerprint::of(&object.json),
                false => Fingerprint::of(&(&object.json, &object.handling)),
            };
        }
        Ok(())
    }
}

/// Joins documents, each with the file that made it, as a manifest has them.
pub(crate) fn as_manifest<'a>(documents: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    documents.flat_map(|(source, document)| [SOURCE, source, "\n", document, "\n"]).collect()
}

/// Whether the object is a StatefulSet that takes its claims with it.
pub(crate) fn deletes_claims(object: &Json) -> bool {
    object["kind"] == "StatefulSet" && object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
}

/// The parts of a manifest, each with the file that its heading names.
pub(crate) fn documents(manifest: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_line_start = |at: &usize| *at > 0 && manifest[..*at].ends_with('\n');
    let starts = manifest.match_indices(SOURCE).map(|(at, _)| at).filter(is_line_start);
    starts.chain([manifest.len()]).scan(0, |start, end| {
        let document = &manifest[std::mem::replace(start, end)..end];
        Some((document.strip_prefix(SOURCE).and_then(|rest| rest.lines().next()).unwrap_or_default(), document))
    })
}

impl Planned {
    pub fn handling_by(&self, rules: &Rules) -> Handling {
        let mut handling = rules.handling(&self.entry.id, &self.source);
        if ["ConfigMap", "Secret"].iter().any(|kind| self.entry.id.is("", kind)) {
            let keys = text(&self.json["metadata"]["annotations"][GENERATE_ONCE]).split(',').map(str::trim);
            handling.generate_once.extend(keys.filter(|key| !key.is_empty()).map(String::from));
        }
        handling
    }

    fn handle(&mut self, rules: &Rules) -> Result<(), Error> {
        self.handling = self.handling_by(rules);
        let Handling { write, ownership, .. } = self.handling;
        // Its content would leave with the resource that created it.
        if (write, ownership) == (Write::Once, Ownership::Shared) {
            return Err(Error::BadObject(format!("{}, which cannot be both shared and written once", self.entry.id)));
        }
        (self.entry.write, self.entry.only_borrowed) = (write, ownership == Ownership::Borrowed);
        self.unmarked = (ownership != Ownership::Owned).then(|| self.json.clone());
        Ok(())
    }

    pub fn new(mut json: Json, release: &Name, revision: u32, catalog: &Catalog) -> Result<Self, Error> {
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
        let (source, handling, is_hook, is_collectable, unmarked) = Default::default();
        Ok(Self { entry, fixed_spec, json, source, handling, is_hook, is_collectable, unmarked })
    }
}

pub(crate) fn runs_to_completion(id: &ObjectId) -> bool {
    id.is("batch", "Job") || id.is("", "Pod")
}
