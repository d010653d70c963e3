//! Renders a chart under every setting that it can find, without any I/O.
//!
//! The search starts from the chart's defaults and from each sample. Every render records the values that it read.
//! Each of those is then changed in a render of its own, which may read values that were hidden until then.

pub mod apis;
mod choices;
mod examples;
mod job;
mod plausible;
pub mod schema;
mod search;
mod shrink;
mod stability;
mod status;
#[cfg(test)]
mod tests;
mod trial;
pub mod values;

pub use choices::MADE_UP;
pub use job::with_render_stack;
pub use search::{Exploration, Field, Options, Visitor, explore};
pub use status::StatusFault;
pub use trial::{Case, Extras, Object, RELEASE_NAME, RELEASE_NAMESPACE, Setting, Subject, Trial};

type Json = serde_json::Value;
type Map = serde_json::Map<String, Json>;
