//! What the tests share: control planes, and a [`Case`] that keeps each test apart from the others on one.

mod ansible;
mod case;
mod command;
pub mod common;
mod etcd;
mod flux;
mod object;
mod operator;
mod platform;
mod proxy;
mod resource;
pub mod servers;

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use opwright_sandbox::{ControlPlane, Options};

pub use case::Case;
pub use command::Outcome;
pub use flux::source_spec;
pub use object::{Object, text};
pub use operator::{Launch, Operator};
pub use platform::{Platform, manifests, says};
pub use proxy::{Fault, Request};
pub use resource::{Resource, condition};

/// Generous, as only a failing test waits it out. It stays below the default reconcile period, so that no
/// periodic pass can stand in for a watch.
const PATIENCE: Duration = Duration::from_secs(50);

const POLICIES: &str = "/apis/opwright.dev/v1alpha1/workloadpolicies";

/// Each is started when the first test needs it.
#[derive(Clone, Copy)]
enum Cluster {
    Common,
    Policy,
    Admission,
    Outage,
    Restarting,
}
const CLUSTERS: usize = 5;

thread_local! {
    static CLUSTER: Cell<Cluster> = const { Cell::new(Cluster::Common) };
    static LONGEST_WAIT: Cell<Duration> = const { Cell::new(PATIENCE) };
}

pub fn control_plane() -> &'static ControlPlane {
    if matches!(CLUSTER.get(), Cluster::Common) {
        return common::plane();
    }
    static CONTROL_PLANES: [OnceLock<Result<ControlPlane, String>>; CLUSTERS] = [const { OnceLock::new() }; CLUSTERS];
    CONTROL_PLANES[CLUSTER.get() as usize]
        .get_or_init(|| ControlPlane::start(options()).map_err(|error| error.to_string()))
        .as_ref()
        .expect("the control plane starts")
}

fn options() -> Options {
    let mutating =
        ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];
    match CLUSTER.get() {
        Cluster::Admission => Options { api_server_args: mutating.map(String::from).into(), ..Options::default() },
        _ => Options::default(),
    }
}

/// Moves the calling test to a second control plane, which has the WorkloadPolicy CRD. Every operator in a cluster
/// reacts to a policy object, which would disturb the tests that count requests.
pub fn use_policy_cluster() {
    CLUSTER.set(Cluster::Policy);
    install_policy_crd();
}

/// Moves the calling test to a control plane that serves MutatingAdmissionPolicy. Every operator there reports on every
/// policy, so the test has it to itself while it holds the guard, and begins with no policy.
pub fn use_admission_cluster() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    CLUSTER.set(Cluster::Admission);
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    install_policy_crd();
    control_plane().api().delete(POLICIES).unwrap();
    turn
}

fn install_policy_crd() {
    static INSTALLED: [Once; CLUSTERS] = [const { Once::new() }; CLUSTERS];
    INSTALLED[CLUSTER.get() as usize].call_once(|| {
        let crd = include_str!("../../../config/crd/opwright.dev_workloadpolicies.yaml");
        let api = control_plane().api();
        api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &opwright_yaml::to_json(crd).unwrap())
            .unwrap();
        wait_until("policies to be served", || api.list(POLICIES).is_ok());
    });
}

/// Moves the calling test to a control plane on which APIs may be down. There Helm fails, and no namespace is deleted.
pub fn use_outage_cluster() {
    CLUSTER.set(Cluster::Outage);
}

/// Moves the calling test to a control plane that it has to itself while it holds the guard, and may restart.
pub fn use_restarting_cluster() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    CLUSTER.set(Cluster::Restarting);
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets the calling test's waits outlast the 45 s after which a silent watch is given up. Its operator needs a period
/// that is longer still.
pub fn be_very_patient() {
    LONGEST_WAIT.set(3 * PATIENCE);
}

/// Asks until the answer is `Ok`. An `Err` describes what was seen instead, and the last one is shown on failure.
#[track_caller]
pub fn eventually<T>(expected: &str, mut ask: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(seen) if start.elapsed() > LONGEST_WAIT.get() => {
                panic!("gave up waiting for {expected}; last seen: {seen}")
            }
            Err(_) => thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(25), Duration::from_millis(250))),
        }
    }
}

#[track_caller]
pub fn wait_until(expected: &str, mut holds: impl FnMut() -> bool) {
    eventually(expected, || if holds() { Ok(()) } else { Err("not so".into()) });
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}
