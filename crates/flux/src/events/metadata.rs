//! The metadata that Flux gives the events of each kind. No I/O.

use opwright_engine::{Event, Severity};
use opwright_manifest::text;

use super::Metadata;
use crate::status::Status;

/// A failure is not about the artifact that the source still has.
pub fn of_source(event: &Event, status: &Status) -> Metadata {
    let keys = ["revision", "digest"].into_iter().filter(|_| event.severity == Severity::Normal);
    keys.map(|key| (key, text(&status.get("artifact")[key]).to_owned())).collect()
}

/// notification-controller drops an event that repeats another's message, revision and token.
pub fn of_release(event: &Event, status: &Status) -> Metadata {
    let [version, values, app_version, oci_digest] =
        ["chartVersion", "configDigest", "appVersion", "ociDigest"].map(|key| text(&status.get("history")[0][key]));
    let attempted = |what: &str| text(status.get(&format!("lastAttempted{what}")));
    let found = match event.reason {
        // An action that was refused has no entry in the history.
        "InstallFailed" | "UpgradeFailed" | "RetriesExceeded" => {
            let app_version = if version == attempted("Revision") { app_version } else { "" };
            [attempted("Revision"), attempted("ConfigDigest"), app_version, attempted("RevisionDigest")]
        }
        "RollbackSucceeded" | "RollbackFailed" => [version, attempted("ConfigDigest"), app_version, oci_digest],
        "InstallSucceeded" | "UpgradeSucceeded" | "TestSucceeded" | "TestFailed" | "UninstallSucceeded"
        | "UninstallFailed" | "DriftCorrected" => [version, values, app_version, oci_digest],
        _ => return Metadata::new(),
    };
    ["revision", "token", "app-version", "oci-digest"].into_iter().zip(found.map(str::to_owned)).collect()
}
