//! Kubernetes objects as data.

pub mod crd;
mod duration;
mod fingerprint;
mod health;
mod id;
mod json;
mod kinds;
mod lookup;
pub mod managed;
mod matcher;
pub mod names;
mod normalize;
mod patch;
mod rules;
mod secrets;
mod selector;
mod shape;
#[cfg(test)]
mod testing;
mod words;

pub use duration::{DurationError, parse_duration};
pub use fingerprint::Fingerprint;
pub use health::{Health, has_health, health, is_unreported};
pub use id::{ObjectId, split_api_version};
pub use json::{items, text};
pub use kinds::{BuiltInKind, built_in_kinds, plural_of};
pub use lookup::{Wanted, list_of, look_up_among};
pub use matcher::Matcher;
pub use normalize::{drop_field, drop_null_at, drop_nulls, is_built_in, normalize, objects_of};
pub use patch::{Merged, PatchType, difference, overlay};
pub use rules::{
    Access, Handling, ObjectRule, Ownership, Predecessor, ReachException, Rules, Run, VALUES_SOURCE, Write,
};
pub use secrets::{MASK, Secrets, blank_secret, is_secret_name};
pub use selector::{Selector, SelectorError};
pub use shape::{
    Admission, CONTAINER_LISTS, Departure, FieldError, FieldPath, POD_OVERRIDES_ANNOTATION, POD_OVERRIDES_FIELD, Patch,
    PatchPoint, PodOverrides, PodPath, PodPaths, Policy, Quantity, Shape, ShapeError, Step, Workload, closest,
    departures, reserved,
};
pub use words::listed;
