//! Go's `encoding/json`.

mod decode;
mod encode;

pub(crate) use decode::{Decoded, decode};
pub(crate) use encode::{Layout, encode, json_fields, to_tree};
