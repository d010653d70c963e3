//! The resources in a Flux resource's `dependsOn` that it waits for, down to the one that waits for no other.

use std::collections::HashSet;

use opwright_cluster::{Catalog, Client, Detail, Name};
use opwright_manifest::{ObjectId, items, text};
use serde_json::{Value as Json, json};

use super::{State, Tree, condition, summary};

const LONGEST_CHAIN: usize = 32;

pub async fn awaited_by(client: &Client, catalog: &Catalog, resource: &Json) -> Vec<Tree> {
    Search { client, catalog, seen: HashSet::from([Name::of(resource)]) }.below(resource, 0).await
}

struct Search<'a> {
    client: &'a Client,
    catalog: &'a Catalog,
    /// The dependencies of each are shown once, which also ends a cycle.
    seen: HashSet<Name>,
}

impl Search<'_> {
    async fn below(&mut self, resource: &Json, depth: usize) -> Vec<Tree> {
        let (id, ready, mut awaited) = (ObjectId::of(resource), condition(resource, "Ready"), Vec::new());
        let is_waiting = ready["reason"] == "DependencyNotReady" && depth < LONGEST_CHAIN;
        let Some(kind) = self.catalog.preferred(&id.group, &id.kind).filter(|_| is_waiting) else { return awaited };
        for listed in items(&resource["spec"]["dependsOn"]) {
            let namespace = Some(text(&listed["namespace"])).filter(|it| !it.is_empty()).unwrap_or(&id.namespace);
            let name = Name::new(namespace, text(&listed["name"]));
            let metadata = json!({"namespace": name.namespace, "name": name.name});
            let named = json!({"apiVersion": resource["apiVersion"], "kind": id.kind, "metadata": metadata});
            let tree = match self.client.get(kind, &name, Detail::Full).await {
                Ok(Some(dependency)) if self.seen.insert(name.clone()) => {
                    Tree { children: Box::pin(self.below(&dependency, depth + 1)).await, ..summary(&dependency) }
                }
                Ok(Some(dependency)) => summary(&dependency),
                Ok(None) => Tree::leaf(&named, State::Missing, ""),
                Err(error) => Tree::leaf(&named, State::Unknown, error.to_string()),
            };
            // One that is ready may still fail its `readyExpr`.
            if tree.health != State::Ready || text(&ready["message"]).contains(&format!("'{name}'")) {
                awaited.push(Tree { is_dependency: true, ..tree });
            }
        }
        awaited
    }
}
