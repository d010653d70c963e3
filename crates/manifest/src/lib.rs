//! Kubernetes objects as data.

mod health;
mod json;
mod names;
mod selector;
#[cfg(test)]
mod testing;

pub use health::{Health, has_health, health};
pub use selector::{Selector, SelectorError};
