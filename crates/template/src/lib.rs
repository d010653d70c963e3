//! Go templates with Helm's functions, compiled once and run under a budget.
//!
//! Compile each file to a [`Template`], which threads can share. For one render, name the files in a [`Templates`]
//! set, build the data as a [`Value`], and give both to a [`Renderer`].

mod budget;
mod chance;
mod error;
mod functions;
mod go;
mod host;
pub mod limits;
mod regexp;
mod rehearsal;
mod run;
pub mod semver;
mod set;
mod signature;
mod syntax;
mod tape;
mod value;

pub use budget::Budget;
pub use error::{Error, ErrorClass, Fault};
pub use functions::{function_names, renewal_time, to_yaml};
pub use host::{HelmVersion, Lookup, Offline};
pub use limits::Limit;
pub use regexp::Pattern;
pub use rehearsal::Rehearsal;
pub use run::Renderer;
pub use run::reads::{MissingFile, Reads, Site, Step, ValuePath, ValueRead};
pub use set::Templates;
pub use signature::{Args, Method, Param};
pub use syntax::Template;
pub use tape::{Choice, Draw, Tape};
pub use value::{
    Element, Field, FieldLog, Fields, IntType, List, Map, Str, Stringer, Struct, StructType, Type, Value, types,
};
