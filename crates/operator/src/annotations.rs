//! The annotations with which people steer one resource.

use std::time::Duration;

use opwright_cluster::Propagation;
use opwright_engine::annotations::{CLUSTER_OPERATOR, KINDS, PAUSED, SERVED_BY, VALUES_FROM};
use opwright_manifest::{Fingerprint, POD_OVERRIDES_ANNOTATION, closest, parse_duration};
use opwright_release::{Options, PRUNE_DATA, ROTATE};
use opwright_watches::Watch;

use crate::subject::Subject;

pub(crate) const SKIP_DELETE_HOOKS: &str = "opwright.dev/skip-delete-hooks";
const HOOK_TIMEOUT: &str = "opwright.dev/hook-timeout";
const RECREATE: &str = "opwright.dev/recreate";
const RECONCILE_PERIOD: &str = "helm.sdk.operatorframework.io/reconcile-period";
const UNINSTALL_WAIT: &str = "helm.sdk.operatorframework.io/uninstall-wait";
const UPGRADE_FORCE: &str = "helm.sdk.operatorframework.io/upgrade-force";
const ROLLBACK_FORCE: &str = "helm.sdk.operatorframework.io/rollback-force";

const KNOWN: [&str; 14] = [
    PRUNE_DATA,
    ROTATE,
    PAUSED,
    VALUES_FROM,
    SKIP_DELETE_HOOKS,
    HOOK_TIMEOUT,
    RECREATE,
    POD_OVERRIDES_ANNOTATION,
    RECONCILE_PERIOD,
    UNINSTALL_WAIT,
    UPGRADE_FORCE,
    KINDS,
    SERVED_BY,
    CLUSTER_OPERATOR,
];
/// Found on a resource that is itself the child of another.
const OF_A_CHILD: [&str; 3] = ["opwright.dev/hook-run", "opwright.dev/hook-of", "opwright.dev/unshaped"];

const DEFAULT_HOOK_TIMEOUT: Duration = Duration::from_secs(600);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

pub(crate) fn concerns_us(key: &str) -> bool {
    ["opwright.dev/", "helm.sdk.operatorframework.io/", "ansible.sdk.operatorframework.io/"]
        .iter()
        .any(|prefix| key.starts_with(prefix))
        && !OF_A_CHILD.contains(&key)
}

pub(crate) fn read(subject: &Subject, watch: &Watch, default_period: Duration) -> (Options, Vec<String>) {
    let mut reader = Reader::new(subject, &KNOWN);
    let period = reader.duration(RECONCILE_PERIOD).or(watch.reconcile_period).unwrap_or(default_period);
    let options = Options {
        is_paused: reader.flag(PAUSED),
        repairs_at_once: watch.watch_dependent_resources,
        // Zero turns the periodic pass off.
        period: if period.is_zero() { Duration::MAX } else { period.max(SHORTEST_PERIOD) },
        hook_timeout: reader.duration(HOOK_TIMEOUT).unwrap_or(DEFAULT_HOOK_TIMEOUT),
        may_recreate: reader.flag(RECREATE),
        replaces: reader.flag(UPGRADE_FORCE),
        waits_for_deletion: reader.flag(UNINSTALL_WAIT),
        skips_delete_hooks: reader.flag(SKIP_DELETE_HOOKS),
        prunes_data: reader.flag(PRUNE_DATA),
        rotation: subject.annotation(ROTATE).filter(|text| !text.is_empty()).map(Fingerprint::of),
        cascade: Propagation::of(&subject.finalizers),
    };
    (options, reader.notices)
}

/// An annotation that cannot be read gets a notice and its default: it must not block a deletion.
pub struct Reader<'a> {
    subject: &'a Subject,
    pub notices: Vec<String>,
}

impl<'a> Reader<'a> {
    /// Starts with a notice for each annotation that is not among the `known`.
    pub fn new(subject: &'a Subject, known: &[&'static str]) -> Self {
        let notice = |key: &String| {
            let why = match closest(key, known.iter().copied()) {
                _ if key == ROLLBACK_FORCE => ": a failed upgrade is retried, not rolled back".to_owned(),
                Some(known) => format!("; did you mean {known}?"),
                None => String::new(),
            };
            format!("the annotation {key} has no effect{why}")
        };
        let unknown = subject.annotations.iter().map(|(key, _)| key).filter(|key| !known.contains(&key.as_str()));
        Self { subject, notices: unknown.map(notice).collect() }
    }

    pub fn flag(&mut self, key: &str) -> bool {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "1" | "t" | "true" => Some(true),
            "0" | "f" | "false" => Some(false),
            _ => None,
        };
        self.value(key, "true or false", parse).unwrap_or(false)
    }

    pub fn duration(&mut self, key: &str) -> Option<Duration> {
        self.value(key, "a duration such as 90s or 5m", |text| parse_duration(text).ok())
    }

    pub fn value<T>(&mut self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.subject.annotation(key)?;
        let value = parse(text.trim());
        if value.is_none() {
            let shown: String = text.chars().take(40).collect();
            self.notices.push(format!("the annotation {key} is ignored: {shown:?} is not {expected}"));
        }
        value
    }
}
