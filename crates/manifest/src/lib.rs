//! Kubernetes objects as data.

mod health;
mod json;
mod names;
mod selector;
mod shape;
#[cfg(test)]
mod testing;

pub use health::{Health, has_health, health};
pub use selector::{Selector, SelectorError};
pub use shape::{
    FieldError, FieldPath, POD_OVERRIDES_ANNOTATION, POD_OVERRIDES_FIELD, PodOverrides, PodPath, PodPaths, Policy,
    Shape, ShapeError, Step, closest,
};
