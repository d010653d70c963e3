//! The behaviour of Go's standard library, as far as templates can see it.

pub(crate) mod binary_text;
pub(crate) mod duration;
pub(crate) mod float;
pub(crate) mod fmt;
pub(crate) mod json;
pub(crate) mod path;
pub(crate) mod strconv;
pub(crate) mod time;
pub(crate) mod unicode;
pub(crate) mod url;
pub(crate) mod utf8;
