//! From a stored manifest to the objects that are sent. No I/O.

use std::collections::{BTreeSet, HashMap};

use opwright_apply::{
    Desired, MANAGED_BY, ObjectSet, RELEASE_NAME, RELEASE_NAMESPACE, deletes_claims, holds_data, set_metadata,
};
use opwright_cluster::{Catalog, Name, NameParts};
use opwright_manifest::{Access, Fingerprint, Handling, ObjectId, Ownership, Rules, Shape, Write, objects_of, text};
use serde_json::Value as Json;

use crate::record::Record;
use crate::state::is_deletion;
use crate::{Error, Target};

/// Operator SDK's label with the name of an object's chart.
pub(crate) const CHART_LABEL: &str = "helm.sdk.operatorframework.io/chart";
/// Marks a generated Secret that is worth nothing once the chart has dropped it, such as a revoked token.
const DISPOSABLE: &str = "opwright.dev/disposable";
/// Lists more `generateOnce` keys, for a chart whose values decide which they are.
const GENERATE_ONCE: &str = "opwright.dev/generate-once";

const SOURCE: &str = "---\n# Source: ";

pub(crate) struct Plan {
    /// In the order of installation.
    pub objects: Vec<Desired>,
    /// The forms in which some of them are kept while they wait for their step.
    pub earlier_forms: Vec<Desired>,
    /// In the order in which they run.
    pub hooks: Vec<PlannedHook>,
    /// False if it was made with another shape than the inventory was, for want of that one.
    pub is_current: bool,
    /// Steps that wait for each other are dropped, and not refused.
    pub may_lack_order: bool,
    pub notices: Vec<String>,
}

pub(crate) struct PlannedHook {
    pub object: Desired,
    pub events: Vec<String>,
    pub delete_policies: Vec<String>,
}

/// The values of `helm.sh/hook-delete-policy`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DeletePolicy {
    BeforeCreation,
    Succeeded,
    Failed,
}

