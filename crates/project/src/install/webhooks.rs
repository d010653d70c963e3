//! The webhooks of a Kustomize tree, and what answers them.

use opwright_manifest::{items, text};

use crate::kustomize::Tree;
use crate::{Document, Json};

pub(crate) const CONFIGURATIONS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

pub(crate) struct Webhook<'a> {
    /// A configuration, or a CRD with a conversion webhook.
    pub owner: &'a Document,
    /// The map with its `clientConfig`.
    pub settings: &'a Json,
    /// `None` if it is called by URL, or if the tree lacks its Service or that Service's pods.
    pub server: Option<Server<'a>>,
}

pub(crate) struct Server<'a> {
    pub service: &'a Document,
    pub deployment: &'a Document,
}

pub(crate) fn all(tree: &Tree) -> Vec<Webhook<'_>> {
    let mut webhooks = Vec::new();
    for owner in &tree.objects {
        let conversion = &owner.object["spec"]["conversion"];
        let listed = if owner.is_crd() && conversion["strategy"] == "Webhook" {
            std::slice::from_ref(&conversion["webhook"])
        } else if CONFIGURATIONS.contains(&owner.kind()) {
            items(&owner.object["webhooks"])
        } else {
            continue;
        };
        webhooks.extend(listed.iter().map(|settings| Webhook { owner, settings, server: server_of(settings, tree) }));
    }
    webhooks
}

fn server_of<'a>(webhook: &Json, tree: &'a Tree) -> Option<Server<'a>> {
    let name = text(&webhook["clientConfig"]["service"]["name"]);
    let service = tree.of_kind("Service").find(|service| service.name() == name)?;
    let selector = service.object["spec"]["selector"].as_object().filter(|selector| !selector.is_empty())?;
    let is_selected = |deployment: &&Document| {
        let labels = &deployment.object["spec"]["template"]["metadata"]["labels"];
        selector.iter().all(|(key, value)| labels[key] == *value)
    };
    Some(Server { service, deployment: tree.of_kind("Deployment").find(is_selected)? })
}

/// A warning for each webhook that only the operator's own container could answer.
pub(super) fn unanswered(tree: &Tree, manager: &Document) -> Vec<String> {
    let containers = items(&manager.object["spec"]["template"]["spec"]["containers"]);
    let is_alone = containers.iter().filter(|container| !text(&container["name"]).ends_with("proxy")).count() == 1;
    let is_ours = |server: &Server| is_alone && std::ptr::eq(server.deployment, manager);
    let ours = all(tree).into_iter().filter(|webhook| webhook.server.as_ref().is_some_and(is_ours));
    let warning = |Webhook { owner, .. }| {
        owner.remark("kind", &format!("{owner} sends requests to the operator, but Opwright serves no webhooks"))
    };
    let mut warnings: Vec<_> = ours.map(warning).collect();
    warnings.dedup();
    warnings
}
