//! The annotations that mean the same on every served kind.

/// With the value `ignore`, keeps a resource from counting in a ClusterOperator.
pub const CLUSTER_OPERATOR: &str = "opwright.dev/cluster-operator";
/// Every `Kind.group` that a release has had, for finding its objects should the record be lost.
pub const KINDS: &str = "opwright.dev/kinds";
/// While it is true, nothing of the resource is changed.
pub const PAUSED: &str = "opwright.dev/paused";
/// The selector of the shard that served the resource last.
pub const SERVED_BY: &str = "opwright.dev/served-by";
/// Lists the Secrets and ConfigMaps that hold more of the resource's values.
pub const VALUES_FROM: &str = "opwright.dev/values-from";
