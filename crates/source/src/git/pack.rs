//! Reads a pack as it arrives. Objects are named by the hash of what came, so a server cannot pass one off as another.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use flate2::bufread::ZlibDecoder;
use sha1_checked::{CollisionResult, Digest, Sha1};

use super::damaged;
use super::packets::Packets;
use crate::digest::hex;
use crate::limits::{MAX_UNPACKED_BYTES, too_large};
use crate::scratch::{Piece, Scratch};
use crate::{Error, Fault};

const MOST_OBJECTS: u32 = 200_000;
/// By their number in a pack, less one.
const KINDS: [&str; 4] = ["commit", "tree", "blob", "tag"];

pub(super) type Id = [u8; 20];

pub(super) struct Objects(HashMap<Id, (&'static str, Piece)>);

/// How a delta names the object that it changes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Offset(u64),
    Id(Id),
}

struct Reader {
    scratch: Scratch,
    objects: Objects,
    ids: HashMap<u64, Id>,
    /// Deltas, with their offsets, whose base has not come yet.
    waiting: HashMap<Base, Vec<(u64, Piece)>>,
}

impl Objects {
    pub fn read(pack: &mut Packets, scratch: &Path) -> Result<Self, Error> {
        let (signature, count) = (take::<8>(pack)?, u32::from_be_bytes(take(pack)?));
        if &signature != b"PACK\0\0\0\x02" {
            return Err(damaged("pack"));
        }
        if count > MOST_OBJECTS {
            return Err(Fault::Content.because(format_args!("over the limit of {MOST_OBJECTS} Git objects")));
        }
        let (scratch, objects) = (Scratch::new(scratch)?, Self(HashMap::new()));
        let mut reader = Reader { scratch, objects, ids: HashMap::new(), waiting: HashMap::new() };
        (0..count).try_for_each(|_| reader.read_entry(pack))?;
        Ok(reader.objects)
    }

    pub fn get(&self, id: &Id, kind: &str) -> Option<&Piece> {
        self.0.get(id).filter(|(found, _)| *found == kind).map(|(_, content)| content)
    }

    pub fn commit(&self, id: &str) -> Result<&Piece, Error> {
        let found = parse_id(id.as_bytes()).and_then(|id| self.get(&id, "commit"));
        found.ok_or_else(|| Fault::Reference.because(format_args!("there is no commit {id}")))
    }
}

pub(super) fn parse_id(digits: &[u8]) -> Option<Id> {
    let bytes = digits.chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
    bytes.collect::<Option<Vec<u8>>>()?.try_into().ok().filter(|id: &Id| hex(id).as_bytes() == digits)
}

impl Reader {
    fn read_entry(&mut self, pack: &mut Packets) -> Result<(), Error> {
        let (offset, [first]) = (pack.position, take(pack)?);
        let high_bits = if first & 0x80 == 0 { 0 } else { number(pack)? };
        let (kind, size) = (usize::from(first >> 4 & 7), high_bits << 4 | u64::from(first & 15));
        let base = match kind {
            1..=4 => None,
            6 => Some(Base::Offset(offset.checked_sub(distance(pack)?).ok_or_else(|| damaged("pack"))?)),
            7 => Some(Base::Id(take(pack)?)),
            _ => return Err(damaged("pack")),
        };
        if size > MAX_UNPACKED_BYTES {
            return Err(too_large("the unpacked files", MAX_UNPACKED_BYTES));
        }
        let content = self.scratch.copy(ZlibDecoder::new(&mut *pack).take(size + 1))?;
        if content.length != size {
            return Err(damaged("pack"));
        }
        let Some(base) = base else { return self.add(offset, KINDS[kind - 1], content) };
        let id = match &base {
            Base::Offset(offset) => self.ids.get(offset),
            Base::Id(id) => Some(id),
        };
        match id.and_then(|id| self.objects.0.get(id)).cloned() {
            Some((kind, original)) => {
                let content = self.scratch.add(|out| apply(&original, content, out))?;
                self.add(offset, kind, content)
            }
            None => {
                self.waiting.entry(base).or_default().push((offset, content));
                Ok(())
            }
        }
    }

    /// Adds an object, and those that were waiting for it.
    fn add(&mut self, offset: u64, kind: &'static str, content: Piece) -> Result<(), Error> {
        let mut whole = vec![(offset, content)];
        while let Some((offset, content)) = whole.pop() {
            let id = id_of(kind, content.clone())?;
            for base in [Base::Offset(offset), Base::Id(id)] {
                for (offset, delta) in self.waiting.remove(&base).unwrap_or_default() {
                    whole.push((offset, self.scratch.add(|out| apply(&content, delta, out))?));
                }
            }
            self.ids.insert(offset, id);
            self.objects.0.insert(id, (kind, content));
        }
        Ok(())
    }
}

/// Like Git, this refuses content that was crafted to have the same SHA-1 as other content.
fn id_of(kind: &str, mut content: Piece) -> Result<Id, Error> {
    let (mut hash, mut buffer) = (Sha1::new(), [0; 16 << 10]);
    hash.update(format!("{kind} {}\0", content.length).as_bytes());
    while let count @ 1.. = content.read(&mut buffer)? {
        hash.update(&buffer[..count]);
    }
    match hash.try_finalize() {
        CollisionResult::Ok(id) => Ok(id.into()),
        _ => Err(Fault::Content.because(format_args!("a {kind} is part of a SHA-1 collision attack"))),
    }
}

/// A delta is two sizes, and then orders to copy from the original or to insert what follows.
fn apply(original: &Piece, delta: Piece, out: &mut dyn Write) -> Result<(), Error> {
    let delta = &mut BufReader::new(delta);
    let (_, mut left) = (number(delta)?, number(delta)?);
    if left > MAX_UNPACKED_BYTES {
        return Err(too_large("the unpacked files", MAX_UNPACKED_BYTES));
    }
    while left > 0 {
        let [order] = take(delta)?;
        let written = if order & 0x80 == 0 {
            io::copy(&mut delta.take(order.into()), out)?
        } else {
            // Each bit of the order says whether a byte of the offset, or of the length, is spelt out.
            let mut fields = 0;
            for index in (0..7).filter(|index| order >> index & 1 == 1) {
                fields |= u64::from(take::<1>(delta)?[0]) << (8 * index);
            }
            let length = if fields >> 32 == 0 { 0x1_0000 } else { fields >> 32 };
            io::copy(&mut original.part(fields & 0xffff_ffff, length).ok_or_else(|| damaged("delta"))?, out)?
        };
        left = left.checked_sub(written).filter(|_| written > 0).ok_or_else(|| damaged("delta"))?;
    }
    Ok(())
}

fn take<const N: usize>(source: &mut impl Read) -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    match source.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(damaged("pack")),
        outcome => Ok(outcome.map(|()| bytes)?),
    }
}

