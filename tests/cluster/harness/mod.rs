//! What the tests share: one control plane, and a [`Case`] that keeps each test apart from the others on it.

mod case;
mod object;
mod operator;
mod proxy;
mod resource;

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use opwright_sandbox::{ControlPlane, Options};

pub use case::Case;
pub use object::{Object, text};
pub use operator::{Launch, Operator};
pub use proxy::{Fault, Request};
pub use resource::Resource;

/// Generous, as only a failing test waits it out. It stays below the default reconcile period, so that no
/// periodic pass can stand in for a watch.
const PATIENCE: Duration = Duration::from_secs(50);

pub fn control_plane() -> &'static ControlPlane {
    static CONTROL_PLANE: OnceLock<Result<ControlPlane, String>> = OnceLock::new();
    CONTROL_PLANE
        .get_or_init(|| ControlPlane::start(Options::default()).map_err(|error| error.to_string()))
        .as_ref()
        .expect("the control plane starts")
}

/// Asks until the answer is `Ok`. An `Err` describes what was seen instead, and the last one is shown on failure.
#[track_caller]
pub fn eventually<T>(expected: &str, mut ask: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(seen) if start.elapsed() > PATIENCE => panic!("gave up waiting for {expected}; last seen: {seen}"),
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
