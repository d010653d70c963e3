//! A real Kubernetes control plane on loopback, for `opwright dev` and for the tests.
//!
//! [`ControlPlane::start`] runs etcd, kube-apiserver, kube-controller-manager and kube-scheduler, which [`locate`]
//! finds or installs. Everything here blocks and needs no async runtime.
//!
//! # The simulated node
//!
//! No container runs. A node named [`NODE_NAME`] and labelled [`SIMULATED_LABEL`] stands in for a kubelet, a volume
//! provisioner and a load balancer:
//!
//! - A scheduled pod is reported running and ready. One that runs to completion (its `restartPolicy` is not `Always`)
//!   is reported as succeeded. A deleted pod goes away at once.
//! - A volume claim is bound to a new volume, whatever storage class it names.
//! - A `LoadBalancer` Service gets an address.
//!
//! The pod annotation [`SIMULATE_ANNOTATION`] (`opwright.dev/simulate`) chooses another outcome:
//!
//! | Value | The pod |
//! |---|---|
//! | `hang` | keeps running, even if it belongs to a Job |
//! | `fail` | fails with exit code 1, or is in `CrashLoopBackOff` if its `restartPolicy` is `Always` |
//! | `unready` | runs, and fails its readiness probe |
//! | `image-pull-error` | stays pending in `ImagePullBackOff` |
//!
//! Changing or removing the annotation takes effect until the pod has ended, so a test can release a hanging hook.

mod api;
mod components;
mod control_plane;
mod credentials;
mod error;
mod process;
mod programs;
mod simulator;
mod sops;

pub use api::{Api, WatchEvent};
pub use control_plane::{ControlPlane, Controllers, Options};
pub use error::Error;
pub use process::ProcessGroup;
pub use programs::{Program, ansible_environment, locate};
pub use reqwest::Method;
pub use simulator::{NODE_NAME, SIMULATE_ANNOTATION, SIMULATED_LABEL};
pub use sops::SopsKey;
