//! How much an operator has done and has yet to do, by its metrics.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Workload {
    pub passes: u64,
    pub failures: u64,
    /// A pass is under way, or a resource waits for one.
    pub is_busy: bool,
}

impl Workload {
    pub fn read(metrics: &str) -> Self {
        let sum = |name: &str| -> u64 {
            let samples = metrics.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{'));
            samples.filter_map(|sample| sample.rsplit(' ').next()?.parse::<u64>().ok()).sum()
        };
        Self {
            passes: sum("controller_runtime_reconcile_total"),
            failures: sum("controller_runtime_reconcile_errors_total"),
            is_busy: sum("controller_runtime_active_workers") + sum("workqueue_depth") > 0,
        }
    }
}