/// Seven bits to a byte, lowest first.
fn number(source: &mut impl Read) -> Result<u64, Error> {
    let mut value = 0;
    for shift in (0..56).step_by(7) {
        let [byte] = take(source)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(damaged("pack"))
}

/// Seven bits to a byte, highest first, and each further byte adds one so that no number has two spellings.
fn distance(source: &mut impl Read) -> Result<u64, Error> {
    let mut value = 0;
    for _ in 0..8 {
        let [byte] = take(source)?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(value);
        }
        value += 1;
    }
    Err(damaged("pack"))
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::ZlibEncoder;

    use super::*;
    use crate::Access;

    fn entry(kind: u8, base: &[u8], content: &[u8]) -> Vec<u8> {
        let mut bytes = [&[kind << 4 | content.len() as u8], base].concat();
        ZlibEncoder::new(content, Compression::fast()).read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn read(pack: &[u8]) -> Result<Objects, Error> {
        let framed = [format!("{:04x}\x01", pack.len() + 5).as_bytes(), pack].concat();
        Objects::read(&mut Packets::new(Box::new(&framed[..]), &Access::default()), &std::env::temp_dir())
    }

    /// "hello\n", after a delta that makes "hell!" of it.
    fn pack() -> Vec<u8> {
        let hello = parse_id(b"ce013625030ba8dba906f756967f9e9ca394464a").unwrap();
        let entries = [entry(7, &hello, b"\x06\x05\x90\x04\x01!"), entry(3, &[], b"hello\n")];
        [b"PACK\0\0\0\x02\0\0\0\x02", &entries.concat()[..], &[0; 20]].concat()
    }

    #[test]
    fn a_delta_may_come_before_its_base() {
        let objects = read(&pack()).unwrap();
        let mut contents: Vec<_> = objects.0.values().map(|(_, content)| content.record("").unwrap()).collect();
        contents.sort();
        assert_eq!(contents, [&b"hell!"[..], b"hello\n"]);
    }

    #[test]
    fn a_damaged_pack_never_yields_other_content_under_a_known_name() {
        let (whole, mut random) = (read(&pack()).unwrap(), fastrand::Rng::with_seed(1));
        for _ in 0..500 {
            let mut bytes = pack();
            let position = random.usize(..bytes.len());
            bytes[position] = random.u8(..);
            for (id, (kind, content)) in read(&bytes).map(|objects| objects.0).unwrap_or_default() {
                let known = whole.get(&id, kind).map(|known| known.record("").unwrap());
                assert!(known.is_none_or(|known| known == content.record("").unwrap()));
            }
        }
    }
}
