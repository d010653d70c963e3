//! The checks that `dev --context` makes before it writes anything.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use opwright_cluster::{Client, Detail, Discovery, Error, Name, Query, Resource};
use opwright_cluster_version::{GROUP, KIND, VERSION_NAME};
use opwright_project::Document;
use serde_json::Value as Json;

use crate::connection::instances_of;
use crate::local::claim::{LABEL, is_sample};
use crate::local::project::Project;

const RENAME: &str = "rename the sample, or use another --namespace";

/// Reads the cluster before anything is written, and refuses a project that would harm what is there.
pub struct Preflight<'a> {
    pub client: &'a Client,
    pub discovery: &'a Discovery,
    /// For objects that name none.
    pub namespace: &'a str,
}

impl Preflight<'_> {
    pub async fn check(&self, project: &Project) -> Result<()> {
        for crd in &project.crds {
            self.check_crd(crd).await?;
        }
        for sample in &project.samples {
            self.check_sample(sample, project.has_chart_for(sample)).await?;
        }
        for document in project.supporting.iter().filter(|document| document.kind() == "HelmRelease") {
            if self.find(document).await?.1.is_none() {
                self.check_release(document, &release_of(&document.object, document.namespace_or(self.namespace)))
                    .await?;
            }
        }
        if project.runs_platform {
            self.check_platform().await?;
        }
        Ok(())
    }

    /// A sample is applied again from its file, so a CRD that only samples use may change in any way.
    async fn check_crd(&self, crd: &Document) -> Result<()> {
        let crds = Resource::crds();
        let Some(live) = self.client.get(&crds, &Name::new("", crd.name()), Detail::Full).await? else { return Ok(()) };
        let changes = opwright_check::crd_changes(&live, crd);
        if changes.is_empty() {
            return Ok(());
        }
        let holder = match instances_of(&live) {
            Some(query) => self.first_other(&query).await,
            None => Some("the cluster may store resources in a version that it does not serve".to_owned()),
        };
        let Some(holder) = holder else { return Ok(()) };
        let changes: Vec<_> = changes.into_iter().map(|finding| finding.message).collect();
        let message = format!("{crd} would replace the cluster's, and {holder}: {}", changes.join("; "));
        bail!(crd.error("spec.versions", message).help("keep what the cluster's CRD allows, or leave out --context"))
    }

    /// Tells of a resource that is no sample. One that cannot be listed may be there.
    async fn first_other(&self, query: &Query) -> Option<String> {
        match self.client.list(query).await {
            Ok(all) => {
                let other = all.iter().find(|object| !is_sample(object))?;
                Some(format!("the {} {} is no sample", query.resource.kind, Name::of(other)))
            }
            Err(error) => Some(format!("its resources cannot be listed ({error})")),
        }
    }

    /// The cluster may not serve the document's version yet, and still have the object in another.
    async fn find(&self, document: &Document) -> Result<(Name, Option<Json>)> {
        let catalog = self.discovery.no_older_than(Duration::ZERO).await?;
        let resource = catalog.preferred(document.group(), document.kind());
        let is_namespaced = resource.is_none_or(|resource| resource.namespaced);
        let name = Name::new(if is_namespaced { document.namespace_or(self.namespace) } else { "" }, document.name());
        let Some(resource) = resource else { return Ok((name, None)) };
        let live = self.client.get(resource, &name, Detail::Metadata).await?;
        Ok((name, live))
    }

    async fn check_sample(&self, sample: &Document, has_chart: bool) -> Result<()> {
        match self.find(sample).await? {
            (name, Some(live)) if !is_sample(&live) => {
                let message = format!("the cluster already has the {} {name}, which is no sample", sample.kind());
                let help = format!("{RENAME}. To give that resource up as a sample, label it {LABEL}=any");
                bail!(sample.error("metadata.name", message).help(help))
            }
            (name, None) if has_chart => {
                let namespace = if name.namespace.is_empty() { self.namespace } else { &name.namespace };
                self.check_release(sample, &Name::new(namespace, &name.name)).await
            }
            _ => Ok(()),
        }
    }

    /// The operator would take such a release over, and upgrade it to the draft.
    async fn check_release(&self, sample: &Document, release: &Name) -> Result<()> {
        let query = Query {
            resource: Arc::new(Resource::built_in("v1", "Secret", true)),
            namespace: release.namespace.clone(),
            labels: "owner=helm".to_owned(),
            detail: Detail::Metadata,
        };
        let records = self.client.list(&query).await.context("cannot look for a release with the sample's name")?;
        if records.iter().any(|record| record["metadata"]["labels"]["name"] == *release.name) {
            let message = format!("the cluster already has a Helm release {release}, which is no sample's");
            bail!(sample.error("metadata.name", message).help(RENAME));
        }
        Ok(())
    }

    /// A cluster has one ClusterVersion, which its operator serves whatever its labels are.
    async fn check_platform(&self) -> Result<()> {
        let resource = match self.discovery.resolve(&format!("{GROUP}/v1"), KIND).await {
            Err(Error::UnknownKind { .. }) => return Ok(()),
            resource => resource?,
        };
        let live = self.client.get(&resource, &Name::new("", VERSION_NAME), Detail::Metadata).await?;
        ensure!(live.is_none_or(|live| is_sample(&live)), "the cluster already has a {KIND}, which is no sample");
        Ok(())
    }
}

/// Where a HelmRelease in this namespace keeps its release.
fn release_of(object: &Json, namespace: &str) -> Name {
    let field = |key: &str| object["spec"][key].as_str().filter(|text| !text.is_empty());
    let composed = [field("targetNamespace"), object["metadata"]["name"].as_str()];
    let composed = composed.into_iter().flatten().collect::<Vec<_>>().join("-");
    Name::new(field("storageNamespace").unwrap_or(namespace), field("releaseName").unwrap_or(&composed))
}
