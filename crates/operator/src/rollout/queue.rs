//! Whose turn it is in a roll-out. No I/O, and no state that the resources' next passes would not give again.

use std::collections::{BTreeMap, BTreeSet};

use opwright_cluster::Name;
use opwright_watches::Batch;

/// What one resource means for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It has had no pass in this process, and may be on trial.
    Unheard,
    /// Its record cannot be used, and it may be on trial.
    Unreadable,
    Waiting(Ticket),
    /// Its next pass may move it.
    Admitted {
        was_ready: bool,
    },
    /// It was ready, has moved, and is awaited.
    Moving,
    /// It was ready, has moved, and has missed the deadline.
    Failed,
    /// It was ready before and after it moved.
    Proven,
    /// It neither waits nor is waited for.
    Aside,
}

/// What decides a resource's place in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Ticket {
    pub is_ready: bool,
    /// It will not be awaited, whatever becomes of it.
    pub is_ignored: bool,
    /// It goes at once.
    pub is_urgent: bool,
    /// The watch's `first` selects it.
    pub is_first: bool,
    /// An edition in between has failed on it.
    pub was_tried: bool,
    pub is_edited: bool,
}

impl Ticket {
    /// Whether its move would show anything about the edition.
    fn is_telling(&self) -> bool {
        self.is_ready && !self.is_ignored
    }
}

/// The resources of one watch.
pub(super) struct Queue {
    batch: Batch,
    standings: BTreeMap<Name, Standing>,
    /// These count the standings, so that a pass need not look at all of them.
    unheard: usize,
    waiting: usize,
    awaited: usize,
    proven: usize,
    obstacles: BTreeSet<Name>,
    /// The obstacle that the others are told of. Each change of it costs them all a write.
    culprit: Option<Name>,
}

impl Queue {
    /// Nobody is admitted until each of these has been [heard](Self::hear) of.
    pub fn new(batch: Batch, resources: impl IntoIterator<Item = Name>) -> Self {
        let standings: BTreeMap<_, _> = resources.into_iter().map(|name| (name, Standing::Unheard)).collect();
        let (waiting, awaited, proven, obstacles, culprit) = Default::default();
        Self { batch, unheard: standings.len(), waiting, awaited, proven, obstacles, culprit, standings }
    }

    pub fn standing(&self, name: &Name) -> Option<Standing> {
        self.standings.get(name).copied()
    }

    /// The resource that keeps others waiting for more than their turn.
    pub fn halted_by(&self) -> Option<&Name> {
        self.culprit.as_ref().filter(|_| self.waiting > 0)
    }

    /// Whether every resource has been heard of. Until then a halt may not show.
    pub fn is_complete(&self) -> bool {
        self.unheard == 0
    }

    pub fn may_have_waiting(&self) -> bool {
        self.waiting > 0 || !self.is_complete()
    }

    /// Takes in how a resource stands, or that it is gone. Returns those that need a pass for that.
    pub fn hear(&mut self, name: &Name, standing: Option<Standing>) -> Vec<Name> {
        let halt = |queue: &Self| queue.halted_by().map(|name| (name.clone(), queue.standing(name)));
        let (earlier, was_complete) = (halt(self), self.is_complete());
        let admitted = match (self.standing(name), standing) {
            // Its pass began before it was admitted.
            (Some(Standing::Admitted { .. }), Some(Standing::Waiting(_))) => return Vec::new(),
            (_, Some(Standing::Waiting(ticket))) if ticket.is_urgent => vec![(name.clone(), ticket)],
            _ => {
                self.set(name, standing);
                self.next_batch()
            }
        };
        for (name, ticket) in &admitted {
            self.set(name, Some(Standing::Admitted { was_ready: ticket.is_ready }));
        }
        let (present, mut woken) = (halt(self), Vec::from_iter(admitted.into_iter().map(|(name, _)| name)));
        if present != earlier || self.is_complete() != was_complete {
            woken.extend(self.tickets().map(|(other, _)| other.clone()).filter(|other| other != name));
        }
        woken
    }

    fn set(&mut self, name: &Name, standing: Option<Standing>) {
        let earlier = match standing {
            Some(standing) => self.standings.insert(name.clone(), standing),
            None => self.standings.remove(name),
        };
        earlier.and_then(|earlier| self.count_of(earlier)).into_iter().for_each(|count| *count -= 1);
        standing.and_then(|standing| self.count_of(standing)).into_iter().for_each(|count| *count += 1);
        match standing {
            Some(Standing::Failed | Standing::Unreadable) => self.obstacles.insert(name.clone()),
            _ => self.obstacles.remove(name),
        };
        if self.culprit.as_ref().is_none_or(|culprit| !self.obstacles.contains(culprit)) {
            // Resources tend to recover in the order of their names.
            self.culprit = self.obstacles.last().cloned();
        }
    }

    fn count_of(&mut self, standing: Standing) -> Option<&mut usize> {
        match standing {
            Standing::Unheard => Some(&mut self.unheard),
            Standing::Waiting(_) => Some(&mut self.waiting),
            Standing::Proven => Some(&mut self.proven),
            Standing::Aside => None,
            Standing::Unreadable | Standing::Admitted { .. } | Standing::Moving | Standing::Failed => {
                Some(&mut self.awaited)
            }
        }
    }

    fn tickets(&self) -> impl Iterator<Item = (&Name, Ticket)> {
        self.standings.iter().filter_map(|(name, standing)| match standing {
            Standing::Waiting(ticket) => Some((name, *ticket)),
            _ => None,
        })
    }

    fn next_batch(&self) -> Vec<(Name, Ticket)> {
        if self.waiting == 0 || self.awaited > 0 || !self.is_complete() {
            return Vec::new();
        }
        let mut waiting: Vec<_> = self.tickets().collect();
        let (has, size) = (|is: fn(&Ticket) -> bool| waiting.iter().any(|it| is(&it.1)), self.standings.len());
        if has(|ticket| ticket.was_tried) {
            // No further resource is put at risk while one that has been hit can tell whether the edition is sound.
            waiting.retain(|(_, ticket)| ticket.was_tried);
        } else if has(|ticket| ticket.is_first) {
            waiting.retain(|(_, ticket)| ticket.is_first);
        } else if self.proven == 0 && has(Ticket::is_telling) {
            // An edit could be the cause of a failure.
            waiting.sort_by_key(|(_, ticket)| (!ticket.is_telling(), ticket.is_edited));
            waiting.truncate(1);
        } else {
            // Nobody waits for the last, so those that are unhealthy for a moment get time to recover.
            waiting.sort_by_key(|(_, ticket)| (!ticket.is_edited, !ticket.is_telling()));
            waiting.truncate(self.batch.size_among(size));
        }
        waiting.into_iter().map(|(name, ticket)| (name.clone(), ticket)).collect()
    }
}

#[cfg(test)]
mod tests;
