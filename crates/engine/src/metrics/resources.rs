//! `resource_created_at_seconds`. It has a series for each resource, so labels are shared by kind.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use opwright_cluster::Name;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::lock;

/// Each resource's time of creation.
type Created = BTreeMap<Name, i64>;

/// By group, version and kind.
#[derive(Clone, Debug, Default)]
pub(super) struct Resources(Arc<Mutex<BTreeMap<[Box<str>; 3], Created>>>);

impl Resources {
    pub(super) fn insert(&self, kind: [&str; 3], name: &Name, created_unix: i64) {
        lock(&self.0).entry(kind.map(Box::from)).or_default().insert(name.clone(), created_unix);
    }

    pub(super) fn remove(&self, kind: [&str; 3], name: &Name) {
        if let Some(created) = lock(&self.0).get_mut(&kind.map(Box::from)) {
            created.remove(name);
        }
    }
}

impl Collector for Resources {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "When each custom resource was created.";
        let mut family = encoder.encode_descriptor("resource_created_at_seconds", help, None, MetricType::Gauge)?;
        for ([group, version, kind], created) in lock(&self.0).iter() {
            for (resource, unix) in created {
                let (namespace, name) = (resource.namespace.as_str(), resource.name.as_str());
                let labels: [(_, &str); _] =
                    [("group", group), ("kind", kind), ("name", name), ("namespace", namespace), ("version", version)];
                family.encode_family(&labels)?.encode_gauge(unix)?;
            }
        }
        Ok(())
    }
}
