//! The Secrets that hold the record and the accepted payload. Both may quote secrets.

use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use opwright_cluster::{Cache, Client, Detail, Name, Query, Resource, Waker};
use opwright_manifest::text;
use serde_json::{Value as Json, json};

use crate::error::Error;
use crate::payload::Archive;
use crate::record::{FORMAT, Record, StoredPayload};
use crate::subject::Waking;

const RECORD_NAME: &str = "cluster-version-inventory";
const PART_PREFIX: &str = "cluster-version-payload-";
const LABEL: &str = "opwright.dev/inventory";
const KEY: &str = "content";
/// A Secret holds 1 MiB.
const PART_BYTES: usize = 900 << 10;
const LARGEST_RECORD: u64 = 64 << 20;

pub struct Store {
    client: Client,
    pub namespace: String,
    seen: Cache<Waking<Seen>>,
    /// As last read or written.
    saved: Option<Record>,
    /// Its resource version; none while the cluster has no record.
    version: Option<String>,
    /// False after a write whose outcome is unknown.
    is_trusted: bool,
}

#[derive(PartialEq)]
struct Seen {
    uid: String,
    version: String,
}

impl Seen {
    fn of(secret: &Json) -> Self {
        let [uid, version] = ["uid", "resourceVersion"].map(|field| text(&secret["metadata"][field]).to_owned());
        Self { uid, version }
    }
}

impl Store {
    pub fn open(client: &Client, namespace: &str, waker: Waker) -> Self {
        let (resource, labels) = (Arc::new(secrets()), LABEL.to_owned());
        let query = Query { resource, namespace: namespace.to_owned(), labels, detail: Detail::Metadata };
        let seen = Cache::start(client.clone(), query, Arc::new(Waking { of: Seen::of, waker }));
        Self {
            client: client.clone(),
            namespace: namespace.to_owned(),
            seen,
            saved: None,
            version: None,
            is_trusted: false,
        }
    }

    /// A record that is deleted while we run lives on in memory, and the next save puts it back.
    pub async fn load(&mut self) -> Result<Option<Record>, Error> {
        self.seen.filled().await.map_err(Error::of("watch the Secrets of the inventory"))?;
        let seen = self.seen.get(&Name::new(&self.namespace, RECORD_NAME));
        if !self.is_trusted || seen.as_ref().map(|seen| &seen.version) != self.version.as_ref() {
            let (record, version) = read_record(&self.client, &self.namespace).await?.unzip();
            (self.saved, self.version, self.is_trusted) = (record.or(self.saved.take()), version, true);
        }
        Ok(self.saved.clone())
    }

    /// Writes only if something has changed, and never over another's write.
    pub async fn save(&mut self, record: &mut Record) -> Result<(), Error> {
        record.format = FORMAT;
        if record.history.latest().is_none() || (self.version.is_some() && self.saved.as_ref() == Some(record)) {
            return Ok(());
        }
        let mut secret = self.secret(RECORD_NAME, &pack(record).map_err(|error| Error::Record(error.to_string()))?);
        self.is_trusted = false;
        let written = match &self.version {
            Some(version) => {
                secret["metadata"]["resourceVersion"] = version.as_str().into();
                self.client.merge(&secrets().path(&Name::of(&secret)), &secret, Detail::Metadata).await
            }
            None => self.client.create(&secrets(), &secret, Detail::Metadata).await,
        };
        let seen = self.seen.wrote(&written.map_err(Error::of("write the inventory"))?);
        (self.saved, self.version, self.is_trusted) = (Some(record.clone()), Some(seen.version.clone()), true);
        Ok(())
    }

    /// Stores the parts that the cluster lacks.
    pub async fn keep(&self, archive: &Archive) -> Result<StoredPayload, Error> {
        let parts = archive.packed.chunks(PART_BYTES);
        let stored = StoredPayload { digest: archive.digest.clone(), parts: parts.len() };
        for (name, part) in
            part_names(&self.namespace, &stored).zip(parts).filter(|(name, _)| self.seen.get(name).is_none())
        {
            let mut secret = self.secret(&name.name, part);
            secret["immutable"] = true.into();
            match self.client.create(&secrets(), &secret, Detail::Metadata).await {
                Err(error) if error.is_conflict() => {}
                written => drop(self.seen.wrote(&written.map_err(Error::of("store the payload"))?)),
            }
        }
        Ok(stored)
    }

    /// None if a part is missing or damaged.
    pub async fn payload(&self, stored: &StoredPayload) -> Result<Option<Archive>, Error> {
        let mut packed = Vec::new();
        for name in part_names(&self.namespace, stored) {
            let part =
                self.client.get(&secrets(), &name, Detail::Full).await.map_err(Error::of("read the stored payload"))?;
            packed.extend(part.as_ref().map(content).unwrap_or_default());
        }
        Ok(Some(Archive::new(packed)).filter(|archive| archive.digest == stored.digest))
    }

    /// Deletes the payloads that the saved record does not name.
    pub async fn sweep(&self) -> Result<(), Error> {
        let Some(stored) = self.saved.as_ref().and_then(|record| record.payload.as_ref()) else { return Ok(()) };
        let wanted: Vec<Name> = part_names(&self.namespace, stored).collect();
        for (name, seen) in self.seen.all() {
            if name.name.starts_with(PART_PREFIX) && !wanted.contains(&name) {
                self.client
                    .delete(&secrets(), &name, &seen.uid)
                    .await
                    .map_err(Error::of("delete an earlier payload"))?;
            }
        }
        Ok(())
    }

    fn secret(&self, name: &str, content: &[u8]) -> Json {
        let metadata = json!({"namespace": self.namespace, "name": name, "labels": {LABEL: crate::NAME}});
        json!({"metadata": metadata, "type": LABEL, "data": {KEY: BASE64_STANDARD.encode(content)}})
    }
}

/// With its resource version.
pub async fn read_record(client: &Client, namespace: &str) -> Result<Option<(Record, String)>, Error> {
    let name = Name::new(namespace, RECORD_NAME);
    let secret = client.get(&secrets(), &name, Detail::Full).await.map_err(Error::of("read the inventory"))?;
    let Some(secret) = secret else { return Ok(None) };
    let mut plain = Vec::new();
    let unpacked = GzDecoder::new(&content(&secret)[..]).take(LARGEST_RECORD).read_to_end(&mut plain);
    let record = unpacked.map_err(|error| error.to_string()).and_then(|_| Record::parse(&plain));
    let record =
        record.map_err(|cause| Error::Record(format!("cannot use the inventory in the Secret {name}: {cause}")))?;
    Ok(Some((record, Seen::of(&secret).version)))
}

fn secrets() -> Resource {
    Resource::built_in("v1", "Secret", true)
}

fn part_names(namespace: &str, stored: &StoredPayload) -> impl Iterator<Item = Name> {
    let digits: String = stored.digest.trim_start_matches("sha256:").chars().take(16).collect();
    (0..stored.parts).map(move |part| Name::new(namespace, &format!("{PART_PREFIX}{digits}-{part}")))
}

fn content(secret: &Json) -> Vec<u8> {
    BASE64_STANDARD.decode(text(&secret["data"][KEY])).unwrap_or_default()
}

fn pack(record: &Record) -> std::io::Result<Vec<u8>> {
    let mut compressor = GzEncoder::new(Vec::new(), Compression::default());
    compressor.write_all(&serde_json::to_vec(record)?)?;
    compressor.finish()
}
