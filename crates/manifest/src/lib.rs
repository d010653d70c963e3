//! Kubernetes objects as data.

mod fingerprint;
mod health;
mod id;
mod json;
mod kinds;
pub mod managed;
pub mod names;
mod normalize;
mod secrets;
mod selector;
mod shape;
#[cfg(test)]
mod testing;

pub use fingerprint::Fingerprint;
pub use health::{Health, has_health, health};
pub use id::{ObjectId, split_api_version};
pub use json::{items, text};
pub use kinds::{BuiltInKind, built_in_kinds, plural_of};
pub use normalize::{drop_field, drop_nulls, is_built_in, normalize, objects_of};
pub use secrets::{MASK, Secrets, blank_secret};
pub use selector::{Selector, SelectorError};
pub use shape::{
    FieldError, FieldPath, POD_OVERRIDES_ANNOTATION, POD_OVERRIDES_FIELD, PodOverrides, PodPath, PodPaths, Policy,
    Quantity, Shape, ShapeError, Step, closest,
};
