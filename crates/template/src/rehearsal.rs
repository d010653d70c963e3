//! Runs a render once with stand-ins for slow keys and hashes. That shows quickly whether it is within the limits, and
//! which keys it needs, so that those can be made side by side.

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::chance::Chance;
use crate::functions::Algorithm;

const MOST_THREADS: usize = 8;

/// A renderer that [rehearses](crate::Renderer::rehearse) uses weak but quick stand-ins until [`Self::make_keys`], and
/// those keys afterwards.
#[derive(Default)]
pub struct Rehearsal {
    used_stand_ins: Cell<bool>,
    is_over: Cell<bool>,
    ordered: RefCell<Vec<Algorithm>>,
    made: RefCell<Vec<(Algorithm, String)>>,
}

impl Rehearsal {
    /// If so, the output and the tape must be thrown away.
    pub fn used_stand_ins(&self) -> bool {
        self.used_stand_ins.get()
    }

    /// Makes the keys that stand-ins were used for, on as many threads as there are cores.
    pub fn make_keys(&self) {
        self.is_over.set(true);
        let (mut ordered, next) = (self.ordered.take(), AtomicUsize::new(0));
        ordered.sort_by_key(|algorithm| std::cmp::Reverse(algorithm.work()));
        let work = || {
            let orders = std::iter::from_fn(|| ordered.get(next.fetch_add(1, Ordering::Relaxed)).copied());
            // The render makes a key that is missing itself, and then says what is wrong.
            let make = |algorithm: Algorithm| Some((algorithm, algorithm.generate(&mut Chance::default()).ok()?));
            orders.filter_map(make).collect::<Vec<_>>()
        };
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS).min(ordered.len());
        self.made.replace(std::thread::scope(|scope| {
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).filter_map(start).collect();
            let own = work();
            others.into_iter().flat_map(|other| other.join().unwrap_or_default()).chain(own).collect()
        }));
    }

    /// Whether a stand-in must do for a result that takes this much of the key limit.
    pub(crate) fn wants_stand_in(&self, work: u32) -> bool {
        let wants = work > 0 && !self.is_over.get();
        self.used_stand_ins.set(self.used_stand_ins() || wants);
        wants
    }

    /// One of the keys that were made, each only once. Before that, notes that one is needed.
    pub(crate) fn key(&self, algorithm: Algorithm) -> Option<String> {
        if !self.is_over.get() {
            self.ordered.borrow_mut().extend((algorithm.work() > 0).then_some(algorithm));
        }
        let mut made = self.made.borrow_mut();
        let position = made.iter().position(|(kind, _)| *kind == algorithm)?;
        Some(made.swap_remove(position).1)
    }
}
