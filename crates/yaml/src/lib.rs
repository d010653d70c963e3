//! Reads YAML as Helm and Kubernetes do, with spans, and writes it as Helm's `toYaml` does.
//!
//! The dialect is YAML 1.1 narrowed to what JSON can hold: `yes` and `off` are booleans, `0755` is octal, `<<` merges,
//! keys become strings and the last duplicate wins. Nesting, size and alias expansion are limited.

mod diagnostic;
mod document;
mod emit;
mod encoding;
mod error;
mod json;
mod node;
mod parser;
mod scalar;

pub use diagnostic::{Diagnostic, Severity, Span};
pub use document::{Document, FromYaml, Key, NodeRef};
pub use emit::{EmitError, Emitter, Quoting, Style, ToYaml, choose_quoting, is_timestamp, write};
pub use encoding::decode;
pub use error::Error;
pub use json::{documents_to_json, from_json, to_json};
pub use node::{Entry, Node, NodeKind, parse};
pub use scalar::{Scalar, format_float, resolve};

/// How deeply lists and maps may nest, when reading and when writing.
pub const MAX_DEPTH: usize = 256;
/// How many scalars, lists and maps one document may spell out.
pub const MAX_NODES: usize = 2_000_000;
/// How many nodes the aliases of one text may add. Every 64 bytes of a string count as one more.
pub const MAX_ALIAS_NODES: usize = 400_000;

/// Builds a value from the first document of `text`, or from null if there is none.
pub fn read<T: FromYaml>(text: &str) -> Result<T, Error> {
    Ok(Document::first(text)?.root().build())
}
