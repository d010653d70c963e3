//! What all releases of one front end share.

use std::sync::{Arc, Mutex, Weak};

use opwright_apply::{Informers, OPERATOR_LABEL, RECORD_LABEL};
use opwright_chart::Chart;
use opwright_cluster::{Caches, Resource, lock};
use serde_json::value::RawValue;

use crate::capabilities::CapabilityFeed;
use crate::record;
use crate::revision::Records;

/// The watch on release records, and what is worked out once for all of them.
pub struct Releases {
    pub(crate) informers: Arc<Informers>,
    pub(crate) secrets: Arc<Resource>,
    pub(crate) records: Caches<Records>,
    pub(crate) capabilities: CapabilityFeed,
    chart_records: Mutex<Vec<(Weak<Chart>, Arc<RawValue>)>>,
}

impl Releases {
    /// `operators` is every value of [`OPERATOR_LABEL`] that the releases bear. The runtime's blocking threads render,
    /// so they need [`opwright_chart::RENDER_STACK_BYTES`] of stack.
    pub fn new(informers: Arc<Informers>, operators: &[String]) -> Self {
        let selector = format!("{OPERATOR_LABEL} in ({}),{RECORD_LABEL}", operators.join(","));
        let summarizer = Records(informers.wakers.clone());
        Self {
            secrets: Arc::new(Resource::built_in("v1", "Secret", true)),
            records: Caches::new(informers.client.clone(), informers.scope, selector, summarizer),
            capabilities: CapabilityFeed::default(),
            chart_records: Mutex::default(),
            informers,
        }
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
