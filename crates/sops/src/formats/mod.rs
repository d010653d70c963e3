//! The formats of SOPS. A decrypted file must have SOPS's very bytes, because they go into the hash in a Secret's name.

mod dotenv;
mod ini;
mod json;
mod yaml_read;
mod yaml_write;

use std::fmt;

pub use json::{read_object, write_object};

use crate::tree::{File, Member, Value, entries};
use crate::{Error, metadata};

/// Indentation and alignment can make a text far longer than it was when it was encrypted.
const MAX_OUTPUT: usize = 4 * crate::MAX_FILE_SIZE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// Any bytes. Encrypted, they are the value of `data` in a JSON file.
    Binary,
}

impl Format {
    /// The format that Flux takes a file or a Secret's entry of this name to have.
    pub fn of_path(path: &str) -> Self {
        match path.rsplit_once('.') {
            Some((_, "yaml" | "yml")) => Self::Yaml,
            Some((_, "json" | "dockerconfigjson")) => Self::Json,
            Some((_, "env")) => Self::Dotenv,
            Some((_, "ini")) => Self::Ini,
            _ => Self::Binary,
        }
    }

    /// The format of these bytes if they look encrypted. A binary file looks like JSON, and is read like it.
    pub fn of_encrypted(bytes: &[u8]) -> Option<Self> {
        [Self::Json, Self::Yaml, Self::Dotenv, Self::Ini].into_iter().find(|format| format.is_encrypted(bytes))
    }

    /// Whether a file of this format holds the text by which Flux knows that it is encrypted.
    pub fn is_encrypted(self, bytes: &[u8]) -> bool {
        let marker = match self {
            Self::Yaml => "mac: ENC[",
            Self::Json | Self::Binary => "\"mac\": \"ENC[",
            Self::Dotenv => "sops_mac=ENC[",
            Self::Ini => "[sops]",
        };
        memchr::memmem::find(bytes, marker.as_bytes()).is_some()
    }

    pub(crate) fn read(self, bytes: &[u8]) -> Result<File, Error> {
        let text = opwright_yaml::decode(bytes).map_err(Error::damaged)?;
        match self {
            Self::Yaml => yaml_read::read(&text).map(with_metadata),
            Self::Json | Self::Binary => json::read(&text),
            Self::Dotenv => dotenv::read(&text),
            Self::Ini => ini::read(&text),
        }
    }

    pub(crate) fn write(self, documents: &[Vec<Member>]) -> Result<Vec<u8>, Error> {
        let first = documents.first().map_or(&[][..], Vec::as_slice);
        let written = match self {
            Self::Yaml => yaml_write::write(documents).map(String::into_bytes),
            Self::Json => json::write(first).map(String::into_bytes),
            Self::Dotenv => dotenv::write(first),
            Self::Ini => ini::write(documents),
            Self::Binary => match entries(first).find(|(key, _)| *key == "data") {
                Some((_, Value::Text(bytes))) if documents.len() == 1 => Ok(bytes.clone()),
                _ => Err("it is not one text under `data`; end the name in .yaml, .json, .env or .ini"),
            },
        };
        written.map_err(|cause| Error::Unwritable { format: self, cause })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Yaml => "YAML",
            Self::Json => "JSON",
            Self::Dotenv => "dotenv",
            Self::Ini => "INI",
            Self::Binary => "a binary file",
        })
    }
}

fn with_metadata(mut documents: Vec<Vec<Member>>) -> File {
    File { metadata: metadata::extract(&mut documents), documents }
}

fn check_size(size: usize) -> Result<(), &'static str> {
    if size > MAX_OUTPUT { Err("it would be larger than 20 MiB") } else { Ok(()) }
}

/// A value as dotenv and INI files spell it.
fn untyped(value: &Value) -> Result<Vec<u8>, &'static str> {
    Ok(match value {
        Value::List(_) | Value::Map(_) => return Err("it has nested values"),
        Value::Null => "<nil>".into(),
        Value::Bool(value) => value.to_string().into(),
        Value::Float(value) if value.is_finite() => {
            let digits = opwright_yaml::format_float(*value).to_uppercase();
            if digits.contains(['.', 'E']) { digits } else { digits + ".0" }.into()
        }
        _ => value.canonical().into_owned(),
    })
}
