//! Hexadecimal, base64 and base32. The decoders report the offset that Go names in its error.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const BASE32_ALPHABET: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

pub(crate) fn hex_pair(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().copied().flat_map(hex_pair).map(char::from).collect()
}

pub(crate) fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

/// Collects groups of bits into bytes, dropping those left over.
#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    pending: u32,
    count: u32,
}

impl Bits {
    fn push(&mut self, value: u8, width: u32) {
        self.pending = self.pending << width | u32::from(value);
        self.count += width;
        if self.count >= 8 {
            self.count -= 8;
            self.bytes.push((self.pending >> self.count) as u8);
        }
    }
}

fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Line breaks are skipped, padding is required, and spare bits need not be zero.
pub(crate) fn decode_base64(text: &[u8]) -> Result<Vec<u8>, usize> {
    let mut bits = Bits::default();
    let mut symbols = text.iter().copied().enumerate().filter(|(_, byte)| !is_line_break(*byte));
    let mut in_group = 0;
    while let Some((at, byte)) = symbols.next() {
        let value = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            b'=' if in_group >= 2 => {
                if in_group == 2 {
                    let (at, second) = symbols.next().ok_or(text.len())?;
                    if second != b'=' {
                        return Err(at - 1);
                    }
                }
                return symbols.next().map_or(Ok(bits.bytes), |(at, _)| Err(at));
            }
            _ => return Err(at),
        };
        bits.push(value, 6);
        in_group = (in_group + 1) % 4;
    }
    if in_group == 0 { Ok(bits.bytes) } else { Err(text.len() - in_group) }
}

pub(crate) fn base32(bytes: &[u8]) -> Vec<u8> {
    let encode_group = |group: &[u8]| {
        let bits = (0..5).fold(0u64, |bits, at| bits << 8 | u64::from(group.get(at).copied().unwrap_or(0)));
        let symbols = (group.len() * 8).div_ceil(5);
        (0..8).map(move |at| if at < symbols { BASE32_ALPHABET[(bits >> (35 - 5 * at) & 31) as usize] } else { b'=' })
    };
    bytes.chunks(5).flat_map(encode_group).collect()
}

/// Offsets count the text without its line breaks.
pub(crate) fn decode_base32(text: &[u8]) -> Result<Vec<u8>, usize> {
    let symbols: Vec<u8> = text.iter().copied().filter(|byte| !is_line_break(*byte)).collect();
    let mut bits = Bits::default();
    for (at, byte) in symbols.iter().copied().enumerate() {
        let (in_group, after) = (at % 8, &symbols[at + 1..]);
        let value = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'2'..=b'7' => byte - b'2' + 26,
            b'=' if in_group >= 2 && after.len() < 8 => {
                let padding = after.get(..7 - in_group).ok_or(symbols.len())?;
                return match padding.iter().position(|byte| *byte != b'=') {
                    Some(offset) => Err(at + offset),
                    None if matches!(in_group, 3 | 6) => Err(at),
                    None => Ok(bits.bytes),
                };
            }
            _ => return Err(at),
        };
        bits.push(value, 5);
    }
    if symbols.len().is_multiple_of(8) { Ok(bits.bytes) } else { Err(symbols.len() / 8 * 8) }
}
