//! Which kinds the cluster serves.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_manifest::{Fingerprint, split_api_version};
use serde::{Deserialize, Serialize};

use crate::client::JSON;
use crate::{Client, Error, Resource, lock};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// A missing kind is looked for again no more often than this.
const RETRY_MISSING_AFTER: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerVersion {
    pub git_version: String,
    pub major: String,
    pub minor: String,
}

/// The served kinds at one moment.
#[derive(Debug, Default)]
pub struct Catalog {
    pub server: ServerVersion,
    /// Changes when the server's version, its registered APIs or their kinds do. Releases store it, and render again
    /// when it changes, so what goes into it is fixed.
    pub fingerprint: Fingerprint,
    /// Changes when the server's version or [`Self::api_versions`] does.
    pub capabilities: Fingerprint,
    /// By kind; within a group, the preferred version first.
    kinds: HashMap<String, Vec<Arc<Resource>>>,
    api_versions: BTreeSet<String>,
    /// Those of them whose extension server has not said which kinds it has.
    unavailable: BTreeSet<String>,
    /// By `group/version`, the kinds that its subresources take, such as `Eviction` and `Scale`.
    subresource_kinds: HashMap<String, BTreeSet<String>>,
}

impl Catalog {
    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Arc<Resource>> {
        let (group, version) = split_api_version(api_version);
        self.kinds.get(kind)?.iter().find(|resource| resource.group == group && resource.version == version)
    }

    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Arc<Resource>> {
        self.kinds.get(kind)?.iter().find(|resource| resource.group == group)
    }

    /// Each `group/version` that is registered but does not answer. A kind that is not listed may yet be in one.
    pub fn unavailable(&self) -> impl Iterator<Item = &str> {
        self.unavailable.iter().map(String::as_str)
    }

    /// The preferred version of a kind. None means that the cluster is known to lack it.
    pub fn known(&self, group: &str, kind: &str) -> Result<Option<&Arc<Resource>>, Error> {
        match (self.preferred(group, kind), self.unavailable().find(|api| split_api_version(api).0 == group)) {
            (None, Some(api)) => Err(Error::Unavailable(api.to_owned())),
            (found, _) => Ok(found),
        }
    }

    /// Every version of every kind.
    pub fn resources(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.kinds.values().flatten()
    }

    /// Every `group/version` and `group/version/Kind`, as Helm offers them to charts: with the kinds of subresources,
    /// and without an API that has never answered. One that has answered before keeps what it had.
    pub fn api_versions(&self) -> Vec<String> {
        let mut all: BTreeSet<String> = self.registered().filter(|api| !self.unavailable.contains(api)).collect();
        for (api_version, kinds) in &self.subresource_kinds {
            all.extend(kinds.iter().map(|kind| format!("{api_version}/{kind}")));
        }
        all.into_iter().collect()
    }

    /// Every `group/version`, and the `group/version/Kind` of every resource.
    fn registered(&self) -> impl Iterator<Item = String> {
        let kinds = self.resources().map(|resource| format!("{}/{}", resource.api_version(), resource.kind));
        self.api_versions.iter().cloned().chain(kinds)
    }

    fn set_fingerprints(&mut self) {
        let mut registered: Vec<String> = self.registered().collect();
        registered.sort();
        self.fingerprint = Fingerprint::of(&(&self.server, registered));
        self.capabilities = Fingerprint::of(&(&self.server, self.api_versions()));
    }

    fn add_group(&mut self, group: Group, previous: &Catalog) {
        for version in group.versions {
            let name = &group.metadata.name;
            let api_version =
                if name.is_empty() { version.version.clone() } else { format!("{name}/{}", version.version) };
            self.api_versions.insert(api_version.clone());
            let subresources = version.resources.iter().flat_map(|served| &served.subresources);
            let kinds = subresources.map(|part| part.response_kind.kind.clone()).filter(|kind| !kind.is_empty());
            self.subresource_kinds.insert(api_version.clone(), kinds.collect());
            // An extension server that is down for a moment has not lost its kinds.
            if version.freshness == "Stale" && version.resources.is_empty() {
                let earlier = previous.subresource_kinds.get(&api_version).cloned().unwrap_or_default();
                self.subresource_kinds.insert(api_version.clone(), earlier);
                let mut known =
                    previous.resources().filter(|r| r.group == *name && r.version == version.version).peekable();
                self.unavailable.extend(known.peek().is_none().then_some(api_version));
                known.for_each(|resource| self.kinds.entry(resource.kind.clone()).or_default().push(resource.clone()));
            }
            for served in version.resources.into_iter().filter(|served| !served.response_kind.kind.is_empty()) {
                let resource = Resource {
                    group: name.clone(),
                    version: version.version.clone(),
                    kind: served.response_kind.kind,
                    plural: served.resource,
                    namespaced: served.scope == "Namespaced",
                    has_status: served.subresources.iter().any(|part| part.subresource == "status"),
                };
                self.kinds.entry(resource.kind.clone()).or_default().push(Arc::new(resource));
            }
        }
    }
}

/// For planning with no cluster.
impl FromIterator<Resource> for Catalog {
    fn from_iter<I: IntoIterator<Item = Resource>>(resources: I) -> Self {
        let mut catalog = Self::default();
        for resource in resources {
            catalog.kinds.entry(resource.kind.clone()).or_default().push(Arc::new(resource));
        }
        catalog
    }
}

