//! Runs Operator SDK Helm projects.
