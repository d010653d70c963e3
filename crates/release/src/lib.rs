//! Helm release records and hooks.
