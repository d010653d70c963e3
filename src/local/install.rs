//! Putting a project's CRDs, namespaces and samples into the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use opwright_cluster::{Applied, ApplyOptions, Client, Detail, Discovery, Error, Name, Resource};
use opwright_manifest::{items, text};
use opwright_project::Document;
use serde_json::{Value as Json, json};

use super::claim::{Claim, is_sample};
use super::project::Project;

const APPLY: ApplyOptions = ApplyOptions::new(Detail::Metadata);
const CRD_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server starts to use a changed schema a moment after it has stored it.
const SCHEMA_DELAY: Duration = Duration::from_secs(1);
const VERDICTS: [&str; 4] = ["Ready", "Failure", "ReleaseFailed", "Irreconcilable"];

/// A sample as it stands in the cluster.
pub struct Installed {
    pub resource: Arc<Resource>,
    pub name: Name,
    pub uid: String,
}

impl Installed {
    pub fn of(resource: Arc<Resource>, stored: &Json) -> Self {
        Self { resource, name: Name::of(stored), uid: text(&stored["metadata"]["uid"]).into() }
    }

    /// Removes what an earlier run concluded, with another chart perhaps, so that it is not taken for this run's result.
    pub async fn forget_verdict(&self, client: &Client) -> Result<()> {
        let object = client.get(&self.resource, &self.name, Detail::Full).await?.unwrap_or_default();
        let conditions = items(&object["status"]["conditions"]);
        let kept: Vec<_> = conditions.iter().filter(|each| !VERDICTS.contains(&text(&each["type"]))).collect();
        if kept.len() < conditions.len() {
            let path = self.resource.path(&self.name) + if self.resource.has_status { "/status" } else { "" };
            client.merge(&path, &json!({"status": {"conditions": kept}}), Detail::Metadata).await?;
        }
        Ok(())
    }
}

pub struct Installer<'a> {
    pub client: &'a Client,
    pub discovery: &'a Discovery,
    /// For objects that name none.
    pub namespace: &'a str,
    /// `None` in the local control plane, where everything is ours.
    pub claim: Option<&'a Claim>,
    pub warnings: Vec<String>,
}

impl Installer<'_> {
    pub async fn install_samples(&mut self, project: &Project) -> Result<Vec<Installed>> {
        self.prepare(project).await?;
        let mut installed = Vec::new();
        for sample in &project.samples {
            installed.push(self.install(sample).await?);
        }
        Ok(installed)
    }

    pub async fn install(&mut self, sample: &Document) -> Result<Installed> {
        let (resource, object) = self.apply(sample).await?;
        Ok(Installed::of(resource, &object))
    }

    /// Makes the namespaces and the other objects that the samples need.
    pub async fn prepare(&mut self, project: &Project) -> Result<()> {
        let objects = || project.supporting.iter().chain(&project.samples);
        for namespace in objects().map(|object| object.namespace_or(self.namespace)).collect::<BTreeSet<_>>() {
            self.create_namespace(namespace).await?;
        }
        for document in &project.supporting {
            if self.is_anothers(document).await? {
                let message = format!("the cluster already has the {document}, which is left as it is");
                self.warnings.push(document.warning("metadata.name", message).to_string());
            } else {
                self.apply(document).await?;
            }
        }
        Ok(())
    }

    /// Returns once the API server serves them.
    pub async fn install_crds(&mut self, crds: &[Document]) -> Result<()> {
        let resource = Resource::crds();
        let mut schema_changed = false;
        for crd in crds {
            let before = self.client.get(&resource, &Name::new("", crd.name()), Detail::Metadata).await?;
            let (_, after) = self.apply(crd).await?;
            schema_changed |=
                before.is_some_and(|old| old["metadata"]["generation"] != after["metadata"]["generation"]);
        }
        if schema_changed {
            tokio::time::sleep(SCHEMA_DELAY).await;
        }
        let deadline = Instant::now() + CRD_TIMEOUT;
        for crd in crds {
            let spec = &crd.object["spec"];
            for version in items(&spec["versions"]).iter().filter(|version| version["served"] == true) {
                let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                while let Err(error) = self.discovery.resolve(&api_version, text(&spec["names"]["kind"])).await {
                    if !matches!(error, Error::UnknownKind { .. }) {
                        return Err(error.into());
                    }
                    if Instant::now() > deadline {
                        let error = crd.error("spec.names", format!("the API server does not serve {crd}"));
                        bail!(error.help("another CRD may already have one of these names"));
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        Ok(())
    }

    /// An error about the kind is left for the apply, which says where it is.
    async fn is_anothers(&self, document: &Document) -> Result<bool> {
        if self.claim.is_none() {
            return Ok(false);
        }
        let resource = match self.discovery.resolve(document.api_version(), document.kind()).await {
            Err(Error::UnknownKind { .. }) => return Ok(false),
            resource => resource?,
        };
        let name = Name::new(document.namespace_or(self.namespace), document.name());
        Ok(self.client.get(&resource, &name, Detail::Metadata).await?.is_some_and(|live| !is_sample(&live)))
    }

    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        let namespaces = Resource::built_in("v1", "Namespace", false);
        if !matches!(self.client.get(&namespaces, &Name::new("", name), Detail::Metadata).await, Ok(None)) {
            // It exists, or we may not ask. In the second case the apply that follows will tell.
            return Ok(());
        }
        let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        if let Some(claim) = self.claim {
            claim.mark(&mut namespace);
        }
        match self.client.create(&namespaces, &namespace, Detail::Metadata).await {
            Err(error) if !error.is_conflict() => bail!("cannot create the namespace {name}: {error}"),
            _ => Ok(()),
        }
    }

    async fn apply(&mut self, document: &Document) -> Result<(Arc<Resource>, Json)> {
        let refused = |error: Error| {
            let cause = error.to_string();
            document.error(field_named_in(&cause), format!("cannot apply {document}: {cause}"))
        };
        let resource = self.discovery.resolve(document.api_version(), document.kind()).await.map_err(refused)?;
        let mut object = document.object.clone();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            // A sample may have been saved from a cluster.
            metadata.retain(|key, _| !["namespace", "uid", "resourceVersion", "managedFields"].contains(&key.as_str()));
            if resource.namespaced {
                metadata.insert("namespace".into(), document.namespace_or(self.namespace).into());
            }
        }
        if let Some(claim) = self.claim.filter(|_| !document.is_crd()) {
            claim.mark(&mut object);
        }
        let Applied { object, unknown_fields } = self.client.apply(&resource, object, APPLY).await.map_err(refused)?;
        for field in unknown_fields {
            let message = format!("a {} has no field {field}, so it was left out", document.kind());
            self.warnings.push(document.warning(&field, message).to_string());
        }
        Ok((resource, object))
    }
}

/// The first path in a refusal such as `spec.size: Invalid value`.
fn field_named_in(refusal: &str) -> &str {
    let mut paths = refusal.split_whitespace().filter_map(|word| word.trim_start_matches('.').strip_suffix(':'));
    paths.find(|path| ["spec", "metadata"].iter().any(|root| path.starts_with(root))).unwrap_or("kind")
}
