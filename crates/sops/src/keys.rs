//! Private keys, and how they give a file's data key.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Read;

use age::armor::ArmoredReader;
use pgp::composed::{DecryptionOptions, Message, PublicOrSecret, SignedSecretKey, TheRing};
use vsss_rs::Gf256;

use crate::Error;
use crate::metadata::{Metadata, Recipient};

/// The most bytes in the message to one recipient. A post-quantum one has about 2,300.
const MAX_MESSAGE: usize = 16 << 10;
/// A data key has 32 bytes, and a share of one has 33. A compressed message could give any number.
const MAX_SECRET: u64 = 64;

#[derive(Default)]
pub struct Keys {
    age: Vec<Box<dyn age::Identity + Send + Sync>>,
    pgp: Vec<SignedSecretKey>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} age and {} PGP keys", self.age.len(), self.pgp.len())
    }
}

impl Keys {
    /// Reads the entries of a Secret that are named `*.agekey` or `*.asc`, and passes over the others.
    pub fn from_secret(entries: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Result<Self, Error> {
        let mut keys = Self::default();
        for (entry, content) in entries {
            let added = match entry.as_ref().rsplit_once('.') {
                Some((_, "agekey")) => keys.add_age(content.as_ref()),
                Some((_, "asc")) => keys.add_pgp(content.as_ref()),
                _ => Ok(()),
            };
            added.map_err(|cause| Error::BadKey { entry: entry.as_ref().to_owned(), cause })?;
        }
        Ok(keys)
    }

    fn add_age(&mut self, content: &[u8]) -> Result<(), String> {
        let text = opwright_yaml::decode(content).map_err(|error| error.to_string())?;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if let Ok(identity) = line.parse::<age::x25519::Identity>() {
                self.age.push(Box::new(identity));
            } else if let Ok(identity) = line.parse::<age::pq::Identity>() {
                self.age.push(Box::new(identity));
            } else if !line.is_empty() && !line.starts_with('#') {
                return Err(format!("line {number} is not a private key as `age-keygen` writes it"));
            }
        }
        Ok(())
    }

    fn add_pgp(&mut self, content: &[u8]) -> Result<(), String> {
        // The library's own errors may quote what it was reading.
        let unreadable = |_| "it is not a key as `gpg --export-secret-keys` writes it".to_owned();
        let mut blocks: Vec<_> = memchr::memmem::find_iter(content, "-----BEGIN PGP").collect();
        if blocks.is_empty() {
            blocks.push(0);
        }
        for start in blocks {
            for key in PublicOrSecret::from_reader_many_buf(&content[start..]).map_err(unreadable)?.0 {
                if let PublicOrSecret::Secret(key) = key.map_err(unreadable)? {
                    self.pgp.push(key);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn data_key(&self, metadata: &Metadata) -> Result<Vec<u8>, Error> {
        let open_group = |group: &Vec<Recipient>| group.iter().find_map(|recipient| self.open(recipient));
        let mut opened: Vec<_> = metadata.groups.iter().filter_map(open_group).take(metadata.threshold).collect();
        if opened.len() < metadata.threshold {
            return Err(why_closed(metadata, opened.len()));
        }
        if metadata.groups.len() == 1 {
            return Ok(opened.concat());
        }
        // SOPS puts a share's number last, and the library wants it first.
        opened.iter_mut().filter(|share| !share.is_empty()).for_each(|share| share.rotate_right(1));
        Gf256::combine_bytes(opened).map_err(|_| Error::damaged("the shares of its data key do not belong together"))
    }

    fn open(&self, recipient: &Recipient) -> Option<Vec<u8>> {
        match *recipient {
            Recipient::Age { message, .. } if message.len() <= MAX_MESSAGE => self.open_age(message),
            Recipient::Pgp { message, .. } if message.len() <= MAX_MESSAGE => self.open_pgp(message),
            _ => None,
        }
    }

    fn open_age(&self, message: &str) -> Option<Vec<u8>> {
        let decryptor = age::Decryptor::new_buffered(ArmoredReader::new(message.as_bytes())).ok()?;
        read_secret(decryptor.decrypt(self.age.iter().map(|identity| &**identity as _)).ok()?)
    }

    fn open_pgp(&self, message: &str) -> Option<Vec<u8>> {
        // No passphrase is tried, as a locked key chooses how much time and memory that takes.
        let ring = TheRing {
            secret_keys: self.pgp.iter().collect(),
            // GnuPG 2.3 and later write a form of authenticated encryption that the standard lacks.
            decrypt_options: DecryptionOptions::new().enable_gnupg_aead(),
            ..TheRing::default()
        };
        let (plain, _) = Message::from_string(message).ok()?.0.decrypt_the_ring(ring, true).ok()?;
        read_secret(plain.decompress().ok()?)
    }
}

fn read_secret(reader: impl Read) -> Option<Vec<u8>> {
    let mut secret = Vec::new();
    reader.take(MAX_SECRET).read_to_end(&mut secret).ok().map(|_| secret)
}

fn why_closed(metadata: &Metadata, opened: usize) -> Error {
    let (mut recipients, mut services) = (Vec::new(), BTreeSet::new());
    for recipient in metadata.groups.iter().flatten() {
        match recipient {
            // A post-quantum recipient has 2,000 characters.
            Recipient::Age { name, .. } => recipients.push(format!("the age key {name:.62}")),
            Recipient::Pgp { name, .. } => {
                recipients.push(format!("the PGP key {name:.64} (which must have no passphrase)"))
            }
            Recipient::KeyService(service) => _ = services.insert(*service),
        }
    }
    let is_local = |recipient: &Recipient| !matches!(recipient, Recipient::KeyService(_));
    let local_groups = metadata.groups.iter().filter(|group| group.iter().any(is_local)).count();
    if local_groups < metadata.threshold && !services.is_empty() {
        Error::NeedsKeyService { services: services.into_iter().collect() }
    } else if opened > 0 {
        Error::TooFewKeys { needed: metadata.threshold, opened }
    } else {
        recipients.extend(services.into_iter().map(|service| format!("a key in {service} (which is not supported)")));
        Error::WrongKey { recipients }
    }
}
