//! Loads a Helm chart, merges values and renders it.
