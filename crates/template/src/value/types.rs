//! The Go types of lists and maps. Templates see them through `typeOf`, methods and argument checks.

use crate::functions::VALUES_METHODS;
use crate::{HelmVersion, Method};

/// The Go type of a list, or of a map with string keys.
#[derive(Debug)]
pub struct Type {
    /// What `typeOf` prints.
    pub name: &'static str,
    pub element: Element,
    pub methods: &'static [Method],
}

/// What a list or map holds, which decides what a missing key gives.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Element {
    Any,
    Text,
    Bytes,
    /// One other type.
    Other,
}

impl Type {
    /// A type without methods.
    pub const fn plain(name: &'static str, element: Element) -> Self {
        Self { name, element, methods: &[] }
    }
}

pub static LIST: Type = Type::plain("[]interface {}", Element::Any);
pub static STRING_LIST: Type = Type::plain("[]string", Element::Text);
pub static INT_LIST: Type = Type::plain("[]int", Element::Other);
pub static LIST_LIST: Type = Type::plain("[][]interface {}", Element::Other);
pub static DICT_LIST: Type = Type::plain("[]map[string]interface {}", Element::Other);
pub static DICT: Type = Type::plain("map[string]interface {}", Element::Any);
pub static STRING_MAP: Type = Type::plain("map[string]string", Element::Text);

static VALUES_3: Type = Type { name: "chartutil.Values", element: Element::Any, methods: VALUES_METHODS };
static VALUES_4: Type = Type { name: "common.Values", element: Element::Any, methods: VALUES_METHODS };

/// The type of `.Values`, `.Template` and the top-level dot, with `AsMap`, `Table`, `PathValue` and `YAML`.
pub fn values(helm: HelmVersion) -> &'static Type {
    match helm {
        HelmVersion::V3 => &VALUES_3,
        HelmVersion::V4 => &VALUES_4,
    }
}
