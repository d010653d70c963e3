//! How a cluster's Kustomizations, HelmReleases and generators stand, each below the Kustomization that applied it.

use std::time::Duration;

use anyhow::Result;
use opwright_apply::KUSTOMIZATION_LABELS;
use opwright_cluster::{Client, Detail, Discovery, Name};
use opwright_manifest::{ObjectId, items, text};
use serde_json::Value as Json;

use super::view::is_ready;
use crate::connection::everywhere;
use crate::output::printable;
use crate::tree::{self, Tree};

const KINDS: [(&str, &str); 3] = [
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("source.extensions.fluxcd.io", "ArtifactGenerator"),
];

#[derive(Default, PartialEq)]
pub struct Standing {
    pub trees: Vec<Tree>,
    /// Each that is neither ready nor suspended, with the cause.
    pub unready: Vec<String>,
    /// There are some, and none of them is under way.
    pub is_stuck: bool,
}

impl Standing {
    pub async fn read(client: &Client, discovery: &Discovery) -> Result<Self> {
        let (catalog, mut all) = (discovery.no_older_than(Duration::from_secs(5)).await?, Vec::new());
        for resource in KINDS.iter().filter_map(|(group, kind)| catalog.preferred(group, kind)) {
            all.extend(client.list(&everywhere((**resource).clone(), Detail::Full)).await?);
        }
        let unready: Vec<_> = all.iter().filter(|it| !is_ready(it) && it["spec"]["suspend"] != true).collect();
        let has_failed = |object: &&Json| {
            items(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "False")
        };
        let is_stuck = !unready.is_empty() && unready.iter().all(has_failed);
        let describe = |object| format!("{}: {}", ObjectId::of(object), printable(&tree::summary(object).cause));
        let unready = unready.into_iter().map(describe).collect();

        let (mut left, mut trees): (Vec<_>, _) = (all.iter().collect(), Vec::new());
        while !left.is_empty() {
            // The first Kustomization applies itself, and others may apply each other.
            let is_top = |object: &&Json| !left.iter().any(|other| other != object && has_applied(other, object));
            let top = left.remove(left.iter().position(is_top).unwrap_or(0));
            trees.push(grow(top, &mut left));
        }
        Ok(Self { trees, unready, is_stuck })
    }
}

fn has_applied(parent: &Json, child: &Json) -> bool {
    let [namespace, name] = KUSTOMIZATION_LABELS.map(|key| text(&child["metadata"]["labels"][key]));
    parent["kind"] == "Kustomization" && Name::of(parent) == Name::new(namespace, name)
}

/// Takes those below the object out of `left`.
fn grow(object: &Json, left: &mut Vec<&Json>) -> Tree {
    let children: Vec<_> = left.extract_if(.., |child| has_applied(object, child)).collect();
    Tree { children: children.into_iter().map(|child| grow(child, left)).collect(), ..tree::summary(object) }
}