pub struct Discovery {
    client: Client,
    catalog: Mutex<Arc<Catalog>>,
    /// When the catalog's read began. Held during a read, so that callers share it.
    read_at: tokio::sync::Mutex<Instant>,
}

impl Discovery {
    pub async fn start(client: Client) -> Result<Self, Error> {
        let read_at = Instant::now().into();
        let catalog = read(&client, &Catalog::default()).await?;
        Ok(Self { client, catalog: Mutex::new(Arc::new(catalog)), read_at })
    }

    /// The catalog as last read.
    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.catalog).clone()
    }

    /// The catalog, read again unless it is younger than `age`.
    pub async fn no_older_than(&self, age: Duration) -> Result<Arc<Catalog>, Error> {
        let asked = Instant::now();
        let mut read_at = self.read_at.lock().await;
        if *read_at + age < asked {
            let began = Instant::now();
            let catalog = read(&self.client, &self.catalog()).await?;
            *lock(&self.catalog) = Arc::new(catalog);
            *read_at = began;
        }
        Ok(self.catalog())
    }

    /// Reads the catalog again if a watch has found its kind gone since the last read.
    pub async fn catch_up(&self) -> Result<(), Error> {
        match self.client.link.kind_missed_at() {
            Some(missed_at) => self.no_older_than(missed_at.elapsed()).await.map(drop),
            None => Ok(()),
        }
    }

    /// Finds a version of a kind, looking again if it may have been added since the last read.
    pub async fn resolve(&self, api_version: &str, kind: &str) -> Result<Arc<Resource>, Error> {
        if let Some(resource) = self.catalog().find(api_version, kind) {
            return Ok(resource.clone());
        }
        let catalog = self.no_older_than(RETRY_MISSING_AFTER).await?;
        match catalog.find(api_version, kind) {
            Some(resource) => Ok(resource.clone()),
            None if catalog.unavailable.contains(api_version) => Err(Error::Unavailable(api_version.to_owned())),
            None => Err(Error::UnknownKind {
                api_version: api_version.to_owned(),
                kind: kind.to_owned(),
                served: catalog.preferred(split_api_version(api_version).0, kind).map(|other| other.api_version()),
            }),
        }
    }
}

async fn read(client: &Client, previous: &Catalog) -> Result<Catalog, Error> {
    let server = serde_json::from_slice(&client.read("/version", JSON).await?)?;
    let mut catalog = Catalog { server, ..Catalog::default() };
    for root in ["/api", "/apis"] {
        let answer = client.read(root, AGGREGATED).await;
        let groups: Groups = match answer.and_then(|answer| Ok(serde_json::from_slice(&answer)?)) {
            Err(Error::Refused { code: 406, .. } | Error::Malformed(_)) => {
                return Err(Error::Config("it has no aggregated discovery; Kubernetes 1.27 or later is needed".into()));
            }
            result => result?,
        };
        groups.items.into_iter().for_each(|group| catalog.add_group(group, previous));
    }
    catalog.set_fingerprints();
    Ok(catalog)
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupMetadata,
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupMetadata {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: String,
    freshness: String,
    resources: Vec<Served>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    resource: String,
    response_kind: ResponseKind,
    scope: String,
    subresources: Vec<Subresource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Subresource {
    subresource: String,
    response_kind: ResponseKind,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn catalog(version: Json, previous: &Catalog) -> Catalog {
        let group = json!({"metadata": {"name": "a.io"}, "versions": [version]});
        let mut catalog = Catalog::default();
        catalog.add_group(serde_json::from_value(group).unwrap(), previous);
        catalog.set_fingerprints();
        catalog
    }

    fn up() -> Catalog {
        let scale = json!({"subresource": "scale", "responseKind": {"group": "autoscaling", "kind": "Scale"}});
        let disks = json!({"resource": "disks", "responseKind": {"kind": "Disk"}, "subresources": [scale]});
        catalog(json!({"version": "v1", "resources": [disks]}), &Catalog::default())
    }

    fn down(previous: &Catalog) -> Catalog {
        catalog(json!({"version": "v1", "freshness": "Stale"}), previous)
    }

    #[test]
    fn kinds_of_subresources_are_listed_but_are_no_resources() {
        assert_eq!(up().api_versions(), ["a.io/v1", "a.io/v1/Disk", "a.io/v1/Scale"]);
        assert!(up().find("a.io/v1", "Scale").is_none());
    }

    #[test]
    fn an_api_that_is_down_keeps_only_what_it_was_known_to_have() {
        assert_eq!(down(&Catalog::default()).api_versions(), [""; 0]);
        assert_eq!(down(&down(&up())).api_versions(), up().api_versions());
    }

    #[test]
    fn the_fingerprint_stays_what_releases_have_stored() {
        let of = |listed: &[&str]| Fingerprint::of(&(ServerVersion::default(), listed));
        assert_eq!(up().fingerprint, of(&["a.io/v1", "a.io/v1/Disk"]));
        assert_eq!(down(&Catalog::default()).fingerprint, of(&["a.io/v1"]));
    }
}
