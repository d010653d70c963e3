//! Seeded choices.

use serde_json::Value as Json;

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.usize(..end)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// A list of one to `most` values.
    pub fn list(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Json) -> Json {
        (0..=self.below(most)).map(|_| make(self)).collect()
    }

    /// A map without some of its fields.
    pub fn some_of(&mut self, percent: u32, mut map: Json) -> Json {
        map.as_object_mut().unwrap().retain(|_, _| self.chance(percent));
        map
    }
}

pub fn joined(mut first: Json, second: Json) -> Json {
    first.as_object_mut().unwrap().extend(second.as_object().unwrap().clone());
    first
}
