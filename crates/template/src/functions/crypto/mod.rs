//! Password hashes, private keys and AES.

pub(super) mod certificate;
pub(super) mod key;
mod master_password;

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;

use super::{Context, Function, Outcome, function};
use crate::Param::Text;
use crate::go::binary_text;
use crate::{Args, Fault, IntType, Param};

const STEPS_PER_QUICK_KEY: usize = 5000;
const BCRYPT_COST: u32 = 10;
const BCRYPT_LEAST_COST: u32 = 4;
const BCRYPT_MOST_COST: u32 = 12;
const BCRYPT_MAX_BYTES: usize = 72;
const BLOCK_BYTES: usize = 16;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["bcrypt"], &[Text], |cx, args| Ok(bcrypt(cx, args, args.text(0))?.into())),
    function(&["htpasswd"], &[Text, Text], |cx, args| {
        cx.budget.copy(args.text(0).len())?;
        if args.text(0).contains(&b':') {
            return Ok([b"invalid username: ", args.text(0)].concat().into());
        }
        Ok([args.text(0), b":", bcrypt(cx, args, args.text(1))?.as_bytes()].concat().into())
    }),
    function(&["genPrivateKey"], &[Text], |cx, args| {
        cx.budget.copy(args.text(0).len())?;
        let Some(algorithm) = key::Algorithm::named(args.text(0)) else {
            return Ok([b"Unknown type ", args.text(0)].concat().into());
        };
        cx.budget.spend(STEPS_PER_QUICK_KEY)?;
        Ok(cx
            .draw_slowly("genPrivateKey", args.all(), algorithm.work(), |_| true, |chance| algorithm.generate(chance))?
            .into())
    }),
    function(&["derivePassword"], &[Param::Integer(IntType::Uint32), Text, Text, Text, Text], master_password::derive),
    function(&["encryptAES"], &[Text, Text], encrypt),
    function(&["decryptAES"], &[Text, Text], decrypt),
];

fn bcrypt(cx: &mut Context, args: Args, password: &[u8]) -> Result<String, Fault> {
    if password.len() > BCRYPT_MAX_BYTES {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".into());
    }
    let fits = |hash: &str| {
        // A hash names its own cost, which could otherwise keep a render busy for days.
        let is_quick = hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| parts.get_cost() <= BCRYPT_MOST_COST);
        is_quick && bcrypt::verify(password, hash).unwrap_or(false)
    };
    cx.draw_slowly("bcrypt", args.all(), 1, fits, |chance| {
        let salt = chance.bytes(16)?;
        let cost = if chance.stands_in { BCRYPT_LEAST_COST } else { BCRYPT_COST };
        let hash = bcrypt::hash_with_salt(password, cost, std::array::from_fn(|at| salt[at]));
        Ok(hash.map_err(|error| Fault::invalid(error.to_string()))?.format_for_version(bcrypt::Version::TwoA))
    })
}

/// The password itself is the key, cut or filled with zeros.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    UnboundCipherKey::new(&AES_256, &std::array::from_fn::<u8, 32, _>(|at| password.get(at).copied().unwrap_or(0)))
}

fn encrypt(cx: &mut Context, args: Args) -> Outcome {
    if args.text(1).is_empty() {
        return Ok("".into());
    }
    let fits = |text: &str| decrypted(args.text(0), text.as_bytes()).is_some_and(|plain| plain == args.text(1));
    let drawn = cx.draw_slowly("encryptAES", args.all(), 0, fits, |chance| {
        let padding = BLOCK_BYTES - args.text(1).len() % BLOCK_BYTES;
        let mut message = [&chance.bytes(BLOCK_BYTES)?, args.text(1), &vec![padding as u8; padding]].concat();
        let (vector, blocks) = message.split_at_mut(BLOCK_BYTES);
        let mut encrypt = || {
            EncryptingKey::cbc(aes_key(args.text(0))?)?
                .less_safe_encrypt(blocks, EncryptionContext::Iv128((&*vector).try_into()?))
        };
        encrypt().map_err(|_| Fault::invalid("encryption failed"))?;
        Ok(binary_text::base64(&message))
    })?;
    Ok(drawn.into())
}

/// Sprig trusts the last byte to count the padding, so a wrong password may give nonsense instead of an error.
fn decrypt(cx: &mut Context, args: Args) -> Outcome {
    if args.text(1).is_empty() {
        return Ok("".into());
    }
    cx.budget.spend(32 + args.text(1).len() / 4)?;
    let plain = decrypted(args.text(0), args.text(1));
    plain.map(|plain| plain[..].into()).ok_or_else(|| Fault::invalid("the text was not encrypted with this password"))
}

fn decrypted(password: &[u8], text: &[u8]) -> Option<Vec<u8>> {
    let mut message = binary_text::decode_base64(text).ok()?;
    let (vector, blocks) = message.split_at_mut_checked(BLOCK_BYTES)?;
    let vector = DecryptionContext::Iv128((&*vector).try_into().ok()?);
    let padded = DecryptingKey::cbc(aes_key(password).ok()?).ok()?.decrypt(blocks, vector).ok()?;
    Some(padded[..padded.len().checked_sub((*padded.last()?).into())?].to_vec())
}
