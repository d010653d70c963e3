//! ansible-operator's metrics, and those that roles keep with `osdk_metric`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::time::Duration;

use opwright_cluster::{Resource, lock};
use opwright_manifest::text;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde_json::Value as Json;

const MOST_OF_ROLES: usize = 1000;
const BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
/// A second metric of one name would make Prometheus refuse the whole page.
const TAKEN: [&str; 9] = [
    "ansible_operator_",
    "controller_runtime_",
    "helm_operator_",
    "leader_election_",
    "opwright_",
    "process_",
    "resource_created_at_",
    "rest_client_",
    "workqueue_",
];

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) struct RunMetrics {
    registry: Registry,
    results: Family<Labels<2>, Gauge>,
    times: Family<Labels<1>, Histogram, fn() -> Histogram>,
    of_roles: Mutex<BTreeMap<String, RoleMetric>>,
}

/// Written by hand, since roles name a counter with no `_total`, and the library has no summaries.
#[derive(Default)]
struct RoleMetric {
    kind: &'static str,
    help: String,
    /// For a histogram or summary, the sum.
    value: f64,
    count: u64,
    buckets: [u64; BUCKETS.len()],
}

impl RunMetrics {
    pub fn new() -> Self {
        let (mut registry, results) = (Registry::default(), Family::default());
        let times = Family::<_, _, fn() -> Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.5, 2.0, 14))
        });
        registry.register("ansible_operator_reconcile_result", "Runs, by how they ended", results.clone());
        registry.register("ansible_operator_reconciles", "How many seconds runs took", times.clone());
        Self { registry, results, times, of_roles: Mutex::default() }
    }

    pub fn ran(&self, Resource { group, version, kind, .. }: &Resource, took: Duration, has_succeeded: bool) {
        let kind = ("GVK", format!("{group}/{version}, Kind={kind}"));
        let result = ("result", if has_succeeded { "succeeded" } else { "failed" }.to_owned());
        self.times.get_or_create(std::array::from_ref(&kind)).observe(took.as_secs_f64());
        self.results.get_or_create(&[kind, result]).inc();
    }

    /// Carries out a task of `osdk_metric`.
    pub fn of_role(&self, request: &Json) -> Result<(), String> {
        let name = text(&request["name"]);
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:".contains(&byte));
        if !is_word || name.len() > 200 || !name.starts_with(|first: char| !first.is_ascii_digit()) {
            return Err("a metric's name has letters, digits and underscores, and no digit first".into());
        }
        if let Some(prefix) = TAKEN.iter().find(|prefix| name.starts_with(*prefix)) {
            return Err(format!("names that start with {prefix} are the operator's own"));
        }
        let kinds = ["counter", "gauge", "histogram", "summary"];
        let [kind] = kinds.into_iter().filter(|kind| request[kind].is_object()).collect::<Vec<_>>()[..] else {
            return Err(format!("give one of {}", kinds.join(", ")));
        };
        let mut metrics = lock(&self.of_roles);
        if metrics.len() >= MOST_OF_ROLES && !metrics.contains_key(name) {
            return Err(format!("roles may keep {MOST_OF_ROLES} metrics"));
        }
        let help = format!("{:.500}", text(&request["description"])).replace(['\n', '\\', '"'], " ");
        let metric = metrics.entry(name.to_owned()).or_insert(RoleMetric { kind, help, ..RoleMetric::default() });
        if metric.kind != kind {
            return Err(format!("{name} is a {}", metric.kind));
        }
        metric.change(&request[kind])
    }

    pub fn encode(&self, page: &mut String) {
        // Writing to a string cannot fail.
        let _ = encode_registry(page, &self.registry);
        let _ = lock(&self.of_roles).iter().try_for_each(|(name, metric)| metric.encode(name, page));
    }
}

impl RoleMetric {
    fn change(&mut self, how: &Json) -> Result<(), String> {
        let (number, flag) = (|key: &str| how[key].as_f64(), |key: &str| f64::from(u8::from(how[key] == true)));
        let step =
            number("add").unwrap_or(0.0) - number("subtract").unwrap_or(0.0) + flag("increment") - flag("decrement");
        if self.kind == "counter" && step < 0.0 {
            return Err("a counter cannot go down".into());
        }
        let now = (how["set_to_current_time"] == true).then(|| jiff::Timestamp::now().as_duration().as_secs_f64());
        self.value = now.or(number("set")).unwrap_or(self.value) + step;
        if let Some(observed) = number("observe") {
            (self.value, self.count) = (self.value + observed, self.count + 1);
            self.buckets.iter_mut().zip(BUCKETS).for_each(|(count, bound)| *count += u64::from(observed <= bound));
        }
        Ok(())
    }

    fn encode(&self, name: &str, page: &mut String) -> std::fmt::Result {
        let Self { help, value, count, .. } = self;
        // In OpenMetrics only a name with this ending can be a counter's.
        let (family, kind) = match self.kind {
            "counter" => name.strip_suffix("_total").map_or((name, "unknown"), |family| (family, "counter")),
            kind => (name, kind),
        };
        writeln!(page, "# HELP {family} {help}\n# TYPE {family} {kind}")?;
        if kind == "histogram" {
            for (bound, count) in BUCKETS.iter().zip(self.buckets) {
                writeln!(page, "{name}_bucket{{le=\"{bound:?}\"}} {count}")?;
            }
            writeln!(page, "{name}_bucket{{le=\"+Inf\"}} {count}")?;
        }
        match kind {
            "histogram" | "summary" => writeln!(page, "{name}_sum {value}\n{name}_count {count}"),
            _ => writeln!(page, "{name} {value}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_roles_metrics_keep_their_names_and_kinds() {
        let metrics = RunMetrics::new();
        let ask = |name: &str, kind: &str, how: Json| {
            metrics.of_role(&json!({"name": name, "description": "a\nb", kind: how}))
        };
        ask("made", "counter", json!({"add": 2, "increment": true})).unwrap();
        ask("level", "gauge", json!({"subtract": 7})).unwrap();
        ask("took", "histogram", json!({"observe": 2})).unwrap();
        for (name, kind, how) in
            [("made", "gauge", json!({})), ("made", "counter", json!({"add": -1})), ("a b", "gauge", json!({}))]
        {
            assert!(ask(name, kind, how).is_err(), "{name} {kind}");
        }
        let mut page = String::new();
        metrics.encode(&mut page);
        for line in [
            "made 3",
            "level -7",
            "took_bucket{le=\"1.0\"} 0",
            "took_bucket{le=\"2.5\"} 1",
            "took_sum 2",
            "# HELP made a b",
        ] {
            assert!(page.lines().any(|written| written == line), "{line} is not in {page}");
        }
    }
}
