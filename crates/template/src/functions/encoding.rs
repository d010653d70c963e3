//! Base64 and base32, hashes, paths and URLs.

use aws_lc_rs::digest;
use sha2::{Digest, Sha256, Sha512};

use super::{Context, Function, Outcome, function};
use crate::Param::{Dict, Text};
use crate::go::url::{self, Url};
use crate::go::{binary_text, path};
use crate::{Args, Fault, Limit, Map, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["b64enc"], &[Text], |cx, args| Ok(binary_text::base64(hashed(cx, args)?).into())),
    function(&["b32enc"], &[Text], |cx, args| Ok(binary_text::base32(scanned(cx, args)?).into())),
    function(&["b64dec"], &[Text], |cx, args| Ok(decoded("base64", binary_text::decode_base64(scanned(cx, args)?)))),
    function(&["b32dec"], &[Text], |cx, args| Ok(decoded("base32", binary_text::decode_base32(scanned(cx, args)?)))),
    function(&["sha1sum"], &[Text], |cx, args| {
        Ok(binary_text::hex(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, hashed(cx, args)?).as_ref()).into())
    }),
    function(&["sha256sum"], &[Text], |cx, args| Ok(binary_text::hex(&Sha256::digest(hashed(cx, args)?)).into())),
    function(&["sha512sum"], &[Text], |cx, args| Ok(binary_text::hex(&Sha512::digest(hashed(cx, args)?)).into())),
    function(&["adler32sum"], &[Text], |cx, args| Ok(adler32(scanned(cx, args)?).to_string().into())),
    function(&["base", "osBase"], &[Text], |cx, args| Ok(path::base(scanned(cx, args)?).into())),
    function(&["dir", "osDir"], &[Text], |cx, args| Ok(path::dir(scanned(cx, args)?).into())),
    function(&["clean", "osClean"], &[Text], |cx, args| Ok(path::clean(scanned(cx, args)?).into())),
    function(&["ext", "osExt"], &[Text], |cx, args| Ok(path::ext(scanned(cx, args)?).into())),
    function(&["isAbs", "osIsAbs"], &[Text], |_, args| Ok(args.text(0).starts_with(b"/").into())),
    function(&["urlParse"], &[Text], parse_url),
    function(&["urlJoin"], &[Dict], join_url),
];

/// The first argument, paid for a byte at a time.
fn scanned<'a>(cx: &mut Context, args: Args<'a>) -> Result<&'a [u8], Limit> {
    cx.budget.scan(8 + args.text(0).len()).map(|()| args.text(0))
}

/// The first argument, paid for at the speed of a hash.
fn hashed<'a>(cx: &mut Context, args: Args<'a>) -> Result<&'a [u8], Limit> {
    cx.budget.spend(16 + args.text(0).len() / 8).map(|()| args.text(0))
}

/// Sprig returns the complaint in place of the text.
fn decoded(encoding: &str, outcome: Result<Vec<u8>, usize>) -> Value {
    outcome.map_or_else(|offset| format!("illegal {encoding} data at input byte {offset}").into(), Value::from)
}

fn adler32(bytes: &[u8]) -> u32 {
    const MODULUS: u32 = 65_521;
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(*byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}

fn parse_url(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.spend(24 + args.text(0).len())?;
    let url = Url::parse(args.text(0)).map_err(|cause| Fault::invalid(format!("unable to parse url: {cause}")))?;
    let parts: [(&str, &[u8]); 8] = [
        ("fragment", &url.fragment),
        ("host", &url.host),
        ("hostname", url.hostname()),
        ("opaque", &url.opaque),
        ("path", &url.path),
        ("query", &url.query),
        ("scheme", &url.scheme),
        ("userinfo", &url.userinfo),
    ];
    Ok(parts.into_iter().map(|(name, part)| (name, part.into())).collect::<Map>().into())
}

fn join_url(cx: &mut Context, args: Args) -> Outcome {
    let mut part = |name: &str| match args.dict(0).get(name) {
        Some(Value::Str(text)) => Ok(cx.budget.spend(4 + text.len()).map(|()| text.to_vec())?),
        Some(other) => Err(Fault::invalid(format!(
            "unable to parse {name} key, must be of type string, but {} found",
            other.kind()
        ))),
        None => Ok(Vec::new()),
    };
    let url = Url {
        scheme: part("scheme")?,
        opaque: part("opaque")?,
        userinfo: url::normalize_userinfo(&part("userinfo")?).map_err(Fault::invalid)?,
        host: part("host")?,
        path: part("path")?,
        query: part("query")?,
        fragment: part("fragment")?,
    };
    Ok(url.to_text().into())
}
