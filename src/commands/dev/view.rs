//! The resources that the operator serves, each with its tree.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use opwright_cluster::{Client, Detail, Discovery, Name, Query};
use opwright_manifest::{items, text};
use opwright_watches::Selection;
use serde_json::Value as Json;

use crate::local::claim::Claim;
use crate::tree::{self, Tree};

/// A tree costs a request for each object. While no resource changes, trees are read this seldom.
const TREE_REFRESH: Duration = Duration::from_secs(2);
const CATALOG_REFRESH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct View {
    resources: Vec<Json>,
    trees: Vec<Tree>,
    read_at: Option<Instant>,
}

impl View {
    /// An empty namespace stands for all of them. With a claim, only what it covers is shown.
    pub async fn refresh(
        &mut self,
        client: &Client,
        discovery: &Discovery,
        watches: &[Selection],
        namespaces: &BTreeSet<&str>,
        claim: Option<&Claim>,
    ) -> Result<()> {
        let catalog = discovery.no_older_than(CATALOG_REFRESH).await?;
        let mut listed = Vec::new();
        for watch in watches {
            let Some(resource) = catalog.preferred(&watch.group, &watch.kind) else { continue };
            for namespace in namespaces {
                let (namespace, labels) = (namespace.to_string(), watch.selector.to_string());
                let query = Query { resource: resource.clone(), namespace, labels, detail: Detail::Full };
                listed.extend(client.list(&query).await?.into_iter().map(|object| (resource.clone(), object)));
            }
        }
        if let Some(claim) = claim {
            claim.extend_to_children(client, &listed).await?;
            listed.retain(|(_, object)| claim.covers(object));
        }
        let mut resources: Vec<_> = listed.into_iter().map(|(_, object)| object).collect();
        resources.sort_by_key(|resource| (text(&resource["kind"]).to_owned(), Name::of(resource)));
        resources.dedup();
        if resources == self.resources && self.read_at.is_some_and(|read| read.elapsed() < TREE_REFRESH) {
            return Ok(());
        }
        let mut trees = Vec::new();
        for resource in &resources {
            trees.push(tree::read(client, &catalog, resource).await);
        }
        *self = Self { resources, trees, read_at: Some(Instant::now()) };
        Ok(())
    }

    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// The tree of the resource with this UID, and whether the operator says that its present spec is Ready.
    pub fn find(&self, uid: &str) -> Option<(&Tree, bool)> {
        let index = self.resources.iter().position(|resource| resource["metadata"]["uid"] == uid)?;
        Some((&self.trees[index], is_ready(&self.resources[index])))
    }
}

/// A CRD's schema may drop `observedGeneration`, in which case the condition has to be taken at its word.
pub fn is_ready(resource: &Json) -> bool {
    let generation = &resource["metadata"]["generation"];
    let is_current = |holder: &Json| holder.get("observedGeneration").is_none_or(|observed| observed == generation);
    let says_ready = |condition: &&Json| condition["type"] == "Ready" && condition["status"] == "True";
    is_current(&resource["status"])
        && items(&resource["status"]["conditions"]).iter().filter(says_ready).any(is_current)
}
