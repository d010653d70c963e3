//! The control plane that most tests share. Each test leaves a CRD, and an API server with hundreds of them is slow to
//! take one more and to tell of them all. So a new control plane takes over after some tests.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use opwright_sandbox::{ControlPlane, Options};

use super::control_plane;

const TESTS_FOR_EACH: usize = 60;

/// Stops its control plane when the last test that uses it has ended.
pub struct Lease(&'static ControlPlane);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.stop();
    }
}

thread_local! {
    static LEASE: OnceCell<Arc<Lease>> = const { OnceCell::new() };
}

pub(super) fn plane() -> &'static ControlPlane {
    lease().0
}

/// The calling thread's.
pub fn lease() -> Arc<Lease> {
    static LATEST: Mutex<Option<(Arc<Lease>, usize)>> = Mutex::new(None);
    let take = || {
        let start = || Box::leak(Box::new(ControlPlane::start(Options::default()).expect("the control plane starts")));
        let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|(_, tests)| *tests == TESTS_FOR_EACH);
        let (lease, tests) = latest.get_or_insert_with(|| (Arc::new(Lease(start())), 0));
        *tests += 1;
        lease.clone()
    };
    LEASE.with(|own| own.get_or_init(take).clone())
}

/// Puts a new thread on the control plane of the test that has started it.
pub fn share(lease: &Arc<Lease>) {
    LEASE.with(|own| own.get_or_init(|| lease.clone()).0);
}

/// Does the work that has this name once for each control plane, and returns what it gave then.
pub fn once_for_control_plane(name: &'static str, work: impl FnOnce() -> String) -> &'static str {
    type Done = HashMap<(usize, &'static str), &'static OnceLock<String>>;
    static DONE: LazyLock<Mutex<Done>> = LazyLock::new(Mutex::default);
    let key = (std::ptr::from_ref(control_plane()).addr(), name);
    let outcome = *DONE.lock().unwrap().entry(key).or_insert_with(|| Box::leak(Box::default()));
    outcome.get_or_init(work)
}

/// As [`once_for_control_plane`], for work that gives nothing.
pub fn install_once(name: &'static str, install: impl FnOnce()) {
    once_for_control_plane(name, || {
        install();
        String::new()
    });
}
