//! Prometheus metrics, under the names that dashboards for helm-operator and Flux already query.

mod controller;
mod durations;
mod process;
mod resources;
mod rollout;

use std::sync::{Mutex, MutexGuard, PoisonError};

use opwright_cluster::{Name, Resource};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::{Metric, Registry};

use controller::Controllers;
pub use controller::{ControllerMetrics, Running};
use durations::Durations;
use process::Process;
use resources::Resources;
pub use rollout::RolloutMetrics;
use rollout::Rollouts;

type Labels<const N: usize> = [(&'static str, String); N];

/// Appends a front end's own metrics, in the text format.
type Page = Box<dyn Fn(&mut String) + Send>;

/// Every metric of the process.
pub struct Metrics {
    pages: Mutex<Vec<Page>>,
    registry: Registry,
    controllers: Controllers,
    resources: Resources,
    rollouts: Rollouts,
    pub(crate) durations: Durations,
    requests: Family<Labels<2>, Counter>,
    changes: Family<Labels<2>, Counter>,
    leadership: Family<Labels<1>, Gauge>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::default();
        let build = [("commit", option_env!("OPWRIGHT_COMMIT").unwrap_or("unknown")), ("version", VERSION)];
        let about_build = registry.sub_registry_with_labels(build.into_iter().map(|(k, v)| (k.into(), v.into())));
        for name in ["opwright_build_info", "helm_operator_build_info", "ansible_operator_build_info"] {
            about_build.register(name, "The version of the program", ConstGauge::new(1_i64));
        }
        let resources = Resources::default();
        registry.register_collector(Box::new(resources.clone()));
        registry.register_collector(Box::new(Process::starting_now()));
        Self {
            controllers: Controllers::register(&mut registry),
            resources,
            rollouts: Rollouts::register(&mut registry),
            durations: Durations::register(&mut registry),
            pages: Mutex::default(),
            requests: register(&mut registry, "rest_client_requests", "Requests to the API server", Family::default()),
            changes: register(&mut registry, "opwright_changes", "What was done to releases", Family::default()),
            leadership: register(
                &mut registry,
                "leader_election_master_status",
                "1 while this process holds the lease",
                Family::default(),
            ),
            registry,
        }
    }

    pub(crate) fn controller(&self, name: String, workers: usize) -> ControllerMetrics {
        self.controllers.add(name, workers)
    }

    /// `code` is `None` for a request that got no answer.
    pub(crate) fn request(&self, method: &str, code: Option<u16>) {
        let code = code.map_or_else(|| "<error>".to_owned(), |code| code.to_string());
        self.requests.get_or_create(&[("code", code), ("method", method.to_owned())]).inc();
    }

    pub(crate) fn leader(&self, lease: &str, leading: bool) {
        self.leadership.get_or_create(&[("name", lease.to_owned())]).set(leading.into());
    }

    pub(crate) fn resource_seen(&self, Resource { group, version, kind, .. }: &Resource, name: &Name, created: i64) {
        self.resources.insert([group, version, kind], name, created);
    }

    pub(crate) fn resource_gone(&self, Resource { group, version, kind, .. }: &Resource, name: &Name) {
        self.resources.remove([group, version, kind], name);
    }

    /// Counts something done to a release, such as `installed` or `repaired`.
    pub fn change(&self, kind: &str, what: &str) {
        self.changes.get_or_create(&[("change", what.to_owned()), ("kind", kind.to_owned())]).inc();
    }

    /// The gauges of a kind's roll-out. Each of the `states` starts at zero, so that an alert finds its series.
    pub fn rollout(&self, kind: &str, states: &[&'static str]) -> RolloutMetrics {
        self.rollouts.add(kind, states)
    }

    /// Has a front end's own metrics served with the others.
    pub fn add_page(&self, page: Page) {
        lock(&self.pages).push(page);
    }

    /// All metrics in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        self.controllers.time_running_passes();
        let mut text = String::new();
        lock(&self.pages).iter().for_each(|page| page(&mut text));
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A counter's name gains `_total` when it is written.
fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// A panic elsewhere cannot leave these plain tables half updated.
fn lock<T>(table: &Mutex<T>) -> MutexGuard<'_, T> {
    table.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn value(metrics: &Metrics, series: &str) -> Option<f64> {
        metrics.encode().lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    #[test]
    fn a_pass_is_counted_under_controller_runtimes_names() {
        let metrics = Metrics::new();
        let controller = metrics.controller("widget-controller".into(), 2);
        let of =
            |name: &str| value(&metrics, &format!("controller_runtime_{name}{{controller=\"widget-controller\"}}"));
        let queue = |name: &str| {
            value(&metrics, &format!("workqueue_{name}{{controller=\"widget-controller\",name=\"widget-controller\"}}"))
        };

        controller.queued(1);
        assert_eq!((queue("depth"), queue("adds_total")), (Some(1.0), Some(1.0)));
        let running = controller.started(Duration::from_secs(2), 0);
        assert_eq!((of("active_workers"), of("max_concurrent_reconciles")), (Some(1.0), Some(2.0)));
        assert_eq!(queue("queue_duration_seconds_sum"), Some(2.0));
        assert!(queue("longest_running_processor_seconds") > Some(0.0));

        running.finish("error");
        assert_eq!((of("active_workers"), of("reconcile_errors_total")), (Some(0.0), Some(1.0)));
        assert_eq!((of("reconcile_time_seconds_count"), queue("unfinished_work_seconds")), (Some(1.0), Some(0.0)));
        let total = r#"controller_runtime_reconcile_total{controller="widget-controller",result="error"}"#;
        assert_eq!(value(&metrics, total), Some(1.0));
    }

    #[test]
    fn an_abandoned_pass_frees_its_worker() {
        let metrics = Metrics::new();
        drop(metrics.controller("widget-controller".into(), 1).started(Duration::ZERO, 0));
        assert_eq!(value(&metrics, r#"controller_runtime_active_workers{controller="widget-controller"}"#), Some(0.0));
    }

    #[test]
    fn a_resources_series_ends_with_it() {
        let metrics = Metrics::new();
        let series = r#"resource_created_at_seconds{group="a.io",kind="Widget",name="w",namespace="n",version="v1"}"#;
        let (widgets, name) = (Resource::built_in("a.io/v1", "Widget", true), Name::new("n", "w"));
        metrics.resource_seen(&widgets, &name, 1_700_000_000);
        assert_eq!(value(&metrics, series), Some(1.7e9));
        metrics.resource_gone(&widgets, &name);
        assert_eq!(value(&metrics, series), None);
    }

    #[test]
    fn the_process_describes_itself() {
        let metrics = Metrics::new();
        let build = format!(r#"helm_operator_build_info{{commit="unknown",version="{VERSION}"}}"#);
        assert_eq!(value(&metrics, &build), Some(1.0));
        assert!(value(&metrics, "process_cpu_seconds_total").is_some());
        assert_eq!(value(&metrics, "process_resident_memory_bytes") > Some(1e6), cfg!(target_os = "linux"));
    }
}
