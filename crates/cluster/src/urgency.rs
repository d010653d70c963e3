//! Whether somebody is waiting for a pass, which can come about while the pass itself waits.

use std::pin::Pin;
use std::sync::Arc;

type Arrival = Pin<Box<dyn Future<Output = ()> + Send>>;

/// An urgent pass does not wait for a watch to list thousands of objects. By default a pass is never urgent.
#[derive(Clone, Default)]
pub struct Urgency {
    wait: Option<Arc<dyn Fn() -> Arrival + Send + Sync>>,
    /// The pass starts no watch that can wait, as the lists of thousands of objects would slow its own requests.
    pub defers_watches: bool,
}

impl Urgency {
    /// Each future that `wait` makes ends once the pass is urgent.
    pub fn new<F: Future<Output = ()> + Send + 'static>(wait: impl Fn() -> F + Send + Sync + 'static) -> Self {
        Self { wait: Some(Arc::new(move || Box::pin(wait()))), defers_watches: false }
    }

    pub(crate) async fn arisen(&self) {
        match &self.wait {
            Some(wait) => wait().await,
            None => std::future::pending().await,
        }
    }
}
