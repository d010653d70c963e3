//! Helm's record of a revision, and its form in a Secret.

use std::io::{BufWriter, Read};
use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use opwright_chart::Rendered;
use opwright_cluster::Name;
use opwright_manifest::{Fingerprint, ObjectId, Secrets, objects_of, text};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value as Json, json, value::RawValue};

use crate::Error;
use crate::draws::{add_secret_draws, keys_with_draws};
use crate::plan::Plan;
use crate::render::output_of;
use crate::state::{Private, State};
use opwright_apply::Keys;

const RECORD_KEY: &str = "release";
const PRIVATE_KEY: &str = "opwright";
/// What a Secret holds, less room for a longer description.
const LARGEST_STORED: usize = (1 << 20) - 4096;
const LARGEST_UNPACKED: u64 = 128 << 20;
/// A condition's message may be no longer.
const LONGEST_NOTES: usize = 32_000;
/// Leaves a resource room for its spec within etcd's limit.
const LONGEST_PUBLISHED_MANIFEST: usize = 768 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub version: u32,
    pub info: Map<String, Json>,
    /// By far the largest part, and seldom looked into.
    pub chart: Arc<RawValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Arc<Map<String, Json>>>,
    #[serde(default)]
    pub manifest: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// Helm 4's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apply_method: Option<String>,
}

