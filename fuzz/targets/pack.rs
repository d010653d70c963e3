//! Reads any bytes as a Git pack, and archives the files of its commit.
//!
//! Blind changes to a pack rarely survive zlib's checksums, and never the hashes by which objects name each other. So
//! input that does not start with `PACK` describes one: objects with a line `--` between them. The low three bits of
//! an object's first byte are its type, a delta is based on the object before it, and `@` stands for the name of the
//! last object that is not a delta. A commit of the last tree is added at the end.

#![no_main]

use std::io::{self, Read};

use flate2::Compression;
use flate2::read::ZlibEncoder;
use opwright_source::git::check_out_answer;
use sha1_checked::{Digest, Sha1};

const SEPARATOR: &[u8] = b"--\n";
const COMMIT: u8 = 1;
const TREE: u8 = 2;
const OFFSET_DELTA: u8 = 6;
const NAME_DELTA: u8 = 7;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (pack, commit) = if bytes.starts_with(b"PACK") { (bytes.to_vec(), hex(&[0; 20])) } else { build(bytes) };
    // Short packets make objects straddle them.
    let packet = |part: &[u8]| [format!("{:04x}\x01", part.len() + 5).as_bytes(), part].concat();
    let answer: Vec<u8> = pack.chunks(100).flat_map(packet).collect();
    if let Err(error) = check_out_answer(&answer, &commit, &std::env::temp_dir()).and_then(|tree| tree.pack(io::sink()))
    {
        assert!(!error.to_string().is_empty());
    }
});

/// The pack that the input describes, and the name of its commit.
fn build(description: &[u8]) -> (Vec<u8>, String) {
    let mut objects = vec![Vec::new()];
    for line in description.split_inclusive(|byte| *byte == b'\n') {
        match objects.last_mut() {
            Some(object) if line != SEPARATOR => object.extend_from_slice(line),
            _ => objects.push(Vec::new()),
        }
    }
    let (mut pack, mut tree) = (Pack::default(), [0; 20]);
    for (first, content) in objects.iter().filter_map(|object| object.trim_ascii_end().split_first()) {
        let parts: Vec<_> = content.split(|byte| *byte == b'@').collect();
        pack.add(first & 7, &parts.join(&pack.last_id[..]));
        if first & 7 == TREE {
            tree = pack.last_id;
        }
    }
    pack.add(COMMIT, format!("tree {}\n", hex(&tree)).as_bytes());
    let count = (pack.entries.len() as u32).to_be_bytes();
    ([&b"PACK\0\0\0\x02"[..], &count, &pack.entries.concat(), &[0; 20]].concat(), hex(&pack.last_id))
}

#[derive(Default)]
struct Pack {
    entries: Vec<Vec<u8>>,
    last_id: [u8; 20],
}

impl Pack {
    fn add(&mut self, kind: u8, content: &[u8]) {
        // The size always takes three bytes and the distance one, which is enough for inputs of a fuzzer's length.
        let size = content.len();
        let mut entry = vec![0x80 | kind << 4 | (size & 15) as u8, 0x80 | (size >> 4) as u8, (size >> 11) as u8];
        match kind {
            OFFSET_DELTA => entry.push(self.entries.last().map_or(0, Vec::len) as u8),
            NAME_DELTA => entry.extend(self.last_id),
            _ => {
                let name = ["", "commit", "tree", "blob", "tag", ""][usize::from(kind)];
                self.last_id = Sha1::digest([format!("{name} {size}\0").as_bytes(), content].concat()).into();
            }
        }
        ZlibEncoder::new(content, Compression::none()).read_to_end(&mut entry).expect("memory takes any write");
        self.entries.push(entry);
    }
}

fn hex(id: &[u8; 20]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}
