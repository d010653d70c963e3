//! The cluster that charts are explored on: Kubernetes 1.34 with its default APIs.

use opwright_chart::Capabilities;
use opwright_manifest::built_in_kinds;

pub const KUBERNETES_VERSION: &str = "1.34";

/// Whether only Kubernetes itself can serve, or once served, this group.
pub fn is_built_in_group(group: &str) -> bool {
    group == "extensions" || built_in_kinds().any(|known| known.group == group)
}

/// The versions in which a built-in group is served.
pub fn versions_of(group: &str) -> &'static [&'static str] {
    match group {
        "autoscaling" => &["v2", "v1"],
        "extensions" => &[],
        _ => &["v1"],
    }
}

/// What a chart sees on a cluster that serves the built-in kinds and `extra`. Unlike Helm's offline list, it has the
/// kinds and lacks the removed versions.
pub(crate) fn capabilities(extra: &[String]) -> Capabilities {
    let mut served = extra.to_vec();
    for known in built_in_kinds() {
        for version in versions_of(known.group) {
            let api_version = format!("{}/{version}", known.group).trim_start_matches('/').to_owned();
            served.extend([format!("{api_version}/{}", known.kind), api_version]);
        }
    }
    served.sort();
    served.dedup();
    Capabilities::of_cluster(&format!("v{KUBERNETES_VERSION}.0"), "1", &KUBERNETES_VERSION[2..], served)
}
