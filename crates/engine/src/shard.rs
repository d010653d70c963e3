//! Divides the resources of a kind among shards and among the entries of `watches.yaml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use opwright_cluster::{Catalog, Resource};
use opwright_manifest::{Fingerprint, Selector};
use opwright_watches::Selection;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::annotations::SERVED_BY;
use crate::{RunError, Serving};

/// Which resources of a kind one controller serves.
#[derive(Clone)]
pub enum Shard {
    /// Those of an entry of `watches.yaml`. The whole kind is watched, so that one which loses its labels is seen.
    Entry {
        selector: Selector,
        /// Selectors of entries that come first.
        taken: Vec<Selector>,
        /// Written on the resources that have its finalizer; none where it serves all.
        mark: Option<String>,
    },
    /// Those with these labels, as the API server selects them.
    Labelled(Selector),
    /// The one with this name. `title` is what a policy's status calls its controller.
    Singleton { name: &'static str, title: &'static str },
}

impl Shard {
    fn of_entry(selector: Selector, taken: Vec<Selector>) -> Self {
        let exceptions = taken.iter().map(|selector| format!(" except {selector}"));
        let mark: String = [selector.to_string()].into_iter().chain(exceptions).collect();
        Self::Entry { selector, taken, mark: Some(mark).filter(|mark| !mark.is_empty()) }
    }

    /// Whether the resource is this controller's.
    pub(crate) fn includes(&self, object: &Json) -> bool {
        let metadata = &object["metadata"];
        let labels = || BTreeMap::deserialize(&metadata["labels"]).unwrap_or_default();
        match self {
            Self::Entry { mark: None, .. } => true,
            Self::Entry { selector, taken, mark: Some(mark) } => {
                let labels = labels();
                // One that lost its labels, and that nobody has taken over since, must still be able to go.
                (metadata["deletionTimestamp"].is_string() && metadata["annotations"][SERVED_BY] == *mark)
                    || (selector.matches(&labels) && !taken.iter().any(|selector| selector.matches(&labels)))
            }
            Self::Labelled(selector) => selector.is_empty() || selector.matches(&labels()),
            Self::Singleton { name, .. } => metadata["name"] == *name,
        }
    }

    /// What the annotation [`SERVED_BY`] must say.
    pub(crate) fn mark(&self) -> Option<&str> {
        if let Self::Entry { mark, .. } = self { mark.as_deref() } else { None }
    }

    /// The label selector of the kind's watch.
    pub(crate) fn label_filter(&self) -> String {
        if let Self::Labelled(selector) = self { selector.to_string() } else { String::new() }
    }

    /// Tells the controller from every other in the cluster. Policies store it in their status.
    pub(crate) fn title(&self, resource: &Resource, namespaces: &[String]) -> String {
        let kind = operator_label(&resource.group, &resource.kind);
        match self {
            Self::Entry { mark, .. } => {
                let within = (!namespaces.is_empty()).then(|| format!(" in {}", namespaces.join(",")));
                let with = mark.as_ref().map(|mark| format!(" with {mark}"));
                [kind, within.unwrap_or_default(), with.unwrap_or_default()].concat()
            }
            Self::Labelled(selector) => format!("{kind} {selector}").trim_end().to_owned(),
            Self::Singleton { title, .. } => (*title).to_owned(),
        }
    }
}

/// Names a served kind within the 63 characters of a label's value.
pub fn operator_label(group: &str, kind: &str) -> String {
    let name = format!("{}.{group}", kind.to_lowercase()).trim_end_matches('.').to_owned();
    if name.len() <= 63 {
        name
    } else {
        format!("{}-{}", &name[..name.floor_char_boundary(46)], Fingerprint::of(&name))
    }
}

/// Gives each resource to one entry, although the API server shows it in every version of its kind.
pub fn assign<W>(
    watches: Vec<W>,
    selection_of: impl Fn(&W) -> Selection,
    catalog: &Catalog,
    serving: &Serving,
) -> Result<Vec<(W, Arc<Resource>, Shard)>, RunError> {
    let mut found = Vec::new();
    for entry in watches {
        found.push((find(&selection_of(&entry), catalog)?, entry));
    }
    found.sort_by_key(|(resource, _)| catalog.preferred(&resource.group, &resource.kind) != Some(resource));
    let mut entries: Vec<(W, Arc<Resource>, Shard)> = Vec::new();
    for (resource, entry) in found {
        let watch = selection_of(&entry);
        let rivals = entries
            .iter()
            .map(|(rival, ..)| selection_of(rival))
            .filter(|rival| (&rival.group, &rival.kind) == (&watch.group, &watch.kind));
        let mut taken = Vec::new();
        for rival in rivals {
            tracing::warn!(
                "the watches file names {} in both {} and {}, but these are the same resources; \
                 one that both entries select is served by the entry for {} alone",
                watch.kind,
                rival.version,
                watch.version,
                rival.version,
            );
            taken.push(rival.selector);
        }
        if !taken.iter().any(|selector| selector.is_empty()) {
            let shard = Shard::of_entry(watch.selector.and(&serving.selector), taken);
            entries.push((entry, resource, shard));
        }
    }
    Ok(entries)
}

fn find(watch: &Selection, catalog: &Catalog) -> Result<Arc<Resource>, RunError> {
    let api_version = format!("{}/{}", watch.group, watch.version).trim_start_matches('/').to_owned();
    if let Some(resource) = catalog.find(&api_version, &watch.kind) {
        return Ok(resource.clone());
    }
    let alike = catalog.resources().filter(|resource| resource.kind.eq_ignore_ascii_case(&watch.kind));
    let alike: BTreeSet<String> =
        alike.map(|resource| format!("{} in {}", resource.kind, resource.api_version())).collect();
    let lack = match Vec::from_iter(alike).join(" and ").as_str() {
        "" => "which the cluster does not serve: install its CustomResourceDefinition (CRD)".to_owned(),
        served => {
            format!("but the cluster serves {served}: make the watch and the CustomResourceDefinition (CRD) agree")
        }
    };
    Err(RunError::NotServed { api_version, kind: watch.kind.clone(), lack })
}
