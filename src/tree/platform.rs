//! A ClusterVersion's tree: its levels, their components, and what is awaited.

use opwright_cluster::Client;
use opwright_cluster_version::{Awaited, Chain, Urgency, preview};
use opwright_manifest::{items, text};
use serde_json::{Value as Json, json};

use super::{State, Tree, condition};

pub async fn read(client: &Client, cluster_version: &Json) -> Tree {
    let message = |name| text(&condition(cluster_version, name)["message"]).to_owned();
    let is = |name, status: &str| condition(cluster_version, name)["status"] == status;
    let (health, cause) = match () {
        _ if items(&cluster_version["status"]["conditions"]).is_empty() => {
            (State::Unknown, "no operator has reported on it".into())
        }
        _ if is("Failing", "True") => (State::Failed, message("Failing")),
        _ if is("Progressing", "True") || !is("Available", "True") => (State::Progressing, message("Progressing")),
        _ => (State::Ready, message("Progressing")),
    };
    let mut tree = Tree::leaf(cluster_version, health, cause);
    for (name, status, lead) in [
        ("ReleaseAccepted", "False", ""),
        ("ReleaseAccepted", "Unknown", ""),
        ("Invalid", "True", ""),
        ("Upgradeable", "False", "no minor update: "),
        ("Notice", "True", ""),
    ] {
        tree.notices.extend(message(name).lines().filter(|_| is(name, status)).map(|line| format!("{lead}{line}")));
    }
    match preview::progress(client, cluster_version).await {
        Ok(chains) => tree.children = chains.chunk_by(|a, b| a.level == b.level).map(level).collect(),
        Err(error) => tree.notices.push(format!("the levels are not shown: {error}")),
    }
    tree
}

fn level(chains: &[Chain]) -> Tree {
    let component = |chain: &Chain| {
        let children = chain.awaited.iter().map(awaited).collect();
        Tree { children, ..group("Component", &chain.component, std::slice::from_ref(chain)) }
    };
    let name = &chains[0].level;
    let children = match name.is_empty() {
        true => chains.iter().flat_map(|chain| &chain.awaited).map(awaited).collect(),
        false => chains.iter().map(component).collect(),
    };
    Tree { children, ..group("Level", if name.is_empty() { "none" } else { name }, chains) }
}

fn group(kind: &str, name: &str, chains: &[Chain]) -> Tree {
    let (done, total) = chains.iter().fold((0, 0), |(done, total), chain| (done + chain.done, total + chain.total));
    let has_failed = chains.iter().flat_map(|chain| &chain.awaited).any(|each| each.urgency == Urgency::Failing);
    let health = match () {
        _ if has_failed => State::Failed,
        _ if done == total => State::Ready,
        _ if chains.iter().any(|chain| chain.has_begun) => State::Progressing,
        _ => State::Waiting,
    };
    Tree::leaf(&json!({"kind": kind, "metadata": {"name": name}}), health, format!("{done} of {total} done"))
}

fn awaited(Awaited { id, api_version, urgency, cause, .. }: &Awaited) -> Tree {
    let object =
        json!({"apiVersion": api_version, "kind": id.kind, "metadata": {"namespace": id.namespace, "name": id.name}});
    Tree::leaf(&object, if *urgency == Urgency::Failing { State::Failed } else { State::Progressing }, cause)
}
