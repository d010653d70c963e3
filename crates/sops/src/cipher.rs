//! One encrypted value: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::Error;
use crate::tree::Value;

pub const PREFIX: &str = "ENC[AES256_GCM,data:";

pub struct Cipher(AesGcm<Aes256, U32>);

pub enum Plaintext {
    Value(Value),
    Comment(String),
}

struct Sealed<'a> {
    data_and_tag: Vec<u8>,
    nonce: Nonce<U32>,
    kind: &'a str,
}

impl Cipher {
    pub fn new(data_key: &[u8]) -> Result<Self, Error> {
        AesGcm::new_from_slice(data_key).map(Self).map_err(|_| Error::damaged("its data key is not 32 bytes long"))
    }

    /// `context` is what the value was bound to. The error completes a sentence about the value.
    pub fn open(&self, text: &[u8], context: &str) -> Result<Plaintext, &'static str> {
        if !text.starts_with(PREFIX.as_bytes()) {
            return Err("is not encrypted, though the file's rules say that it is");
        }
        let sealed = Sealed::parse(text).ok_or("is cut short or garbled")?;
        let payload = Payload { msg: &sealed.data_and_tag, aad: context.as_bytes() };
        let bytes = self.0.decrypt(&sealed.nonce, payload).map_err(|_| "was changed or moved without SOPS")?;
        typed(bytes, sealed.kind).ok_or("does not have the type that it names")
    }
}

impl<'a> Sealed<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (data, rest) = str::from_utf8(text).ok()?.strip_prefix(PREFIX)?.split_once(",iv:")?;
        let (nonce, rest) = rest.split_once(",tag:")?;
        let (tag, rest) = rest.split_once(",type:")?;
        let data_and_tag = [STANDARD.decode(data).ok()?, STANDARD.decode(tag).ok()?].concat();
        let nonce = STANDARD.decode(nonce).ok()?.as_slice().try_into().ok()?;
        Some(Self { data_and_tag, nonce, kind: rest.rsplit_once(']')?.0 })
    }
}

fn typed(bytes: Vec<u8>, kind: &str) -> Option<Plaintext> {
    if matches!(kind, "str" | "bytes") {
        return Some(Plaintext::Value(Value::Text(bytes)));
    }
    let text = String::from_utf8_lossy(&bytes).into_owned();
    Some(Plaintext::Value(match kind {
        "comment" => return Some(Plaintext::Comment(text)),
        "int" => Value::Int(text.parse().ok()?),
        "float" => Value::Float(text.parse().ok()?),
        "bool" => Value::Bool(text.to_ascii_lowercase().parse().ok()?),
        "time" if opwright_yaml::is_timestamp(&text) => Value::Time(text),
        _ => return None,
    }))
}
