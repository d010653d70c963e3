//! An operator project: reads one, starts one, and makes what ships it.

pub mod bundle;
pub mod documents;
mod embedded;
mod error;
mod files;
pub mod image;
pub mod install;
pub mod kustomize;
mod project;
pub mod rights;
pub mod scaffold;
#[cfg(test)]
mod testing;
mod trial;

pub use documents::Document;
pub use embedded::Embedded;
pub use error::Error;
pub use project::{EXTRA_ROLE_FILE, Project};

type Json = serde_json::Value;
type Map = serde_json::Map<String, Json>;
