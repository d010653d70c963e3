//! With default settings nothing is lost and nothing leaks, whether a watch or a HelmRelease installs the chart.

mod deletion;
mod draws;
mod jobs;
mod pruning;
mod reach;
mod records;
mod unknowns;

use crate::site::{Front, Site, as_hook, for_both, when};

/// A Namespace beside the release's.
const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }}-work}}\n";
