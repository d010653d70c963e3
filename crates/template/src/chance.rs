//! Where a draw gets its randomness and the time.

use sha2::{Digest, Sha256};

use crate::go::time;
use crate::{Fault, Rehearsal};

/// The time of every render that has a seed: the start of the year 2000, in nanoseconds.
const SEEDED_CLOCK: i128 = 946_684_800 * 1_000_000_000;

/// The system's, or under a seed a sequence that anybody can repeat, and that is therefore no secret.
#[derive(Default)]
pub(crate) struct Chance<'a> {
    /// A weak but quick key will do.
    pub stands_in: bool,
    /// It may have a key ready.
    pub rehearsal: Option<&'a Rehearsal>,
    seeded: Option<Sha256>,
}

impl Chance<'_> {
    /// Each draw has a sequence of its own, so that a new one in a chart changes no other.
    pub fn new(seed: Option<u64>, key: &str, occurrence: usize) -> Self {
        Self {
            seeded: seed.map(|seed| Sha256::new_with_prefix(format!("{seed} {key} {occurrence}"))),
            ..Self::default()
        }
    }

    pub fn is_seeded(&self) -> bool {
        self.seeded.is_some()
    }

    pub fn bytes(&mut self, count: usize) -> Result<Vec<u8>, Fault> {
        let mut bytes = vec![0; count];
        match &mut self.seeded {
            None => getrandom::fill(&mut bytes)
                .map_err(|error| Fault::invalid(format!("no randomness is available: {error}")))?,
            Some(sequence) => bytes.chunks_mut(Sha256::output_size()).for_each(|chunk| {
                sequence.update(b".");
                chunk.copy_from_slice(&sequence.clone().finalize()[..chunk.len()]);
            }),
        }
        Ok(bytes)
    }

    /// In nanoseconds since 1970.
    pub fn clock(&self) -> i128 {
        if self.is_seeded() { SEEDED_CLOCK } else { time::read_clock() }
    }
}
