//! Events on their way to a server. They arrive in order, and no pass waits for them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use opwright_engine::Backoff;
use serde_json::Value as Json;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::watch;
use tokio::time::Instant;

const MOST_BYTES: usize = 1 << 20;
/// An older event would be an alert about the past.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Well within the time that a pod is given to end.
const LONGEST_FLUSH: Duration = Duration::from_secs(2);

pub type Body = Arc<RawValue>;

/// How an attempt to send an event ended.
pub enum Delivery {
    Done,
    /// Another attempt may succeed.
    Failed(String),
    Refused(String),
}

pub struct Outbox(watch::Sender<Queue>);

/// An event stays at the front while it is being sent.
#[derive(Default)]
struct Queue {
    events: VecDeque<(Body, Instant)>,
    bytes: usize,
    /// How many were given up since that was last logged.
    dropped: usize,
}

impl Queue {
    fn pop(&mut self) {
        self.bytes -= self.events.pop_front().map_or(0, |(body, _)| body.get().len());
    }

    /// Gives up the oldest events until the rest are within the limits.
    fn trim(&mut self) {
        while self.events.front().is_some_and(|(_, since)| self.bytes > MOST_BYTES || since.elapsed() > LONGEST_WAIT) {
            self.pop();
            self.dropped += 1;
        }
    }
}

impl Outbox {
    pub fn start<F: Future<Output = Delivery> + Send + 'static>(
        send: impl Fn(Body) -> F + Send + 'static,
    ) -> Arc<Self> {
        let outbox = Arc::new(Self(watch::Sender::default()));
        tokio::spawn(outbox.clone().deliver(send));
        outbox
    }

    pub fn add(&self, event: &Json) {
        let Ok(body) = to_raw_value(event) else { return };
        self.0.send_modify(|queue| {
            queue.bytes += body.get().len();
            queue.events.push_back((body.into(), Instant::now()));
            queue.trim();
        });
    }

    /// Waits a moment for the outbox to be empty.
    pub async fn flush(&self) {
        let mut queue = self.0.subscribe();
        if tokio::time::timeout(LONGEST_FLUSH, queue.wait_for(|queue| queue.events.is_empty())).await.is_err() {
            tracing::warn!(count = self.0.borrow().events.len(), "events are left unsent");
        }
    }

    async fn deliver<F: Future<Output = Delivery>>(self: Arc<Self>, send: impl Fn(Body) -> F) {
        let (mut queue, mut failures) = (self.0.subscribe(), 0_u32);
        loop {
            let next = queue.wait_for(|queue| !queue.events.is_empty()).await.map(|queue| queue.events[0].0.clone());
            let Ok(body) = next else { return };
            let delivery = send(body.clone()).await;
            failures = if matches!(delivery, Delivery::Failed(_)) { failures.saturating_add(1) } else { 0 };
            match delivery {
                Delivery::Failed(cause) if failures == 1 => tracing::warn!(cause, "cannot post events; trying again"),
                Delivery::Refused(cause) => tracing::warn!(cause, "an event was refused"),
                _ => {}
            }
            if failures > 0 {
                tokio::time::sleep(Backoff::delay(Duration::from_secs(1), failures).min(LONGEST_PAUSE)).await;
            }
            self.0.send_modify(|queue| {
                // It may have been pushed out meanwhile.
                if failures == 0 && queue.events.front().is_some_and(|(first, _)| Arc::ptr_eq(first, &body)) {
                    queue.pop();
                }
                queue.trim();
                if queue.dropped > 0 {
                    tracing::warn!(count = std::mem::take(&mut queue.dropped), "events were dropped unsent");
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use opwright_cluster::lock;
    use serde_json::json;

    use super::*;

    /// An outbox whose server is down for so long, and the numbers of the events that it then took.
    fn after_outage(outage: Duration) -> (Arc<Outbox>, Arc<Mutex<Vec<u64>>>) {
        let (end, taken) = (Instant::now() + outage, Arc::<Mutex<Vec<u64>>>::default());
        let server = taken.clone();
        let outbox = Outbox::start(move |body| {
            let event: Json = body.get().parse().unwrap();
            std::future::ready(match event["number"].as_u64() {
                _ if Instant::now() < end => Delivery::Failed("down".into()),
                None => Delivery::Refused("no number".into()),
                Some(number) => {
                    lock(&server).push(number);
                    Delivery::Done
                }
            })
        });
        (outbox, taken)
    }

    #[tokio::test(start_paused = true)]
    async fn events_outlast_an_outage_in_order_and_a_refused_one_holds_up_no_other() {
        let (outbox, taken) = after_outage(LONGEST_WAIT / 2);
        [json!({"number": 1}), json!({}), json!({"number": 2})].iter().for_each(|event| outbox.add(event));
        tokio::time::sleep(LONGEST_WAIT / 2 + LONGEST_PAUSE).await;
        assert_eq!(*lock(&taken), [1, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_outbox_keeps_the_newest_events() {
        let (outbox, taken) = after_outage(LONGEST_PAUSE);
        (0..100).for_each(|number| outbox.add(&json!({"number": number, "message": "x".repeat(MOST_BYTES / 4)})));
        tokio::time::sleep(LONGEST_WAIT).await;
        assert_eq!(*lock(&taken), [97, 98, 99]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_old_event_is_given_up_and_a_server_that_is_down_does_not_hold_up_the_end() {
        let (outbox, taken) = after_outage(LONGEST_WAIT * 2);
        outbox.add(&json!({"number": 1}));
        let began = Instant::now();
        outbox.flush().await;
        assert_eq!(began.elapsed(), LONGEST_FLUSH);

        tokio::time::sleep(LONGEST_WAIT * 2).await;
        outbox.add(&json!({"number": 2}));
        outbox.flush().await;
        assert_eq!(*lock(&taken), [2]);
    }
}
