//! Git's framing: four hexadecimal digits of length, then the data.

use std::io::{self, BufRead, BufReader, Read};

use super::damaged;
use crate::limits::{Limited, MAX_DOWNLOAD_BYTES};
use crate::{Access, Error, Fault};

pub(super) const FLUSH: &str = "0000";
pub(super) const DELIMITER: &str = "0001";

pub(super) fn line(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

pub(super) struct Packets<'a> {
    source: BufReader<Limited<Box<dyn Read + 'a>>>,
    access: &'a Access,
    packet: Vec<u8>,
    /// How much of `packet` is used up, when it is read as part of a pack.
    used: usize,
    /// Bytes of the pack so far.
    pub position: u64,
}

impl<'a> Packets<'a> {
    pub fn new(source: Box<dyn Read + 'a>, access: &'a Access) -> Self {
        let source = BufReader::new(Limited::new(source, "a Git server's answer", MAX_DOWNLOAD_BYTES));
        Self { source, access, packet: Vec::new(), used: 0, position: 0 }
    }

    /// False at a mark, such as a flush.
    fn advance(&mut self) -> Result<bool, Error> {
        let ended = |error: io::Error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Fault::Transfer.because("the server's answer ends too soon"),
            _ => error.into(),
        };
        let mut digits = [0; 4];
        self.source.read_exact(&mut digits).map_err(ended)?;
        let length = str::from_utf8(&digits).ok().and_then(|digits| usize::from_str_radix(digits, 16).ok());
        let length = length.ok_or_else(|| damaged("answer, or is not a Git server"))?;
        self.packet.resize(length.saturating_sub(4), 0);
        self.source.read_exact(&mut self.packet).map_err(ended)?;
        self.used = self.packet.len();
        match self.packet.strip_prefix(b"ERR ").or(self.packet.strip_prefix(&[3])) {
            Some(said) => {
                let said = self.access.quote(&String::from_utf8_lossy(said));
                Err(Fault::Transfer.because(format_args!("the server says: {said}")))
            }
            None => Ok(length >= 4),
        }
    }

    /// None at a mark.
    pub fn next_line(&mut self) -> Result<Option<String>, Error> {
        Ok(self.advance()?.then(|| String::from_utf8_lossy(&self.packet).trim_end_matches('\n').to_owned()))
    }
}

/// The pack, which comes on band 1 amid progress reports and headings that we have no use for.
impl BufRead for Packets<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.used == self.packet.len() {
            self.advance()?;
            if self.packet.first() == Some(&1) {
                self.used = 1;
            }
        }
        Ok(&self.packet[self.used..])
    }

    fn consume(&mut self, count: usize) {
        self.used += count;
        self.position += count as u64;
    }
}

impl Read for Packets<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
