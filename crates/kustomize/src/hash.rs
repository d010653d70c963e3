//! The suffix that gives a generated object a new name when its content changes.

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::context::Context;
use crate::error::{At, Result, Unlocated};
use crate::node::{Node, go_json};
use crate::object::{ENABLED, NEEDS_HASH, Object};
use crate::objects::Objects;

/// Hexadecimal digits, without the vowels and the digits that look like them, so that no words arise.
const DIGITS: &[u8; 16] = b"gh2k456789mbcdtf";

pub fn add_suffixes(objects: &mut Objects, context: &Context) -> Result<()> {
    let due = objects.iter().filter(|(_, object)| object.annotation(NEEDS_HASH) == Some(ENABLED));
    for (slot, location) in due.map(|(slot, object)| (slot, object.location.clone())).collect::<Vec<_>>() {
        let rename = |object: &mut Object| {
            let name = format!("{}-{}", object.id().name, suffix(object)?);
            object.remember_id().and_then(|()| object.set_name(&name))
        };
        objects.edit(slot, context, rename).at(&location)?;
    }
    Ok(())
}

fn suffix(object: &Object) -> Unlocated<String> {
    let field = |key| match object.node.get(key) {
        None => Ok(Json::from("")),
        Some(Node::Scalar(scalar)) => Ok(scalar.text.as_str().into()),
        Some(collection) => collection.to_json(),
    };
    // The name is always empty in what Kustomize hashes.
    let (mut content, optional) = match object.gvk.kind.as_str() {
        "ConfigMap" => (json!({"kind": "ConfigMap", "name": "", "data": field("data")?}), "binaryData"),
        "Secret" => {
            (json!({"kind": "Secret", "name": "", "data": field("data")?, "type": field("type")?}), "stringData")
        }
        _ => return Err("only the name of a ConfigMap or a Secret can get a hash".into()),
    };
    if let map @ Json::Object(_) = field(optional)? {
        content[optional] = map;
    }
    let digest = Sha256::digest(go_json(&content.to_string()));
    Ok(digest[..5]
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .map(|digit| char::from(DIGITS[usize::from(digit)]))
        .collect())
}
