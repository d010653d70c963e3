//! Two replicas that share a Lease.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Case, Operator, wait_until};
use crate::templates::{KEPT_PASSWORD, SETTINGS};

const SHORT_LEASE: &[&str] =
    &["--leader-elect-lease-duration=5s", "--leader-elect-renew-deadline=4s", "--leader-elect-retry-period=250ms"];

/// Starts a leader, then a follower.
fn replicas(case: &Case, timing: &[&str]) -> (Operator, Operator) {
    let election = ["--leader-elect", "--leader-election-id=lock", "--leader-election-namespace", &case.namespace];
    let leader = case.operator().args(&election).args(timing).start();
    case.object("Lease", "lock").wait_exists();
    (leader, case.operator().args(&election).args(timing).start())
}

#[test]
fn follower_writes_nothing_and_takes_over_at_once_after_a_clean_stop() {
    let case = Case::new(&[SETTINGS]);
    let endless_lease = ["--leader-elect-lease-duration=1h", "--leader-elect-retry-period=250ms"];
    let (mut leader, follower) = replicas(&case, &endless_lease);
    let app = case.install("web", json!({}));
    assert_eq!(follower.proxy.writes(), []);
    assert_eq!([&leader, &follower].map(|replica| replica.metric("leader_election_master_status")), [1.0, 0.0]);

    leader.signal(Signal::SIGTERM);

    assert_eq!(leader.wait_exit(), Some(0));
    app.upgrade(json!({"greeting": "bye"}));
}

#[test]
fn follower_finishes_the_work_of_a_leader_killed_under_load() {
    let case = Case::new(&[SETTINGS, KEPT_PASSWORD]);
    let (leader, follower) = replicas(&case, SHORT_LEASE);
    let create = |index| case.create(&format!("app-{index}"), json!({}));
    let mut apps: Vec<_> = (0..15).map(create).collect();
    wait_until("the leader to be at work", || leader.proxy.writes().len() > 20);

    drop(leader);
    let passwords = case.list("Secret", "owner!=helm");
    apps.extend((15..20).map(create));

    for app in &apps {
        app.wait_ready();
        assert_eq!(app.history(), ["1 deployed"]);
    }
    let finally = case.list("Secret", "owner!=helm");
    assert_eq!(finally.len(), apps.len());
    assert!(passwords.iter().all(|early| finally.iter().any(|late| late["data"] == early["data"])));
    assert_ne!(follower.proxy.writes(), []);
}

#[test]
fn frozen_leader_writes_nothing_when_it_wakes() {
    let case = Case::new(&[SETTINGS]);
    let (mut leader, _follower) = replicas(&case, SHORT_LEASE);
    let app = case.install("web", json!({}));
    leader.signal(Signal::SIGSTOP);
    app.upgrade(json!({"greeting": "bye"}));
    case.install("api", json!({}));
    let holder = case.object("Lease", "lock").at("/spec/holderIdentity");
    let writes = leader.proxy.writes();

    leader.signal(Signal::SIGCONT);

    assert_eq!(leader.wait_exit(), Some(1));
    assert_eq!(leader.proxy.writes(), writes);
    assert_eq!(case.object("Lease", "lock").at("/spec/holderIdentity"), holder);
}
