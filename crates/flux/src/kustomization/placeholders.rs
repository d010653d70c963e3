//! What stands for encrypted values where a working tree is tried without its keys. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_manifest::{MASK, text};
use opwright_sops::Format;
use serde_json::{Value as Json, json};

/// An encrypted object or document, without the metadata of SOPS.
pub fn for_object(object: &Json) -> Json {
    let mut object = object.clone();
    object.as_object_mut().into_iter().for_each(|fields| drop(fields.remove("sops")));
    let is_secret = object["kind"] == "Secret";
    for (key, value) in object.get_mut("data").and_then(Json::as_object_mut).filter(|_| is_secret).into_iter().flatten()
    {
        if is_encrypted(text(value)) {
            *value = BASE64_STANDARD.encode(for_key(key)).into();
        }
    }
    replace("", &mut object);
    object
}

/// An encrypted file with this name.
pub fn for_file(name: &str, format: Format, bytes: &[u8]) -> Vec<u8> {
    let content = opwright_yaml::decode(bytes).unwrap_or_default();
    let documents = || opwright_yaml::documents_to_json(&content).unwrap_or_default();
    let replaced = match format {
        Format::Yaml => {
            let documents = documents().iter().map(|it| opwright_yaml::from_json(&for_object(it))).collect::<Vec<_>>();
            documents.join("---\n")
        }
        Format::Json => documents().iter().map(|it| for_object(it).to_string()).collect(),
        Format::Dotenv => {
            let entries = content.lines().filter_map(|line| line.split_once('='));
            let entries = entries.filter(|(key, _)| !key.starts_with("sops_") && !key.starts_with('#'));
            entries.map(|(key, value)| format!("{key}={}\n", if is_encrypted(value) { MASK } else { value })).collect()
        }
        _ => for_key(name),
    };
    replaced.into_bytes()
}

fn is_encrypted(value: &str) -> bool {
    value.starts_with("ENC[")
}

/// What stands for a file can still be read as one, be it a chart's values or a registry's login.
fn for_key(key: &str) -> String {
    match key {
        _ if key.ends_with(".yaml") || key.ends_with(".yml") => format!("# {MASK}"),
        _ if key.ends_with(".json") || key.starts_with(".docker") => "{}".to_owned(),
        _ => MASK.to_owned(),
    }
}

fn replace(key: &str, value: &mut Json) {
    match value {
        Json::Object(fields) => fields.iter_mut().for_each(|(key, field)| replace(key, field)),
        Json::Array(members) => members.iter_mut().for_each(|member| replace("", member)),
        Json::String(sealed) if is_encrypted(sealed) => {
            *value = match sealed.rsplit_once(",type:").map(|(_, kind)| kind) {
                Some("int]" | "float]") => json!(0),
                Some("bool]") => json!(false),
                _ => json!(for_key(key)),
            }
        }
        _ => {}
    }
}
