//! Loads a Helm chart, merges values and renders it, with the results of Helm 3.19 or 4.2.
//!
//! A [`Chart`] is read and compiled once, and any number of threads can then render it. Rendering does no I/O:
//! lookups come through a [`Lookup`], and randomness and the clock through a [`Tape`].

mod capabilities;
mod chart;
mod error;
mod fields;
mod file_reads;
mod glob;
pub mod limits;
mod load;
mod manifest;
pub mod mentions;
mod metadata;
mod objects;
mod private;
mod render;
mod schema;
mod trace;
mod tree;
mod values;

pub use capabilities::Capabilities;
pub use chart::{Chart, Missing};
pub use error::Error;
pub use glob::Glob;
pub use load::{Files, HelmIgnore, Shipped, read_archive, read_files, replaceable_files};
pub use manifest::{CrdFile, Hook, Rendered, Source, split_documents};
pub use opwright_template::semver::Version;
pub use opwright_template::{
    Choice, Draw, ErrorClass, FieldLog, Fields, HelmVersion, Lookup, MissingFile, Offline, Reads, Site, Step, Tape,
    ValuePath, ValueRead, renewal_time,
};
pub use private::Private;
pub use render::{Release, Request, expand_template};
pub use trace::{Part, Trace};
pub use values::{Assignment, PathStep, SetKind, assignments, merge_values_file, set, set_string};

/// A thread with this much stack cannot overflow while it renders, in a debug build too.
pub const RENDER_STACK_BYTES: usize = opwright_template::limits::STACK_BYTES;

type Json = serde_json::Value;
type JsonMap = serde_json::Map<String, Json>;
