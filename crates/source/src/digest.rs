//! Digests, written as `sha256:<hex>`.

use std::io::{self, Write};

use sha2::{Digest, Sha256};

use crate::{Error, Fault};

pub fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex(&Sha256::digest(content)))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

pub fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|digits| is_hex(digits, 64))
}

pub(crate) fn verify(found: &str, promised: &str) -> Result<(), Error> {
    if found == promised {
        return Ok(());
    }
    Err(Fault::Content.because(format_args!("wrong digest: expected {promised}, but what came has {found}")))
}

/// Takes the digest of what is written through it.
pub struct Digesting<W> {
    out: W,
    hash: Sha256,
}

impl<W: Write> Digesting<W> {
    pub fn new(out: W) -> Self {
        Self { out, hash: Sha256::new() }
    }

    pub fn finish(mut self) -> io::Result<String> {
        self.out.flush()?;
        Ok(format!("sha256:{}", hex(&self.hash.finalize())))
    }
}

impl<W: Write> Write for Digesting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.hash.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
