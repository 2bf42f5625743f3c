//! Random choices that are the same on every run.

use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Debug, Clone, Copy)]
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        seed.hash(&mut hasher);
        Self(hasher.finish())
    }

    /// Dice that depend on `subject`, and not on the order in which subjects turn up.
    pub fn about(self, subject: impl Hash) -> Self {
        Self::new((self.0, subject))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        *self = Self::new(self.0);
        (self.0 % bound as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}
