//! One render of one resource.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use opwright_chart::{
    Capabilities, Chart, Error, ErrorClass, HelmVersion, Lookup, Reads, Release, Rendered, Request, Tape, ValuePath,
};
use opwright_manifest::{POD_OVERRIDES_FIELD, look_up_among, objects_of, overlay};
use opwright_watches::{Rename, rename};

use crate::{Json, Map, StatusFault, apis, schema};

const SETTINGS: &str = "settings";
pub const RELEASE_NAME: &str = "sample";
pub const RELEASE_NAMESPACE: &str = "default";

/// What is explored.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub chart: &'a Chart,
    /// The `spec` of each sample.
    pub samples: &'a [Map],
    /// The CRD's schema for `spec`. Without one, any value may be set.
    pub schema: Option<&'a Json>,
    /// Values that win over every spec.
    pub overrides: &'a Map,
    pub extras: &'a Extras,
}

/// What a watch entry and its project add to a plain chart.
#[derive(Debug, Default)]
pub struct Extras {
    /// The overrides hold `settings`. No resource can set them, but the search does, in [`Case::spec`].
    pub has_settings: bool,
    /// Fields of the spec that hold patches, and so are no values.
    pub patch_fields: Vec<String>,
    /// The dotted paths of the fields that name a needed resource, which the chart need not read.
    pub name_fields: Vec<String>,
    pub renamed: Vec<Rename>,
    pub status_template: Option<String>,
    /// What lookups find.
    pub surroundings: Vec<Json>,
}

impl Extras {
    /// Where the chart gets what a resource says at this path.
    pub fn current_path(&self, path: &ValuePath) -> ValuePath {
        let pairs =
            self.renamed.iter().map(|rename| (ValuePath::of_keys(&rename.old), ValuePath::of_keys(&rename.new)));
        // Where a plain value has become a map that holds it, what lies inside is the new form.
        let moving = pairs.filter(|(old, new)| path == old || (path.starts_with(old) && !new.starts_with(old)));
        match moving.max_by_key(|(old, _)| old.0.len()) {
            Some((old, new)) => ValuePath([&new.0, &path.0[old.0.len()..]].concat()),
            None => path.clone(),
        }
    }

    /// The part of a spec that is the resource's to say.
    pub fn without_settings(&self, mut spec: Map) -> Map {
        spec.retain(|key, _| !self.has_settings || key != SETTINGS);
        spec
    }
}

/// A resource and the cluster that it meets.
#[derive(Clone, Debug, Default)]
pub struct Case {
    pub spec: Map,
    /// The index of the sample that it grew from.
    pub sample: Option<usize>,
    /// What was changed since, in order.
    pub settings: Vec<Setting>,
    /// APIs that the cluster serves besides the built-in ones.
    pub apis: Vec<String>,
    pub is_upgrade: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub path: ValuePath,
    pub value: Json,
    /// The value was made up, so the chart may be right to choke on it.
    pub is_guess: bool,
}

/// A rendered object. A trial shares with its parent those that did not change.
#[derive(Debug)]
pub struct Object {
    pub json: Json,
    /// The file that made it, such as `chart/templates/service.yaml`.
    pub template: String,
    /// Empty unless it is a hook.
    pub hook_events: Vec<String>,
    /// It lies in `crds/`.
    pub is_crd_file: bool,
}

/// What came of a case.
#[derive(Debug)]
pub struct Trial {
    pub case: Case,
    /// What the files that did not fail made, less the hooks that only `helm test` runs.
    pub objects: Vec<Arc<Object>>,
    pub errors: Vec<Error>,
    pub status_fault: Option<StatusFault>,
    /// What the status template printed on each occasion.
    pub statuses: Vec<Map>,
    pub reads: Reads,
    /// The API version and kind of each lookup.
    pub lookups: BTreeSet<(String, String)>,
    /// The last setting is a guess, and its other shapes failed in the same way.
    pub fails_in_any_shape: bool,
    /// With the output of the status template.
    pub(crate) notes: String,
    pub(crate) tape: Tape,
    /// The objects of each document, by its text.
    documents: HashMap<Arc<str>, Vec<Arc<Object>>>,
}

/// Answers lookups from what a trial installed, and from the objects beside the samples. Namespaces do not count.
pub(crate) struct Cluster<'a> {
    existing: &'a [Json],
    surroundings: &'a [Json],
    pub asked: BTreeSet<(String, String)>,
}

impl<'a> Cluster<'a> {
    pub fn new(existing: &'a [Json], extras: &'a Extras) -> Self {
        Self { existing, surroundings: &extras.surroundings, asked: BTreeSet::new() }
    }
}

impl Lookup for Cluster<'_> {
    fn lookup(&mut self, api_version: &str, kind: &str, _: &str, name: &str) -> Result<Option<Json>, String> {
        self.asked.insert((api_version.to_owned(), kind.to_owned()));
        let among = |objects| look_up_among(objects, api_version, kind, "", name);
        Ok(among(self.existing)?.or(among(self.surroundings)?))
    }
}