impl PlannedHook {
    /// Helm's default policy does not reach what holds data.
    pub fn is_deleted(&self, policy: DeletePolicy) -> bool {
        let name = match policy {
            DeletePolicy::BeforeCreation if self.delete_policies.is_empty() => return !holds_data(self.object.id()),
            DeletePolicy::BeforeCreation => "before-hook-creation",
            DeletePolicy::Succeeded => "hook-succeeded",
            DeletePolicy::Failed => "hook-failed",
        };
        self.delete_policies.iter().any(|other| other == name)
    }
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
        let mut objects: Vec<Desired> = Vec::new();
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
                    object: Desired { is_hook: true, source: hook.path.clone(), ..object },
                    events: hook.events.clone(),
                    delete_policies: hook.delete_policies.clone(),
                });
            }
        }
        Ok(Self { objects, earlier_forms: Vec::new(), hooks, is_current: true, may_lack_order: false, notices })
    }

    pub fn objects_in(manifest: &str, release: &Name, revision: u32, catalog: &Catalog) -> Result<Vec<Desired>, Error> {
        let mut planned = Vec::new();
        for (source, document) in documents(manifest) {
            for json in objects_of(document).map_err(|error| Error::BadObject(format!("invalid YAML: {error}")))? {
                planned.push(Desired { source: source.to_owned(), ..desired(json, release, revision, catalog)? });
            }
        }
        Ok(planned)
    }

    /// The objects and hooks of a render that is only looked at. What does not parse is left out.
    pub fn leniently(manifest: &str, hooks: &str, release: &Name, revision: u32, catalog: &Catalog) -> Vec<Desired> {
        let read = |text, is_hook| {
            let objects = documents(text).flat_map(|(_, it)| Self::objects_in(it, release, revision, catalog));
            objects.flatten().map(move |object| Desired { is_hook, ..object })
        };
        read(manifest, false).chain(read(hooks, true)).collect()
    }

    /// Says which Secrets could be made again.
    pub fn note_plain(&mut self, drawn: &BTreeSet<ObjectId>) {
        for Desired { entry, json, .. } in &mut self.objects {
            let is_disposable = json["metadata"]["annotations"][DISPOSABLE] == "true";
            entry.is_plain = entry.id.is("", "Secret") && (is_disposable || !drawn.contains(&entry.id));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Desired> {
        self.objects.iter().chain(self.hooks.iter().map(|hook| &hook.object))
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Desired> {
        self.objects.iter_mut().chain(self.hooks.iter_mut().map(|hook| &mut hook.object))
    }

    pub fn hooks_of(&self, event: &str) -> Vec<&PlannedHook> {
        self.hooks.iter().filter(|hook| hook.events.iter().any(|other| other == event)).collect()
    }

    pub fn hook_ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.hooks.iter().map(|hook| hook.object.id())
    }

    /// For a plan that was made without the shape of its inventory: drops the objects that this has changed.
    pub fn keep_only_as_in(&mut self, set: &ObjectSet) {
        let bodies: HashMap<_, _> = set.inventory.iter().map(|entry| (&entry.id, entry.body)).collect();
        for objects in [&mut self.objects, &mut self.earlier_forms] {
            objects.retain(|object| bodies.get(object.id()) == Some(&object.entry.body));
        }
        self.is_current = false;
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
        if !self.earlier_forms.is_empty() {
            let objects = std::mem::take(&mut self.earlier_forms);
            let (earlier_forms, hooks, notices) = Default::default();
            let mut earlier = Self { objects, earlier_forms, hooks, is_current: true, may_lack_order: false, notices };
            // A patch may fit only the new form. The object is then left as it is until its turn.
            self.earlier_forms = earlier.shape(shape).map(|()| earlier.objects).unwrap_or_default();
        }
        Ok(())
    }

    /// Adds the marks of ownership, which are no part of the stored manifest, and settles each object's fingerprint.
    pub fn mark(&mut self, target: &Target) -> Result<(), Error> {
        let NameParts { namespace, name } = &*target.release;
        // In a foreground deletion the garbage collector starts at once, and would not wait for a hook or a step.
        let has_delete_hooks = self.events().iter().any(|event| is_deletion(event));
        for object in self.objects.iter_mut().chain(&mut self.earlier_forms) {
            handle(object, &target.rules)?;
            let must_wait = has_delete_hooks || !object.entry.step.holds.is_empty();
            object.is_collectable = !must_wait && !object.entry.holds_data() && !deletes_claims(&object.json);
            if !target.rules.keeps_managed_by {
                set_metadata(&mut object.json, "labels", MANAGED_BY, "Helm");
            }
            set_metadata(&mut object.json, "annotations", RELEASE_NAME, name);
            set_metadata(&mut object.json, "annotations", RELEASE_NAMESPACE, namespace);
        }
        let hooks = self.hooks.iter_mut().map(|hook| &mut hook.object);
        for object in self.objects.iter_mut().chain(&mut self.earlier_forms).chain(hooks) {
            if let Some(chart) = &target.chart_name {
                set_metadata(&mut object.json, "labels", CHART_LABEL, chart);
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

/// The parts of a manifest, each with the file that its heading names.
pub(crate) fn documents(manifest: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_line_start = |at: &usize| *at > 0 && manifest[..*at].ends_with('\n');
    let starts = manifest.match_indices(SOURCE).map(|(at, _)| at).filter(is_line_start);
    starts.chain([manifest.len()]).scan(0, |start, end| {
        let document = &manifest[std::mem::replace(start, end)..end];
        Some((document.strip_prefix(SOURCE).and_then(|rest| rest.lines().next()).unwrap_or_default(), document))
    })
}

/// What the rules, and its own annotation, say about an object.
pub(crate) fn handling_of(object: &Desired, rules: &Rules) -> Handling {
    let mut handling = rules.handling(object.id(), &object.source);
    if ["ConfigMap", "Secret"].iter().any(|kind| object.id().is("", kind)) {
        let keys = text(&object.json["metadata"]["annotations"][GENERATE_ONCE]).split(',').map(str::trim);
        handling.generate_once.extend(keys.filter(|key| !key.is_empty()).map(String::from));
    }
    handling
}

/// Puts the rules into an object that has no marks yet.
pub(crate) fn handle(object: &mut Desired, rules: &Rules) -> Result<(), Error> {
    object.handling = handling_of(object, rules);
    let Handling { write, ownership, .. } = object.handling;
    // Its content would leave with the resource that created it.
    if (write, ownership) == (Write::Once, Ownership::Shared) {
        return Err(Error::BadObject(format!("{}, which cannot be both shared and written once", object.id())));
    }
    (object.entry.write, object.entry.only_borrowed) = (write, ownership == Ownership::Borrowed);
    object.unmarked = (ownership != Ownership::Owned).then(|| object.json.clone());
    object.predecessor.clone_from(&rules.predecessor);
    if let Some(predecessor) = object.predecessor.as_mut().filter(|_| rules.keeps_managed_by) {
        predecessor.managed_by.extend(object.json["metadata"]["labels"][MANAGED_BY].as_str().map(String::from));
    }
    Ok(())
}

/// An object of a revision, in its namespace and with a name.
pub(crate) fn desired(mut json: Json, release: &Name, revision: u32, catalog: &Catalog) -> Result<Desired, Error> {
    let prefix = text(&json["metadata"]["generateName"]);
    if text(&json["metadata"]["name"]).is_empty() && !prefix.is_empty() {
        // A name that we choose can be recorded before the object exists.
        let suffix = Fingerprint::of(&(&release.name, revision, &json)).to_string();
        json["metadata"]["name"] = format!("{prefix}{}", &suffix[..5]).into();
    }
    Desired::new(json, &release.namespace, catalog).map_err(|invalid| Error::BadObject(invalid.to_string()))
}
