//! `resource_created_at_seconds`. It has a series for each resource, so labels are shared by kind.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::lock;

/// Creation times by namespace and name.
type Created = BTreeMap<[Box<str>; 2], i64>;

/// By group, version and kind.
#[derive(Clone, Debug, Default)]
pub(super) struct Resources(Arc<Mutex<BTreeMap<[Box<str>; 3], Created>>>);

impl Resources {
    pub(super) fn insert(&self, kind: [&str; 3], name: [&str; 2], created_unix: i64) {
        lock(&self.0).entry(kind.map(Box::from)).or_default().insert(name.map(Box::from), created_unix);
    }

    pub(super) fn remove(&self, kind: [&str; 3], name: [&str; 2]) {
        if let Some(created) = lock(&self.0).get_mut(&kind.map(Box::from)) {
            created.remove(&name.map(Box::from));
        }
    }
}

impl Collector for Resources {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "When each custom resource was created.";
        let mut family = encoder.encode_descriptor("resource_created_at_seconds", help, None, MetricType::Gauge)?;
        for ([group, version, kind], created) in lock(&self.0).iter() {
            for ([namespace, name], unix) in created {
                let labels =
                    [("group", group), ("kind", kind), ("name", name), ("namespace", namespace), ("version", version)];
                family.encode_family(&labels.map(|(label, value)| (label, &**value)))?.encode_gauge(unix)?;
            }
        }
        Ok(())
    }
}
