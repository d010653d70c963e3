//! `derivePassword`, which is version 3 of the Master Password algorithm.

use aws_lc_rs::hmac;

use crate::functions::{Context, Outcome};
use crate::{Args, Fault};

const SCOPE: &[u8] = b"com.lyndir.masterpassword";
/// The hash takes about as long as this many RSA keys.
const KEY_WORK: u32 = 3;

/// The algorithm's patterns for each kind of password. A letter stands for a class of characters.
fn patterns(kind: &[u8]) -> Option<&'static str> {
    Some(match kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno CvcvnoCvccCvcv \
             CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv \
             CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return None,
    })
}

fn class(letter: u8) -> &'static [u8] {
    match letter {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'v' => b"aeiou",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}

fn scoped(text: &[u8]) -> Vec<u8> {
    [SCOPE, &(text.len() as u32).to_be_bytes(), text].concat()
}

pub(super) fn derive(cx: &mut Context, args: Args) -> Outcome {
    let (counter, kind, password, user, site) =
        (args.int(0) as u32, args.text(1), args.text(2), args.text(3), args.text(4));
    cx.budget.scan(kind.len() + password.len() + user.len() + site.len())?;
    let Some(patterns) = patterns(kind) else { return Ok([b"cannot find password template ", kind].concat().into()) };
    cx.budget.spend_key_work(KEY_WORK)?;
    let rounds_log2 = if cx.wants_stand_in(KEY_WORK) { 1 } else { 15 };
    let mut key = [0; 64];
    let derived = scrypt::Params::new(rounds_log2, 8, 2)
        .ok()
        .and_then(|cost| scrypt::scrypt(password, &scoped(user), &cost, &mut key).ok());
    derived.ok_or_else(|| Fault::invalid("failed to derive password"))?;
    let seed =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &[scoped(site), counter.to_be_bytes().into()].concat());
    let seed = seed.as_ref();
    let patterns: Vec<&str> = patterns.split(' ').collect();
    let classes = patterns[usize::from(seed[0]) % patterns.len()].bytes().map(class);
    Ok(classes.zip(&seed[1..]).map(|(class, byte)| class[usize::from(*byte) % class.len()]).collect::<Vec<u8>>().into())
}
