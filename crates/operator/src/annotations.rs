//! The annotations with which people steer one resource.

use std::time::Duration;

use opwright_apply::{Drift, PRUNE_DATA, RECREATE, RUNS};
use opwright_cluster::Propagation;
use opwright_engine::annotations::{CLUSTER_OPERATOR, KINDS, PAUSED, Reader, SERVED_BY, VALUES_FROM};
use opwright_manifest::{Fingerprint, POD_OVERRIDES_ANNOTATION};
use opwright_release::{Options, ROTATE};
use opwright_watches::Watch;

use crate::rollout::{Directive, ROLLOUT};
use crate::subject::Subject;

pub const SKIP_DELETE_HOOKS: &str = "opwright.dev/skip-delete-hooks";
const HOOK_TIMEOUT: &str = "opwright.dev/hook-timeout";
const RECONCILE_PERIOD: &str = "helm.sdk.operatorframework.io/reconcile-period";
const UNINSTALL_WAIT: &str = "helm.sdk.operatorframework.io/uninstall-wait";
const UPGRADE_FORCE: &str = "helm.sdk.operatorframework.io/upgrade-force";
const ROLLBACK_FORCE: &str = "helm.sdk.operatorframework.io/rollback-force";

const KNOWN: [&str; 17] = [
    PRUNE_DATA,
    ROTATE,
    ROLLOUT,
    PAUSED,
    VALUES_FROM,
    SKIP_DELETE_HOOKS,
    HOOK_TIMEOUT,
    RECREATE,
    POD_OVERRIDES_ANNOTATION,
    RECONCILE_PERIOD,
    UNINSTALL_WAIT,
    UPGRADE_FORCE,
    ROLLBACK_FORCE,
    KINDS,
    RUNS,
    SERVED_BY,
    CLUSTER_OPERATOR,
];

const DEFAULT_HOOK_TIMEOUT: Duration = Duration::from_secs(600);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

pub(crate) fn read(subject: &Subject, watch: &Watch, default_period: Duration) -> (Options, Vec<String>) {
    let mut reader = Reader::new(subject, &KNOWN);
    if subject.annotation(ROLLBACK_FORCE).is_some() {
        let why = "a failed upgrade is retried, not rolled back";
        reader.notices.push(format!("the annotation {ROLLBACK_FORCE} has no effect: {why}"));
    }
    if Directive::of(subject).is_some() && subject.annotation(ROLLOUT).and_then(Directive::parse).is_none() {
        reader.notices.push(format!("the annotation {ROLLOUT} is none of hold, now and ignore, so it counts as hold"));
    }
    let period = reader.duration(RECONCILE_PERIOD).or(watch.reconcile_period).unwrap_or(default_period);
    let options = Options {
        is_paused: reader.flag(PAUSED),
        urgency: Default::default(),
        drift: Drift::Reapply,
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
        staging: None,
    };
    (options, reader.notices)
}
