//! X.509 certificates for servers, clients and the authorities that sign them.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose, SanType, SerialNumber,
};
use x509_parser::extensions::GeneralName;

use super::key::{self, Algorithm};
use crate::Param::{AnyList, Text};
use crate::budget::check_text;
use crate::functions::context::damaged_tape;
use crate::functions::{Context, Function, Outcome, function};
use crate::go::{binary_text, duration};
use crate::{Args, Choice, Fault, Field, Param, Struct, StructType, Value};

const DAYS: Param = Param::INT;
const AUTHORITY: Param = Param::Struct(&CERTIFICATE);
/// Signing with a large RSA key takes about this long.
const STEPS_PER_SIGNATURE: usize = 100_000;
const CERTIFICATE_END: &str = "-----END CERTIFICATE-----\n";

static CERTIFICATE: StructType = StructType::plain("sprig.certificate", &[Field::new("Cert"), Field::new("Key")]);

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    function(&["genCA"], &[Text, DAYS], authority),
    function(&["genCAWithKey"], &[Text, DAYS, Text], authority),
    function(&["genSelfSignedCert"], &[Text, AnyList, AnyList, DAYS], leaf),
    function(&["genSelfSignedCertWithKey"], &[Text, AnyList, AnyList, DAYS, Text], leaf),
    function(&["genSignedCert"], &[Text, AnyList, AnyList, DAYS, AUTHORITY], leaf),
    function(&["genSignedCertWithKey"], &[Text, AnyList, AnyList, DAYS, AUTHORITY, Text], leaf),
    function(&["buildCustomCert"], &[Text, Text], custom),
];

fn authority(cx: &mut Context, args: Args) -> Outcome {
    let mut params = base_params(args)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    issue(cx, "genCA", args, (params, args.int(1)), &args.all()[2..])
}

fn leaf(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.reserve_items(16 * (args.list(1).len() + args.list(2).len()))?;
    let mut params = base_params(args)?;
    for name in args.list(2).iter() {
        cx.budget.scan(name.as_str().map_or(0, |name| 4 * name.len()))?;
        let name = name.as_str().and_then(|name| name.to_string().try_into().ok());
        params.subject_alt_names.push(SanType::DnsName(
            name.ok_or_else(|| Fault::invalid("an alternate DNS name is not an ASCII string"))?,
        ));
    }
    for address in args.list(1).iter() {
        let address = address.as_str().and_then(|address| address.to_string_lossy().parse::<IpAddr>().ok());
        params
            .subject_alt_names
            .push(SanType::IpAddress(address.ok_or_else(|| Fault::invalid("error parsing ip"))?.to_canonical()));
    }
    issue(cx, "genCert", args, (params, args.int(3)), &args.all()[4..])
}

fn base_params(args: Args) -> Result<CertificateParams, Fault> {
    check_text(3 * args.text(0).len())?;
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    if !args.text(0).is_empty() {
        params.distinguished_name.push(DnType::CommonName, args.str(0).to_string());
    }
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    Ok(params)
}

fn set_validity(params: &mut CertificateParams, now: i128, days: i64) {
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_nanos(now as u64);
    // As in Go, more than 292 years wraps around.
    let validity = days.wrapping_mul(24 * duration::HOUR);
    let length = Duration::from_nanos(validity.unsigned_abs());
    params.not_after = if validity < 0 { params.not_before - length } else { params.not_before + length };
}

/// `signing` holds the authority if another signs, and the subject's key if it is given.
fn issue(
    cx: &mut Context,
    function: &str,
    args: Args,
    (mut params, days): (CertificateParams, i64),
    signing: &[Value],
) -> Outcome {
    let (authority, given_key) = (signing.iter().find_map(Value::as_struct), signing.iter().find_map(Value::as_str));
    cx.budget.spend(STEPS_PER_SIGNATURE)?;
    let work = if given_key.is_some() { 0 } else { Algorithm::Rsa2048.work() };
    let ignores_issuer = matches!(cx.next_choice(), Some(Choice::PreferFromAnyIssuer(_)));
    let signer = authority.filter(|_| !ignores_issuer).map(|authority| Args(authority.values()).text(0));
    let wanted = params.clone();
    let fits = |earlier: &str| is_as_asked(earlier, &wanted, signer, given_key.map(|key| key.as_bytes())) == Some(true);
    let drawn = cx.draw_slowly(function, args.all(), work, fits, |chance| {
        params.serial_number = Some(SerialNumber::from(chance.bytes(16)?));
        set_validity(&mut params, chance.clock(), days);
        let issuer = authority.map(|authority| issuer(Args(authority.values()))).transpose()?;
        let (pair, key_pem) = match given_key {
            Some(given) => key::parse(given)?,
            None => key::parse(Algorithm::Rsa2048.generate(chance)?.as_bytes())?,
        };
        params.use_authority_key_identifier_extension = issuer.is_some();
        let signed = issuer.map_or_else(|| params.self_signed(&pair), |issuer| params.signed_by(&pair, &issuer));
        let signed = signed.map_err(|error| Fault::invalid(format!("error creating certificate: {error}")))?;
        Ok(key::encode_pem("CERTIFICATE", signed.der()) + &key_pem)
    })?;
    let (certificate, key) =
        drawn.split_at(drawn.find(CERTIFICATE_END).ok_or_else(damaged_tape)? + CERTIFICATE_END.len());
    Ok(Struct::new(&CERTIFICATE, vec![certificate.into(), key.into()]).into())
}

