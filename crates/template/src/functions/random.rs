//! Random strings and numbers, which are recorded on the tape.

use super::{Context, Function, Outcome, function};
use crate::Param::Text;
use crate::chance::Chance;
use crate::go::{binary_text, utf8};
use crate::{Args, Fault, Param, Value};

const INT: Param = Param::INT;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["randAlphaNum"], &[INT], |cx, args| characters(cx, "randAlphaNum", args, u8::is_ascii_alphanumeric)),
    function(&["randAlpha"], &[INT], |cx, args| characters(cx, "randAlpha", args, u8::is_ascii_alphabetic)),
    function(&["randNumeric"], &[INT], |cx, args| characters(cx, "randNumeric", args, u8::is_ascii_digit)),
    function(&["randAscii"], &[INT], |cx, args| characters(cx, "randAscii", args, |byte| matches!(byte, b' '..=b'~'))),
    function(&["randBytes"], &[INT], |cx, args| {
        let count = usize::try_from(args.int(0)).map_err(|_| Fault::invalid("the count is negative"))?;
        cx.budget.reserve_text(count)?;
        cx.budget.scan(count)?;
        Ok(cx.draw("randBytes", args.all(), |chance| Ok(binary_text::base64(&chance.bytes(count)?)))?.into())
    }),
    function(&["randInt"], &[INT, INT], |cx, args| {
        let span = u64::try_from(args.int(1).wrapping_sub(args.int(0))).ok().filter(|span| *span > 0);
        let span = span.ok_or_else(|| Fault::invalid("the maximum must be greater than the minimum"))?;
        let offset = cx.draw_number("randInt", args.all(), |chance| Ok(below(span, &chance.bytes(16)?).into()))?;
        Ok(Value::int(args.int(0).wrapping_add(offset as i64)))
    }),
    function(&["uuidv4"], &[], |cx, _| Ok(cx.draw("uuidv4", &[], uuid)?.into())),
    function(&["shuffle"], &[Text], shuffle),
];

/// A number below `bound`. With many more random bits than it has, each is as likely as makes no difference.
fn below(bound: u64, random: &[u8]) -> u64 {
    (random.iter().fold(0u128, |bits, byte| bits << 8 | u128::from(*byte)) % u128::from(bound)) as u64
}

fn characters(cx: &mut Context, name: &str, args: Args, is_allowed: fn(&u8) -> bool) -> Outcome {
    let count = usize::try_from(args.int(0)).unwrap_or(0);
    cx.budget.reserve_text(count)?;
    cx.budget.spend(2 * count)?;
    let drawn = cx.draw(name, args.all(), |chance| {
        let mut text = String::with_capacity(count);
        while text.len() < count {
            let missing = count - text.len();
            text.extend(
                chance
                    .bytes((4 * missing).min(4096))?
                    .into_iter()
                    .map(|byte| byte & 0x7F)
                    .filter(is_allowed)
                    .take(missing)
                    .map(char::from),
            );
        }
        Ok(text)
    })?;
    Ok(drawn.into())
}

fn uuid(chance: &mut Chance) -> Result<String, Fault> {
    let mut bytes = chance.bytes(16)?;
    bytes[6] = bytes[6] & 0x0F | 0x40;
    bytes[8] = bytes[8] & 0x3F | 0x80;
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| binary_text::hex(&bytes[group])).join("-"))
}

fn shuffle(cx: &mut Context, args: Args) -> Outcome {
    const RANDOM_BYTES_EACH: usize = 8;
    cx.budget.reserve_items(args.text(0).len())?;
    cx.budget.spend(2 * args.text(0).len())?;
    let drawn = cx.draw("shuffle", args.all(), |chance| {
        let mut characters: Vec<char> = utf8::chars(args.text(0)).collect();
        for (index, random) in chance.bytes(RANDOM_BYTES_EACH * characters.len())?.chunks(RANDOM_BYTES_EACH).enumerate()
        {
            characters.swap(index, below(index as u64 + 1, random) as usize);
        }
        Ok(characters.into_iter().collect())
    })?;
    Ok(drawn.into())
}
