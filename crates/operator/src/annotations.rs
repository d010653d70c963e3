//! The annotations with which people steer one resource.

use std::time::Duration;

use opwright_manifest::{POD_OVERRIDES_ANNOTATION, closest};
use opwright_release::Options;

use crate::finalizer::{KINDS, SERVED_BY};
use crate::subject::Subject;
use crate::watches::{Watch, parse_duration};

pub(crate) const PAUSED: &str = "opwright.dev/paused";
pub(crate) const VALUES_FROM: &str = "opwright.dev/values-from";
pub(crate) const SKIP_DELETE_HOOKS: &str = "opwright.dev/skip-delete-hooks";
const HOOK_TIMEOUT: &str = "opwright.dev/hook-timeout";
const RECREATE: &str = "opwright.dev/recreate";
const RECONCILE_PERIOD: &str = "helm.sdk.operatorframework.io/reconcile-period";
const UNINSTALL_WAIT: &str = "helm.sdk.operatorframework.io/uninstall-wait";
const UPGRADE_FORCE: &str = "helm.sdk.operatorframework.io/upgrade-force";
const ROLLBACK_FORCE: &str = "helm.sdk.operatorframework.io/rollback-force";

const KNOWN: [&str; 11] = [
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
];
/// Found on a resource that is itself the child of another.
const OF_A_CHILD: [&str; 2] = ["opwright.dev/hook-run", "opwright.dev/hook-of"];

const DEFAULT_HOOK_TIMEOUT: Duration = Duration::from_secs(600);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

pub(crate) fn concerns_us(key: &str) -> bool {
    (key.starts_with("opwright.dev/") || key.starts_with("helm.sdk.operatorframework.io/"))
        && !OF_A_CHILD.contains(&key)
}

/// An annotation that cannot be read gets a notice and its default: it must not block a deletion.
pub(crate) fn read(subject: &Subject, watch: &Watch, default_period: Duration) -> (Options, Vec<String>) {
    let mut reader = Reader { subject, notices: Vec::new() };
    for (key, _) in subject.annotations.iter().filter(|(key, _)| !KNOWN.contains(&key.as_str())) {
        let why = match closest(key, KNOWN) {
            _ if key == ROLLBACK_FORCE => ": a failed upgrade is retried, not rolled back".to_owned(),
            Some(known) => format!("; did you mean {known}?"),
            None => String::new(),
        };
        reader.notices.push(format!("the annotation {key} has no effect{why}"));
    }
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
    };
    (options, reader.notices)
}

struct Reader<'a> {
    subject: &'a Subject,
    notices: Vec<String>,
}

impl Reader<'_> {
    fn flag(&mut self, key: &str) -> bool {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "1" | "t" | "true" => Some(true),
            "0" | "f" | "false" => Some(false),
            _ => None,
        };
        self.value(key, "true or false", parse).unwrap_or(false)
    }

    fn duration(&mut self, key: &str) -> Option<Duration> {
        self.value(key, "a duration such as 90s or 5m", |text| parse_duration(text).ok())
    }

    fn value<T>(&mut self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.subject.annotation(key)?;
        let value = parse(text.trim());
        if value.is_none() {
            let shown: String = text.chars().take(40).collect();
            self.notices.push(format!("the annotation {key} is ignored: {shown:?} is not {expected}"));
        }
        value
    }
}
