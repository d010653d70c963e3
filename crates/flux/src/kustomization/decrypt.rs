//! SOPS in a build: which files and objects are decrypted, and when.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_kustomize::limits::MAX_FILE_BYTES;
use opwright_kustomize::{Built, Decrypt, Usage};
use opwright_manifest::{Secrets, text};
use opwright_sops::{Error, Format, Keys, Mac, decrypt_file, decrypt_object, is_encrypted};
use opwright_source::Tree;
use serde_json::Value as Json;

use super::placeholders;

pub struct Decryptor<'a> {
    tree: &'a Tree,
    keys: Keys,
    secrets: RefCell<Secrets>,
    /// The files whose MAC has been checked.
    verified: RefCell<HashSet<Arc<str>>>,
    needs_key_service: Cell<bool>,
    /// The files for which placeholders stand; none where that is not allowed.
    unopened: Option<RefCell<BTreeSet<String>>>,
}

/// Whether the object asks to be applied as it is, as one does that another controller decrypts.
pub fn is_disabled(object: &Json) -> bool {
    text(&object["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/decrypt"]).eq_ignore_ascii_case("disabled")
}

impl<'a> Decryptor<'a> {
    pub fn new(tree: &'a Tree, keys: &BTreeMap<String, Vec<u8>>, allows_placeholders: bool) -> Result<Self, String> {
        let keys = Keys::from_secret(keys).map_err(|error| format!("spec.decryption: {error}"))?;
        let (secrets, verified, needs_key_service) = Default::default();
        Ok(Self {
            tree,
            keys,
            secrets,
            verified,
            needs_key_service,
            unopened: allows_placeholders.then(RefCell::default),
        })
    }

    /// The files for which placeholders stand.
    pub fn unopened(&self) -> BTreeSet<String> {
        self.unopened.as_ref().map(|files| files.borrow().clone()).unwrap_or_default()
    }

    /// Whether a placeholder may stand for a file that has failed so. If it may, the file is noted.
    fn passes_over(&self, file: &str, error: &Error) -> bool {
        let lacks_key =
            matches!(error, Error::WrongKey { .. } | Error::TooFewKeys { .. } | Error::NeedsKeyService { .. });
        let unopened = self.unopened.as_ref().filter(|_| lacks_key);
        unopened.map(|files| files.borrow_mut().insert(file.trim_start_matches('/').to_owned())).is_some()
    }

    /// All that has been decrypted.
    pub fn secrets(&self) -> Secrets {
        self.secrets.borrow().clone()
    }

    /// Whether a failure was for want of a cloud's key service.
    pub fn needs_key_service(&self) -> bool {
        self.needs_key_service.get()
    }

    /// Decrypts an object that was built from an encrypted file, or the encrypted values of a Secret.
    pub fn open(&self, built: &mut Built) -> Result<(), String> {
        if is_disabled(&built.object) {
            return Ok(());
        }
        if is_encrypted(&built.object) {
            let plain = decrypt_object(&built.object, &self.keys, &mut self.secrets.borrow_mut());
            if plain.as_ref().is_err_and(|error| self.passes_over(&built.location.file, error)) {
                built.object = placeholders::for_object(&built.object);
                return Ok(());
            }
            built.object = plain.map_err(|error| self.explain(error))?;
            return self.verify(&built.location.file).map_err(|error| self.explain(error));
        }
        let is_secret = built.object["kind"] == "Secret";
        let data = built.object.get_mut("data").and_then(Json::as_object_mut).filter(|_| is_secret);
        for (key, value) in data.into_iter().flatten() {
            // A generator breaks long values into lines.
            let Ok(bytes) = BASE64_STANDARD.decode(text(value).replace(['\n', '\r'], "")) else { continue };
            if let Some(format) = Format::of_encrypted(&bytes) {
                let plain = match self.file(&bytes, format, Format::of_path(key)) {
                    Err(error) if self.passes_over(&built.location.file, &error) => {
                        Ok(placeholders::for_file(key, Format::Binary, &bytes))
                    }
                    plain => plain,
                };
                *value =
                    BASE64_STANDARD.encode(plain.map_err(|error| format!("{key}: {}", self.explain(error)))?).into();
            }
        }
        Ok(())
    }

    /// Kustomize has changed the object, so its MAC can be checked only in its file. That may be several files joined.
    fn verify(&self, path: &Arc<str>) -> Result<(), Error> {
        if !self.verified.borrow_mut().insert(path.clone()) {
            return Ok(());
        }
        // The object is from a remote base, or got its metadata from a patch.
        let Ok(Some(bytes)) = self.tree.read(path, MAX_FILE_BYTES as u64) else { return Ok(()) };
        let check = |bytes: &[u8]| match Format::of_encrypted(bytes) {
            Some(format) => self.file(bytes, format, format).map(drop),
            None => Ok(()),
        };
        check(&bytes).or_else(|error| {
            let text = opwright_yaml::decode(&bytes).map_err(|_| error.clone())?;
            let mut documents = text.split("\n---").map(|document| document.trim_start_matches(['\r', '\n']));
            documents.try_for_each(|document| check(format!("{document}\n").as_bytes())).map_err(|_| error)
        })
    }

    fn file(&self, bytes: &[u8], from: Format, to: Format) -> Result<Vec<u8>, Error> {
        decrypt_file(bytes, from, to, &self.keys, Mac::Verify, &mut self.secrets.borrow_mut())
    }

    fn explain(&self, error: Error) -> String {
        self.needs_key_service.set(matches!(error, Error::NeedsKeyService { .. }));
        error.to_string()
    }
}

impl Decrypt for Decryptor<'_> {
    fn decrypt(&self, usage: Usage, name: &str, content: Vec<u8>) -> Result<Vec<u8>, String> {
        let format = match Format::of_path(name) {
            Format::Binary if usage == Usage::SecretEnv => Format::Dotenv,
            format => format,
        };
        if !format.is_encrypted(&content) {
            return Ok(content);
        }
        match self.file(&content, format, format) {
            Err(error) if self.passes_over(name, &error) => Ok(placeholders::for_file(name, format, &content)),
            plain => plain.map_err(|error| format!("cannot decrypt it: {}", self.explain(error))),
        }
    }
}