/// Whether an earlier certificate, with its key if that follows it, has these names, this signer and this key.
fn is_as_asked(
    earlier: &str,
    wanted: &CertificateParams,
    signer: Option<&[u8]>,
    given_key: Option<&[u8]>,
) -> Option<bool> {
    let (certificate, own_key) = earlier.split_once(CERTIFICATE_END)?;
    let der = parse_certificate([certificate, CERTIFICATE_END].concat().as_bytes()).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
    for key in given_key.into_iter().chain(Some(own_key.as_bytes()).filter(|key| !key.is_empty())) {
        if key::parse(key).ok()?.0.public_key_raw() != &*certificate.public_key().subject_public_key.data {
            return Some(false);
        }
    }
    if let Some(signer) = signer {
        let der = parse_certificate(signer).ok()?;
        certificate.verify_signature(Some(x509_parser::parse_x509_certificate(&der).ok()?.1.public_key())).ok()?;
    }
    let common_name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok());
    let listed = certificate.subject_alternative_name().ok()?;
    let names: Option<HashSet<SanType>> =
        listed.iter().flat_map(|listed| &listed.value.general_names).map(alternative_name).collect();
    Some(
        wanted.distinguished_name.get(&DnType::CommonName) == common_name.map(DnValue::from).as_ref()
            && names? == wanted.subject_alt_names.iter().cloned().collect(),
    )
}

fn alternative_name(name: &GeneralName) -> Option<SanType> {
    match *name {
        GeneralName::DNSName(name) => Some(SanType::DnsName(name.try_into().ok()?)),
        GeneralName::IPAddress(octets) => {
            let short = <[u8; 4]>::try_from(octets).map(IpAddr::from);
            short.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok().map(SanType::IpAddress)
        }
        _ => None,
    }
}

/// The Unix time at which two thirds of the life of the text's first certificate are over. None if it is no
/// certificate, or was never valid.
pub fn renewal_time(text: &str) -> Option<i64> {
    let der = parse_certificate(text.as_bytes()).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
    let (start, end) = (certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp());
    (start < end).then(|| end - (end - start) / 3)
}

fn issuer(authority: Args) -> Result<Issuer<'static, rcgen::KeyPair>, Fault> {
    let certificate = parse_certificate(authority.text(0))?;
    Issuer::from_ca_cert_der(&certificate.into(), key::parse(authority.text(1))?.0)
        .map_err(|error| Fault::invalid(format!("error parsing certificate: {error}")))
}

/// The DER of the first PEM block, if it is a certificate.
pub(in crate::functions) fn parse_certificate(text: &[u8]) -> Result<Vec<u8>, Fault> {
    let block = pem::parse(text).map_err(|_| Fault::invalid("unable to decode certificate"))?;
    x509_parser::parse_x509_certificate(block.contents()).map_err(|_| Fault::invalid("error parsing certificate"))?;
    Ok(block.into_contents())
}

fn custom(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.spend(args.text(0).len() + args.text(1).len())?;
    let certificate =
        binary_text::decode_base64(args.text(0)).map_err(|_| Fault::invalid("unable to decode base64 certificate"))?;
    let key =
        binary_text::decode_base64(args.text(1)).map_err(|_| Fault::invalid("unable to decode base64 private key"))?;
    parse_certificate(&certificate)?;
    if !key::is_key(&key) {
        return Err(Fault::invalid("error parsing private key"));
    }
    Ok(Struct::new(&CERTIFICATE, vec![certificate.into(), key.into()]).into())
}
