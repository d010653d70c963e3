//! The queue and the passes of each controller.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::{Labels, lock, register};

type Seconds = Gauge<f64, AtomicU64>;

const BUCKETS: [f64; 14] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

pub(super) struct Controllers {
    families: Arc<Families>,
    all: Mutex<Vec<ControllerMetrics>>,
}

struct Families {
    passes: Family<Labels<2>, Counter>,
    errors: Family<Labels<1>, Counter>,
    pass_time: Family<Labels<1>, Histogram>,
    active_workers: Family<Labels<1>, Gauge>,
    max_workers: Family<Labels<1>, Gauge>,
    adds: Family<Labels<2>, Counter>,
    retries: Family<Labels<2>, Counter>,
    depth: Family<Labels<2>, Gauge>,
    wait_time: Family<Labels<2>, Histogram>,
    work_time: Family<Labels<2>, Histogram>,
    unfinished: Family<Labels<2>, Seconds>,
    longest: Family<Labels<2>, Seconds>,
}

impl Controllers {
    pub(super) fn register(registry: &mut Registry) -> Self {
        fn histogram<const N: usize>() -> Family<Labels<N>, Histogram> {
            Family::new_with_constructor(|| Histogram::new(BUCKETS))
        }
        let runtime = registry.sub_registry_with_prefix("controller_runtime");
        let passes = register(runtime, "reconcile", "Passes, by result", Family::default());
        let errors = register(runtime, "reconcile_errors", "Passes that failed", Family::default());
        let pass_time = register(runtime, "reconcile_time_seconds", "How long a pass takes", histogram());
        let active_workers = register(runtime, "active_workers", "Passes under way", Family::default());
        let max_workers = register(runtime, "max_concurrent_reconciles", "Passes allowed at once", Family::default());
        let queue = registry.sub_registry_with_prefix("workqueue");
        let families = Families {
            passes,
            errors,
            pass_time,
            active_workers,
            max_workers,
            adds: register(queue, "adds", "Resources put in the queue", Family::default()),
            retries: register(queue, "retries", "Passes repeated after a failure", Family::default()),
            depth: register(queue, "depth", "Resources waiting for a worker", Family::default()),
            wait_time: register(queue, "queue_duration_seconds", "How long a resource waits", histogram()),
            work_time: register(queue, "work_duration_seconds", "How long a resource holds a worker", histogram()),
            unfinished: register(queue, "unfinished_work_seconds", "Summed age of running passes", Family::default()),
            longest: register(queue, "longest_running_processor_seconds", "Age of the oldest pass", Family::default()),
        };
        Self { families: Arc::new(families), all: Mutex::default() }
    }

    pub(super) fn add(&self, name: String, workers: usize) -> ControllerMetrics {
        let mut all = lock(&self.all);
        if let Some(same_name) = all.iter().find(|controller| controller.0.name == name) {
            return same_name.clone();
        }
        let controller = Controller {
            labels: [("controller", name.clone())],
            queue_labels: [("controller", name.clone()), ("name", name.clone())],
            name,
            families: self.families.clone(),
            running_since: Mutex::default(),
        };
        controller.publish(workers);
        let controller = ControllerMetrics(Arc::new(controller));
        all.push(controller.clone());
        controller
    }

    /// These gauges move with the clock, so they are set at each scrape.
    pub(super) fn time_running_passes(&self) {
        for ControllerMetrics(controller) in lock(&self.all).iter() {
            let ages: Vec<Duration> = lock(&controller.running_since).iter().map(Instant::elapsed).collect();
            let (sum, oldest) = (ages.iter().sum::<Duration>(), ages.iter().max().copied().unwrap_or_default());
            self.families.active_workers.get_or_create(&controller.labels).set(ages.len() as i64);
            self.families.unfinished.get_or_create(&controller.queue_labels).set(sum.as_secs_f64());
            self.families.longest.get_or_create(&controller.queue_labels).set(oldest.as_secs_f64());
        }
    }
}

struct Controller {
    name: String,
    labels: Labels<1>,
    queue_labels: Labels<2>,
    families: Arc<Families>,
    running_since: Mutex<Vec<Instant>>,
}

impl Controller {
    /// Counters start out at zero, or `rate()` would miss their first increase.
    fn publish(&self, workers: usize) {
        self.families.max_workers.get_or_create(&self.labels).set(workers as i64);
        for result in ["success", "error", "requeue", "requeue_after"] {
            self.passes(result);
        }
        self.families.errors.get_or_create_owned(&self.labels);
        self.families.adds.get_or_create_owned(&self.queue_labels);
        self.families.retries.get_or_create_owned(&self.queue_labels);
        self.set_depth(0);
    }

    fn passes(&self, result: &str) -> Counter {
        self.families.passes.get_or_create_owned(&[("controller", self.name.clone()), ("result", result.to_owned())])
    }

    fn set_depth(&self, depth: usize) {
        self.families.depth.get_or_create(&self.queue_labels).set(depth as i64);
    }
}

#[derive(Clone)]
pub struct ControllerMetrics(Arc<Controller>);

impl ControllerMetrics {
    /// A resource joined the queue, which now holds `depth`.
    pub fn queued(&self, depth: usize) {
        self.0.families.adds.get_or_create(&self.0.queue_labels).inc();
        self.0.set_depth(depth);
    }

    /// A worker took a resource from the queue, leaving `depth`.
    pub fn started(&self, waited: Duration, depth: usize) -> Running {
        self.0.families.wait_time.get_or_create(&self.0.queue_labels).observe(waited.as_secs_f64());
        self.0.set_depth(depth);
        let since = Instant::now();
        lock(&self.0.running_since).push(since);
        Running { controller: self.0.clone(), since }
    }

    pub fn retried(&self) {
        self.0.families.retries.get_or_create(&self.0.queue_labels).inc();
    }
}

/// A pass under way. It counts as an active worker until it is finished or dropped.
pub struct Running {
    controller: Arc<Controller>,
    since: Instant,
}

impl Running {
    /// `result` is `success`, `error` or `requeue_after`.
    pub fn finish(self, result: &str) {
        let (controller, seconds) = (&self.controller, self.since.elapsed().as_secs_f64());
        controller.passes(result).inc();
        controller.families.errors.get_or_create(&controller.labels).inc_by((result == "error").into());
        controller.families.pass_time.get_or_create(&controller.labels).observe(seconds);
        controller.families.work_time.get_or_create(&controller.queue_labels).observe(seconds);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut running_since = lock(&self.controller.running_since);
        if let Some(position) = running_since.iter().position(|since| *since == self.since) {
            running_since.swap_remove(position);
        }
    }
}
