//! The simulated node: what a kubelet, a volume provisioner and a load balancer would report. See the crate's docs.

mod node;
mod pods;
mod volumes;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value as Json, json};

pub(crate) use node::register_node;

use crate::{Api, Error, Options, WatchEvent};

/// The name of the simulated node.
pub const NODE_NAME: &str = "simulated";
/// Set to `true` on the simulated node, its storage class and its volumes.
pub const SIMULATED_LABEL: &str = "opwright.dev/simulated";
/// The pod annotation that chooses what happens to the pod. The crate's docs list its values.
pub const SIMULATE_ANNOTATION: &str = "opwright.dev/simulate";

const RECONNECT_DELAY: Duration = Duration::from_millis(200);

type Handler = fn(&Api, &WatchEvent) -> Result<(), Error>;

/// After a drop, each thread ends when its watch does.
pub(crate) struct Simulator {
    stopped: Arc<AtomicBool>,
}

impl Simulator {
    pub fn start(api: &Api, options: &Options) -> Result<Self, Error> {
        register_node(api, NODE_NAME, &json!({}), &options.node_taints)?;
        volumes::create_default_class(api)?;
        let simulator = Self { stopped: Arc::default() };
        simulator.follow(api, "/api/v1/pods?fieldSelector=spec.nodeName!=", pods::handle)?;
        simulator.follow(api, "/api/v1/persistentvolumeclaims", volumes::handle)?;
        simulator.follow(api, "/api/v1/services", assign_load_balancer)?;
        if options.takes_any_pod {
            simulator.follow(api, "/api/v1/pods?fieldSelector=spec.nodeName=", pods::bind)?;
        }
        Ok(simulator)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn follow(&self, api: &Api, collection: &'static str, handle: Handler) -> Result<(), Error> {
        let (api, stopped) = (api.clone(), Arc::clone(&self.stopped));
        let run = move || {
            while !stopped.load(Ordering::Relaxed) {
                for event in api.watch(collection).into_iter().flatten() {
                    // Most failures mean that the object changed or went, and its next event is on the way.
                    // Any other is tried again when the next watch lists everything.
                    let _ = handle(&api, &event);
                }
                thread::sleep(RECONNECT_DELAY);
            }
        };
        thread::Builder::new().name("simulated-node".into()).spawn(run).map(drop).map_err(Error::io("start a thread"))
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.stop();
    }
}

fn assign_load_balancer(api: &Api, event: &WatchEvent) -> Result<(), Error> {
    let WatchEvent::Present(service) = event else { return Ok(()) };
    if service["spec"]["type"] != "LoadBalancer" || service["status"]["loadBalancer"]["ingress"].is_array() {
        return Ok(());
    }
    // This range is reserved for documentation, so it reaches nobody.
    let ip = format!("192.0.2.{}", address_bytes(service)[0]);
    let patch = json!({"status": {"loadBalancer": {"ingress": [{"ip": ip}]}}});
    api.merge_patch(&format!("{}/status", path_of("services", service)), &patch).map(drop)
}

/// Two parts of an IPv4 address that stay the same for the object's life.
fn address_bytes(object: &Json) -> [u8; 2] {
    let mut hasher = DefaultHasher::new();
    metadata(object, "uid").hash(&mut hasher);
    let [first, second, ..] = hasher.finish().to_le_bytes();
    [first, second].map(|byte| byte % 254 + 1)
}

fn metadata<'a>(object: &'a Json, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

fn path_of(plural: &str, object: &Json) -> String {
    format!("/api/v1/namespaces/{}/{plural}/{}", metadata(object, "namespace"), metadata(object, "name"))
}
