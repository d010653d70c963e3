//! placeholder
use opwright_kustomize::{Built, Decrypt, Usage};
use opwright_manifest::Secrets;
use opwright_source::Tree;
use std::collections::BTreeMap;
pub struct Decryptor;
impl Decryptor {
    pub fn new(_: &Tree, _: &BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        Ok(Self)
    }
    pub fn secrets(&self) -> Secrets {
        Secrets::default()
    }
    pub fn needs_cloud(&self) -> bool {
        false
    }
    pub fn open(&self, _: &mut Built) -> Result<(), String> {
        Ok(())
    }
}
impl Decrypt for Decryptor {
    fn decrypt(&self, _: Usage, _: &str, c: Vec<u8>) -> Result<Vec<u8>, String> {
        Ok(c)
    }
}
pub fn is_disabled(_: &serde_json::Value) -> bool {
    false
}
