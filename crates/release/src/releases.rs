//! What all releases of one front end share.

use std::sync::{Arc, Mutex, Weak};

use opwright_apply::{Informers, OPERATOR_LABEL, RECORD_LABEL};
use opwright_chart::Chart;
use opwright_cluster::{Cache, Caches, Detail, Resource, lock};
use serde_json::value::RawValue;

use crate::capabilities::CapabilityFeed;
use crate::record;
use crate::revision::{RecordNumbers, Records};

/// The watch on release records, and what is worked out once for all of them.
pub struct Releases {
    pub(crate) informers: Arc<Informers>,
    pub(crate) secrets: Arc<Resource>,
    pub(crate) records: Caches<Records>,
    /// The records that Helm or another operator has written.
    foreign_records: Caches<RecordNumbers>,
    /// Once started, these watches run for good, as each start costs a list.
    held: Mutex<Vec<Arc<Cache<RecordNumbers>>>>,
    pub(crate) capabilities: CapabilityFeed,
    chart_records: Mutex<Vec<(Weak<Chart>, Arc<RawValue>)>>,
}

impl Releases {
    /// `operators` is every value of [`OPERATOR_LABEL`] that the releases bear. The runtime's blocking threads render,
    /// so they need [`opwright_chart::RENDER_STACK_BYTES`] of stack.
    pub fn new(informers: Arc<Informers>, operators: &[String]) -> Self {
        let operators = operators.join(",");
        let selector = format!("{OPERATOR_LABEL} in ({operators}),{RECORD_LABEL}");
        let foreign = format!("owner=helm,{OPERATOR_LABEL} notin ({operators})");
        let summarizer = Records(informers.wakers.clone());
        Self {
            secrets: Arc::new(Resource::built_in("v1", "Secret", true)),
            records: Caches::new(informers.client.clone(), informers.scope, selector, summarizer),
            foreign_records: Caches::new(informers.client.clone(), informers.scope, foreign, RecordNumbers),
            held: Mutex::default(),
            capabilities: CapabilityFeed::default(),
            chart_records: Mutex::default(),
            informers,
        }
    }

    pub(crate) fn foreign_records(&self, namespace: &str) -> Arc<Cache<RecordNumbers>> {
        let (cache, mut held) =
            (self.foreign_records.share(&self.secrets, namespace, Detail::Metadata), lock(&self.held));
        if !held.iter().any(|known| Arc::ptr_eq(known, &cache)) {
            held.push(cache.clone());
        }
        cache
    }

    /// Replaces a chart that was read from a record by an equal one that is in memory already.
    pub(crate) fn share(&self, stored: &mut Arc<RawValue>) {
        if let Some((_, known)) = lock(&self.chart_records).iter().find(|(_, known)| known.get() == stored.get()) {
            *stored = known.clone();
        }
    }

    pub(crate) fn chart_record(&self, chart: &Arc<Chart>) -> Arc<RawValue> {
        let mut records = lock(&self.chart_records);
        records.retain(|(chart, _)| chart.strong_count() > 0);
        if let Some((_, record)) = records.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(chart)) {
            return record.clone();
        }
        records.push_mut((Arc::downgrade(chart), record::raw(&chart.record()))).1.clone()
    }
}