impl Record {
    /// Holds just what a plan is read from.
    pub fn unsaved(release: &Name, version: u32, rendered: Rendered) -> Self {
        Self {
            name: release.name.clone(),
            namespace: release.namespace.clone(),
            version,
            info: Map::new(),
            chart: raw(&Json::Null),
            config: None,
            manifest: rendered.manifest,
            hooks: rendered.hooks.into_iter().map(Into::into).collect(),
            apply_method: None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    #[serde(flatten)]
    pub other: Map<String, Json>,
}

impl Hook {
    pub fn is(&self, id: &ObjectId) -> bool {
        self.kind == id.kind && self.name == id.name
    }
}

impl From<opwright_chart::Hook> for Hook {
    fn from(hook: opwright_chart::Hook) -> Self {
        let opwright_chart::Hook { name, kind, path, manifest, events, weight, delete_policies, .. } = hook;
        let other = Map::from_iter([("last_run".into(), json!({"started_at": "", "completed_at": "", "phase": ""}))]);
        Self { name, kind, path, manifest, events, weight, delete_policies, other }
    }
}

/// What a resource's status shows of a revision, with secrets masked.
#[derive(Debug)]
pub struct Published {
    /// What the chart's `NOTES.txt` printed.
    pub notes: String,
    /// The objects as text, or a line that says where to find them.
    pub manifest: String,
}

impl Published {
    /// What stands for a manifest that does not fit.
    pub const TOO_LARGE: &str = "# Too large for a status; `helm get manifest` prints it.\n";

    /// The digest by which a status is known to be current.
    pub fn fingerprint(notes: &str, manifest: &str) -> Fingerprint {
        Fingerprint::of(&(notes, manifest))
    }
}

/// The data of a release Secret.
pub(crate) struct Body {
    pub record: Record,
    pub private: Private,
}

impl Body {
    pub fn decode(secret: &Json) -> Result<Self, Error> {
        let unreadable = |cause| Error::Unreadable { name: text(&secret["metadata"]["name"]).to_owned(), cause };
        let data = &secret["data"];
        let private = data[PRIVATE_KEY].as_str().map(unpack_data).transpose().map_err(unreadable)?.unwrap_or_default();
        Ok(Self { record: unpack_data(text(&data[RECORD_KEY])).map_err(unreadable)?, private })
    }

    /// The Secret's `data`. The chart's files are left out where only that makes it fit: Helm rolls back without them.
    pub fn encode(&mut self) -> Result<Json, Error> {
        self.drop_unprinted_secrets();
        let private = pack(&self.private);
        let mut record = pack(&self.record);
        if record.len() + private.len() > LARGEST_STORED {
            let chart = json!({"metadata": self.chart()["metadata"]});
            self.record.chart = raw(&chart);
            record = pack(&self.record);
        }
        let bytes = record.len() + private.len();
        if bytes > LARGEST_STORED {
            return Err(Error::TooLarge { bytes, limit: LARGEST_STORED });
        }
        Ok(json!({RECORD_KEY: BASE64_STANDARD.encode(record), PRIVATE_KEY: BASE64_STANDARD.encode(private)}))
    }

    /// A looked-up Secret may hold far more than the chart takes from it. Returns whether any value was dropped.
    pub fn drop_unprinted_secrets(&mut self) -> bool {
        let known = &self.private.secrets;
        let mut printed = known.found_in(self.notes());
        self.manifests().for_each(|manifest| printed.extend(&known.found_in(manifest)));
        let has_dropped = printed.len() < known.len();
        self.private.secrets = printed;
        has_dropped
    }

    /// Returns whether the chart had any.
    pub fn drop_private_files(&mut self) -> bool {
        let mut chart = self.chart();
        let Some(files) = chart.get_mut("files").and_then(Json::as_array_mut) else { return false };
        let is_private = |file: &mut Json| {
            let content = BASE64_STANDARD.decode(text(&file["data"])).unwrap_or_default();
            opwright_chart::Private::of(text(&file["name"]), &content).is_some()
        };
        let has_dropped = files.extract_if(.., is_private).count() > 0;
        if has_dropped {
            self.record.chart = raw(&chart);
        }
        has_dropped
    }

    /// Whether the manifest was rendered with the tape. The first format kept the tape of any render that counted.
    pub fn has_own_tape(&self, state: &State) -> bool {
        let hooks = self.record.hooks.iter().map(|hook| hook.manifest.as_str());
        self.private.drawn.is_some() || output_of(&self.record.manifest, hooks) == state.output
    }

    /// The first format did not list them, so there they are the keys in which a draw stands.
    pub fn drawn_keys(&self) -> Keys {
        if self.private.drawn.is_some() || self.private.tape.is_empty() {
            return self.private.drawn_keys.clone();
        }
        let release = Name::new(&self.record.namespace, &self.record.name);
        let objects = Plan::leniently(&self.record.manifest, "", &release, self.record.version, &Default::default());
        keys_with_draws(&objects, &self.private.tape)
    }

    fn manifests(&self) -> impl Iterator<Item = &String> {
        self.record.hooks.iter().map(|hook| &hook.manifest).chain([&self.record.manifest])
    }

    fn notes(&self) -> &str {
        self.record.info.get("notes").map_or("", text)
    }

    pub fn chart(&self) -> Json {
        serde_json::from_str(self.record.chart.get()).unwrap_or_default()
    }

    /// Every secret value that the revision is known to hold.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = self.private.secrets.clone();
        self.record
            .config
            .iter()
            .flat_map(|values| values.iter())
            .for_each(|(key, value)| secrets.add_if_named_so(key, value));
        let objects: Vec<Json> = self.manifests().flat_map(|it| objects_of(it).unwrap_or_default()).collect();
        objects.iter().for_each(|object| secrets.add_object(object));
        add_secret_draws(&mut secrets, &self.private.tape, &objects, self.notes());
        self.private.substitutions.iter().for_each(|substitution| secrets.add(&substitution.kept));
        objects.iter().for_each(|object| secrets.forget_parts_of(text(&object["metadata"]["name"])));
        secrets.forget_parts_of(&self.record.namespace);
        secrets
    }

    pub fn published(&self, secrets: &Secrets) -> Published {
        let mut notes = secrets.mask(self.notes());
        notes.truncate(notes.floor_char_boundary(LONGEST_NOTES));
        let manifest = match &self.record.manifest {
            manifest if manifest.len() <= LONGEST_PUBLISHED_MANIFEST => secrets.mask_manifest(manifest),
            _ => Published::TOO_LARGE.to_owned(),
        };
        Published { notes, manifest }
    }
}

pub(crate) fn raw(value: &Json) -> Arc<RawValue> {
    serde_json::value::to_raw_value(value).expect("a JSON value has a JSON form").into()
}

/// JSON, gzipped, in base64.
pub(crate) fn pack(value: &impl Serialize) -> String {
    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(4)));
    serde_json::to_writer(&mut writer, value).expect("a record has a JSON form");
    let packed = writer.into_inner().ok().and_then(|gzip| gzip.finish().ok());
    BASE64_STANDARD.encode(packed.expect("writing to memory succeeds"))
}

fn decode(encoded: &[u8]) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(encoded).map_err(|_| "it is not base64".to_owned())
}

/// Reads a value of the Secret's `data`, which adds a base64 of its own.
fn unpack_data<T: DeserializeOwned>(data: &str) -> Result<T, String> {
    unpack(&decode(data.as_bytes())?)
}

/// Undoes [`pack`]. Helm also reads what is not gzipped.
pub(crate) fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, String> {
    let mut bytes = decode(packed)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let packed = std::mem::take(&mut bytes);
        let mut unpacked = MultiGzDecoder::new(packed.as_slice()).take(LARGEST_UNPACKED);
        unpacked.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        if unpacked.limit() == 0 {
            return Err(format!("it unpacks to more than {} MiB", LARGEST_UNPACKED >> 20));
        }
    }
    // The parser's own message may quote a value.
    serde_json::from_slice(&bytes).map_err(|error| format!("it is not a Helm release, from byte {}", error.column()))
}
