//! Goes through a file's values, decrypts those that its rule covers, and works out its MAC.

use opwright_manifest::Secrets;
use opwright_template::Budget;
use sha2::{Digest, Sha256, Sha512};

use crate::cipher::{self, Cipher, Plaintext};
use crate::metadata::{Metadata, Rule};
use crate::tree::{File, Member, Value};
use crate::{Error, Keys, Mac};

/// The most bytes in the keys that lead to a value. They are hashed again for each value.
const MAX_PATH: usize = 4096;

pub fn decrypt(file: &mut File, keys: &Keys, mac: Mac, secrets: &mut Secrets) -> Result<(), Error> {
    let metadata = Metadata::read(&file.metadata)?;
    let cipher = Cipher::new(&keys.data_key(&metadata)?)?;
    let (path, hash, budget) = Default::default();
    let mut walk = Walk { metadata: &metadata, cipher, secrets, path, hash, budget };
    if metadata.mac_only_encrypted {
        // This keeps the MAC from ever equalling one over all values.
        walk.hash.update(Sha256::digest("sops"));
    }
    file.documents.iter_mut().try_for_each(|document| walk.members(document, true, false))?;

    let actual: String = walk.hash.finalize().iter().map(|byte| format!("{byte:02X}")).collect();
    match (mac, walk.cipher.open(metadata.mac.as_bytes(), &metadata.last_modified)) {
        (Mac::Ignore, _) => Ok(()),
        (Mac::Verify, Ok(Plaintext::Value(Value::Text(stored)))) if stored == actual.as_bytes() => Ok(()),
        (Mac::Verify, _) => Err(Error::WrongMac),
    }
}

struct Walk<'a> {
    metadata: &'a Metadata<'a>,
    cipher: Cipher,
    secrets: &'a mut Secrets,
    /// The keys that lead here, each followed by a colon. A list adds nothing.
    path: String,
    hash: Sha512,
    /// For matching the rule against all keys together.
    budget: Budget,
}

impl Walk<'_> {
    /// `is_matched` says whether the rule has matched a key that leads here.
    fn members(&mut self, members: &mut [Member], is_map: bool, is_matched: bool) -> Result<(), Error> {
        for member in members {
            let outer = self.path.len();
            let plaintext = match member {
                // Old versions of SOPS left comments in the clear.
                Member::Comment { text, .. } if self.is_encrypted(is_matched, text.as_bytes()) => {
                    let context = if self.path.is_empty() { ":" } else { &self.path };
                    self.cipher.open(text.as_bytes(), context).ok().filter(|it| matches!(it, Plaintext::Comment(_)))
                }
                Member::Comment { .. } => None,
                Member::Entry { key, value } if is_map => {
                    self.path.extend([key, ":"]);
                    if self.path.len() > MAX_PATH {
                        return Err(Error::Damaged(format!("the keys that lead to a value exceed {MAX_PATH} bytes")));
                    }
                    let is_matched = is_matched || self.metadata.rule.matches(key, &mut self.budget)?;
                    self.value(value, is_matched)?
                }
                Member::Entry { value, .. } => self.value(value, is_matched)?,
            };
            match (plaintext, &mut *member) {
                (Some(Plaintext::Value(plain)), Member::Entry { value, .. }) => *value = plain,
                (Some(Plaintext::Comment(_)), Member::Entry { .. }) if is_map => return Err(self.fault("is a comment")),
                // In a list, an encrypted comment is stored as an item.
                (Some(Plaintext::Comment(text)), _) => *member = Member::comment(text),
                _ => {}
            }
            self.path.truncate(outer);
        }
        Ok(())
    }

    /// What replaces the value, if anything does.
    fn value(&mut self, value: &mut Value, is_matched: bool) -> Result<Option<Plaintext>, Error> {
        match value {
            Value::Map(members) => return self.members(members, true, is_matched).map(|()| None),
            Value::List(members) => return self.members(members, false, is_matched).map(|()| None),
            _ => {}
        }
        let stored = value.canonical();
        if stored.is_empty() || !self.is_encrypted(is_matched, &stored) {
            if !self.metadata.mac_only_encrypted {
                self.hash.update(&stored);
            }
            return Ok(None);
        }
        let plaintext = self.cipher.open(&stored, &self.path).map_err(|cause| self.fault(cause))?;
        if let Plaintext::Value(plain) = &plaintext {
            let bytes = plain.canonical();
            self.hash.update(&bytes);
            if !matches!(plain, Value::Bool(_)) {
                self.secrets.add(&String::from_utf8_lossy(&bytes));
            }
        }
        Ok(Some(plaintext))
    }

    fn is_encrypted(&self, is_matched: bool, stored: &[u8]) -> bool {
        match self.metadata.rule {
            Rule::Encrypted(_) => is_matched,
            Rule::Unencrypted(_) => !is_matched,
            Rule::ByComment => stored.starts_with(cipher::PREFIX.as_bytes()),
        }
    }

    fn fault(&self, cause: &str) -> Error {
        Error::Damaged(format!("the value of `{}` {cause}", self.path.trim_end_matches(':').replace(':', ".")))
    }
}
