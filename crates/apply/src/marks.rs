//! The two ways in which objects are marked. A Flux Kustomization's have kustomize-controller's marks and none of ours,
//! so that either program can carry on where the other stopped, and a release can have other fields of the same object.

use opwright_manifest::{managed, text};
use serde_json::Value as Json;

use crate::{OPERATOR_LABEL, OWNER_LABEL, RECORD_LABEL};

/// The labels with the namespace and the name of the Kustomization that applied an object last.
pub const KUSTOMIZATION_LABELS: [&str; 2] =
    ["kustomize.toolkit.fluxcd.io/namespace", "kustomize.toolkit.fluxcd.io/name"];

/// Which labels say whose an object is, and which field manager writes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Marks {
    /// Opwright's, beside those of Helm and Operator SDK.
    #[default]
    Own,
    /// The owner is known by `namespace/name` in the place of a UID.
    Kustomization,
}

impl Marks {
    /// The field manager of the owner's writes.
    pub fn manager(self) -> &'static str {
        match self {
            Self::Own => managed::MANAGER,
            Self::Kustomization => managed::KUSTOMIZE_MANAGER,
        }
    }

    /// Selects the objects of all owners.
    pub(crate) fn selector(self, operators: &[String]) -> String {
        match self {
            Self::Own => format!("{OPERATOR_LABEL} in ({}),!{RECORD_LABEL}", operators.join(",")),
            Self::Kustomization => KUSTOMIZATION_LABELS.join(","),
        }
    }

    pub(crate) fn owner_of(self, object: &Json) -> Option<Box<str>> {
        let labels = &object["metadata"]["labels"];
        let [namespace, name] = KUSTOMIZATION_LABELS.map(|key| labels[key].as_str());
        match self {
            Self::Own => labels[OWNER_LABEL].as_str().map(Into::into),
            Self::Kustomization => Some(format!("{}/{}", namespace?, name?).into()),
        }
    }
}

/// What an object asks of the Kustomization that has it, by a label or an annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Directives {
    /// It is neither written nor pruned.
    pub is_ignored: bool,
    /// It is created, and then left as it is.
    pub is_created_only: bool,
    /// The fields that kubectl has added stay.
    pub is_merged: bool,
    /// It may be created anew where it cannot be changed.
    pub is_forced: bool,
    /// It is not pruned.
    pub is_kept: bool,
}

impl Directives {
    /// Values may have any case.
    pub fn of(object: &Json) -> Self {
        let says = |name: &str, value: &str| {
            let (key, metadata) = (format!("kustomize.toolkit.fluxcd.io/{name}"), &object["metadata"]);
            ["labels", "annotations"].iter().any(|section| text(&metadata[section][&key]).eq_ignore_ascii_case(value))
        };
        let is_ignored = says("reconcile", "disabled") || says("ssa", "Ignore");
        Self {
            is_ignored,
            is_created_only: says("ssa", "IfNotPresent"),
            is_merged: says("ssa", "Merge"),
            is_forced: says("force", "enabled"),
            is_kept: is_ignored || says("prune", "disabled"),
        }
    }
}
