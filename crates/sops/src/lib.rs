//! Decrypts what SOPS encrypts with age or PGP, and gives the bytes that SOPS gives. It does no I/O.
//!
//! SOPS encrypts each value of a file with one *data key*, and binds it to its path. The file's metadata holds that key,
//! encrypted for each recipient, and a MAC of the values in their order.
//!
//! Each function adds what it decrypts to the caller's [`Secrets`], for masking. No error holds a plaintext or a key.

mod cipher;
mod decrypt;
mod error;
mod formats;
mod keys;
mod metadata;
mod tree;

use opwright_manifest::Secrets;
use serde_json::Value as Json;

pub use error::Error;
pub use formats::Format;
pub use keys::Keys;

/// The most bytes in an encrypted file, as in Flux.
pub const MAX_FILE_SIZE: usize = 5 << 20;

/// Whether a file's MAC is checked. Without it, each value still cannot be forged or moved to another path, but values
/// can be removed, and those in the clear can be changed. Flux never checks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mac {
    Verify,
    Ignore,
}

/// Whether the object has the metadata of SOPS.
pub fn is_encrypted(object: &Json) -> bool {
    !object["sops"]["mac"].is_null()
}

/// The object with its values decrypted and without the metadata. Its MAC cannot be checked: that covers the order of
/// the keys and the other documents of the file, and Kustomize has changed both. Check the file with [`decrypt_file`].
pub fn decrypt_object(object: &Json, keys: &Keys, secrets: &mut Secrets) -> Result<Json, Error> {
    let mut file = formats::read_object(object)?;
    decrypt::decrypt(&mut file, keys, Mac::Ignore, secrets)?;
    formats::write_object(&file.documents)
}

/// Reads an encrypted file in the format `from`, and writes its plaintext in the format `to`.
pub fn decrypt_file(
    bytes: &[u8],
    from: Format,
    to: Format,
    keys: &Keys,
    mac: Mac,
    secrets: &mut Secrets,
) -> Result<Vec<u8>, Error> {
    if bytes.len() > MAX_FILE_SIZE {
        return Err(Error::TooLarge);
    }
    let mut file = from.read(bytes)?;
    decrypt::decrypt(&mut file, keys, mac, secrets)?;
    to.write(&file.documents)
}
