//! The standard `process_*` metrics. Those that come from `/proc` are left out where there is none.

use std::{fmt, fs};

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage};
use nix::sys::time::TimeValLike;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

#[derive(Debug)]
pub(super) struct Process {
    started_unix: i64,
}

impl Process {
    pub(super) fn starting_now() -> Self {
        Self { started_unix: jiff::Timestamp::now().as_second() }
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
            let seconds = (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6;
            let counter = encoder.encode_descriptor("process_cpu_seconds", "CPU time.", None, MetricType::Counter)?;
            ConstCounter::new(seconds).encode(counter)?;
        }
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let number = |name: &str| -> Option<i64> {
            status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
        };
        let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as i64);
        let file_limit = getrlimit(Resource::RLIMIT_NOFILE).ok().and_then(|(soft, _)| soft.try_into().ok());
        for (name, help, value) in [
            ("process_start_time_seconds", "When the process started.", Some(self.started_unix)),
            ("process_resident_memory_bytes", "Resident memory.", number("VmRSS:").map(|kib| kib * 1024)),
            ("process_virtual_memory_bytes", "Virtual memory.", number("VmSize:").map(|kib| kib * 1024)),
            ("process_threads", "Threads.", number("Threads:")),
            ("process_open_fds", "Open file descriptors.", open_files),
            ("process_max_fds", "The limit on open file descriptors.", file_limit),
        ] {
            if let Some(value) = value {
                encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}
