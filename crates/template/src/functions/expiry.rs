//! What Opwright adds to Helm's functions, so that a chart can renew certificates and tokens.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use x509_parser::extensions::GeneralName;
use x509_parser::x509::X509Name;

use super::crypto::certificate::parse_certificate;
use super::{Context, Function, Outcome, function};
use crate::Param::{Dict, Integer, Text};
use crate::chance::Chance;
use crate::go::duration::SECOND;
use crate::go::json::{self, Layout};
use crate::{Args, IntType, Map, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["hasPassed"], &[Integer(IntType::Int64)], |cx, args| Ok(cx.lookup.has_passed(args.int(0)).into())),
    function(&["readCert"], &[Text], |cx, args| {
        cx.budget.spend(args.text(0).len())?;
        Ok(read_certificate(args.text(0)).unwrap_or_else(|| Map::new().into()))
    }),
    function(&["genJWT"], &[Dict, Text, Integer(IntType::Int64)], issue_token),
];

fn read_certificate(text: &[u8]) -> Option<Value> {
    let der = parse_certificate(text).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
    let common_name = |name: &X509Name| name.iter_common_name().find_map(|part| part.as_str().ok().map(String::from));
    let listed = certificate.subject_alternative_name().ok()?;
    let names = listed.iter().flat_map(|listed| &listed.value.general_names);
    let hosts = names.filter_map(|name| if let GeneralName::DNSName(host) = name { Some(*host) } else { None });
    Some(Value::from_json(&json!({
        "commonName": common_name(certificate.subject()).unwrap_or_default(),
        "issuer": common_name(certificate.issuer()).unwrap_or_default(),
        "dnsNames": hosts.collect::<Vec<_>>(),
        "notBefore": certificate.validity().not_before.timestamp(),
        "notAfter": certificate.validity().not_after.timestamp(),
    })))
}

/// It is a draw, as it holds the time. No token from elsewhere may stand in for it: the chart asks in order to get a new one.
fn issue_token(cx: &mut Context, args: Args) -> Outcome {
    let size = json::encode(&mut cx.budget, args.value(0), Layout::Raw)?.len();
    cx.budget.spend(size + args.text(1).len())?;
    let mut claims = args.value(0).to_json()?;
    let sign = |chance: &mut Chance| {
        let now = (chance.clock() / i128::from(SECOND)) as i64;
        (claims["iat"], claims["nbf"]) = (now.into(), now.into());
        if args.int(2) != 0 {
            claims["exp"] = now.saturating_add(args.int(2)).into();
        }
        let parts =
            [json!({"alg": "HS256", "typ": "JWT"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = parts.join(".");
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, args.text(1)), signed.as_bytes());
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    };
    Ok(cx.draw_slowly("genJWT", args.all(), 0, |_| false, sign)?.into())
}