impl Subject<'_> {
    /// Renders a case on an empty cluster. It must run on a thread with the stack that a render needs.
    /// Random values are taken from `parent`, so that only what the case changes differs.
    pub fn run(&self, case: Case, parent: Option<&Trial>) -> Trial {
        let revision = 1 + u32::from(case.is_upgrade);
        self.run_on(case, revision, &[], parent)
    }

    pub(crate) fn run_on(&self, case: Case, revision: u32, existing: &[Json], parent: Option<&Trial>) -> Trial {
        static PLAIN_CLUSTER: LazyLock<Capabilities> = LazyLock::new(|| apis::capabilities(&[]));
        let extended = (!case.apis.is_empty()).then(|| apis::capabilities(&case.apis));
        let request = Request {
            values: &self.values_of(&case.spec),
            release: Release {
                name: RELEASE_NAME.into(),
                namespace: RELEASE_NAMESPACE.into(),
                revision,
                is_upgrade: case.is_upgrade,
            },
            capabilities: extended.as_ref().unwrap_or(&PLAIN_CLUSTER),
            helm_version: HelmVersion::V3,
        };
        let mut cluster = Cluster::new(existing, self.extras);
        let mut tape = parent.map(|parent| parent.tape.clone()).unwrap_or_default();
        let trace = self.chart.trace(&request, &mut cluster, &mut tape);
        let mut trial = Trial {
            case,
            objects: Vec::new(),
            errors: trace.errors,
            status_fault: None,
            statuses: Vec::new(),
            reads: trace.reads,
            lookups: cluster.asked,
            fails_in_any_shape: false,
            notes: String::new(),
            tape,
            documents: HashMap::new(),
        };
        trial.read_documents(trace.rendered, parent);
        self.run_status(&mut trial, &request, parent.is_none());
        trial
    }

    /// What the chart is given for a spec.
    fn values_of(&self, spec: &Map) -> Map {
        let mut stored = Json::from(spec.clone());
        self.schema.into_iter().for_each(|described| schema::store(described, &mut stored));
        let Json::Object(mut given) = stored else { return Map::new() };
        if given.contains_key(POD_OVERRIDES_FIELD) && !self.chart.mentions(POD_OVERRIDES_FIELD) {
            given.remove(POD_OVERRIDES_FIELD);
        }
        given.retain(|key, _| !self.extras.patch_fields.contains(key));
        rename(&self.extras.renamed, &mut given, |_, _| false);
        overlay(&mut given, self.overrides.clone());
        if let Some(tried) = spec.get(SETTINGS).filter(|_| self.extras.has_settings) {
            overlay(&mut given, Map::from_iter([(SETTINGS.to_owned(), tried.clone())]));
        }
        given
    }

    /// What templates see as `.Values` for a spec, or null if the values cannot be merged.
    pub fn merged_values(&self, spec: &Map) -> Json {
        self.chart.merged_values(&self.values_of(spec), HelmVersion::V3).unwrap_or_default()
    }

    /// Whether the path is that of one of the administrator's settings.
    pub fn is_setting(&self, path: &ValuePath) -> bool {
        self.extras.has_settings
            && path.0.len() == 2
            && path.keys().next() == Some(SETTINGS)
            && self.is_overridden(path)
    }

    /// Whether an override hides the value at this path, or one that holds it.
    pub fn is_overridden(&self, path: &ValuePath) -> bool {
        let mut current = self.overrides;
        for key in path.keys() {
            match current.get(key) {
                Some(Json::Object(inner)) => current = inner,
                found => return found.is_some(),
            }
        }
        false
    }
}

impl Trial {
    fn read_documents(&mut self, rendered: Rendered, parent: Option<&Trial>) {
        for source in &rendered.sources {
            self.add(&rendered.manifest[source.range.clone()], &source.path, &[], false, parent);
        }
        for hook in rendered.hooks.iter().filter(|hook| hook.events.iter().any(|event| !event.starts_with("test"))) {
            self.add(&hook.manifest, &hook.path, &hook.events, false, parent);
        }
        for file in &rendered.crds {
            self.add(&file.text, &file.path, &[], true, parent);
        }
        self.notes = rendered.notes;
    }

    fn add(&mut self, text: &str, template: &str, events: &[String], is_crd_file: bool, parent: Option<&Trial>) {
        let known = parent.and_then(|parent| parent.documents.get_key_value(text));
        let (text, objects) = known.map(|(text, objects)| (text.clone(), objects.clone())).unwrap_or_else(|| {
            let object =
                |json| Object { json, template: template.to_owned(), hook_events: events.to_vec(), is_crd_file };
            // The render has already refused what is not YAML.
            (text.into(), objects_of(text).unwrap_or_default().into_iter().map(object).map(Arc::new).collect())
        });
        self.objects.extend(objects.iter().cloned());
        self.documents.insert(text, objects);
    }

    /// The objects that `parent` does not have.
    pub fn new_objects<'t>(&'t self, parent: Option<&'t Trial>) -> impl Iterator<Item = &'t Arc<Object>> {
        let inherited = parent.map_or(&[][..], |parent| &parent.objects);
        self.objects.iter().filter(|object| !inherited.iter().any(|old| Arc::ptr_eq(old, object)))
    }

    /// The errors at places where `parent` has none.
    pub fn new_errors<'t>(&'t self, parent: Option<&'t Trial>) -> impl Iterator<Item = &'t Error> {
        let inherited = parent.map_or(&[][..], |parent| &parent.errors);
        self.errors.iter().filter(|error| !inherited.iter().any(|old| old.location() == error.location()))
    }

    /// Whether the chart turned the case down on purpose.
    pub fn is_refused(&self) -> bool {
        self.errors.iter().any(|error| error.class() == ErrorClass::Refusal)
    }

    pub(crate) fn differs_from(&self, parent: &Trial) -> bool {
        let is_changed = |object: &Arc<Object>| parent.objects.iter().all(|old| old.json != object.json);
        self.notes != parent.notes
            || self.objects.len() != parent.objects.len()
            || self.errors.len() != parent.errors.len()
            || self.new_objects(Some(parent)).any(is_changed)
    }
}
