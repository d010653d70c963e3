//! Finds an artifact's signatures, in both of the forms that cosign writes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_manifest::{items, text};

use crate::limits::MAX_RECORD_BYTES;
use crate::oci::{Layer, Session};
use crate::{Error, Json};

/// Of each form. Each costs a request or two.
const MOST_SIGNATURES: usize = 100;
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";

pub(super) enum Signature {
    /// Cosign 3's: a Sigstore bundle, which refers to the artifact.
    Bundle(Json),
    /// Cosign 2's: a layer of the manifest that is tagged `sha256-….sig`.
    Simple { payload: Vec<u8>, annotations: BTreeMap<String, String> },
}

/// Whether `is_trusted` accepts one. It is not given those after that.
pub(super) fn any(
    session: &mut Session,
    digest: &str,
    mut is_trusted: impl FnMut(Signature) -> bool,
) -> Result<bool, Error> {
    match any_bundle(session, digest, &mut is_trusted) {
        Ok(true) => Ok(true),
        Err(error) if error.retry_after.is_some() => Err(error),
        // Registries refuse the API for referrers in many ways, and the older form does not need it.
        outcome => Ok(any_simple(session, digest, is_trusted)? || outcome?),
    }
}

fn any_bundle(
    session: &mut Session,
    digest: &str,
    mut is_trusted: impl FnMut(Signature) -> bool,
) -> Result<bool, Error> {
    // A registry without the API for referrers has a list of them under a tag.
    let referrers = match session.find(&format!("referrers/{digest}"))? {
        Some(index) => index,
        None => session.find(&format!("manifests/{}", tag_of(digest)))?.unwrap_or_default(),
    };
    for referrer in items(&referrers["manifests"]).iter().take(MOST_SIGNATURES) {
        let manifest = session.find(&format!("manifests/{}", Layer::of(referrer)?.digest))?.unwrap_or_default();
        let layer = &manifest["layers"][0];
        if text(&layer["mediaType"]).starts_with(BUNDLE_TYPE)
            && is_trusted(Signature::Bundle(serde_json::from_slice(&content_of(session, layer)?).unwrap_or_default()))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn any_simple(
    session: &mut Session,
    digest: &str,
    mut is_trusted: impl FnMut(Signature) -> bool,
) -> Result<bool, Error> {
    let manifest = session.find(&format!("manifests/{}.sig", tag_of(digest)))?.unwrap_or_default();
    // The newest is last.
    for layer in items(&manifest["layers"]).iter().rev().take(MOST_SIGNATURES) {
        let annotations = serde_json::from_value(layer["annotations"].clone()).unwrap_or_default();
        if is_trusted(Signature::Simple { payload: content_of(session, layer)?, annotations }) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn tag_of(digest: &str) -> String {
    digest.replace(':', "-")
}

fn content_of(session: &mut Session, layer: &Json) -> Result<Vec<u8>, Error> {
    let mut content = Vec::new();
    session.copy_layer(&Layer::of(layer)?, MAX_RECORD_BYTES, &mut content).map(|()| content)
}

/// What a signature covers, and its bytes.
pub(super) struct Signed {
    pub message: Vec<u8>,
    pub signature: Vec<u8>,
}

impl Signature {
    /// Fails unless the message names this digest. Without that, a signature could be copied to any other artifact.
    pub fn for_digest(&self, digest: &str) -> Result<Signed, &'static str> {
        let decoded = |text: &str| BASE64_STANDARD.decode(text).map_err(|_| "it is damaged");
        let read = |payload: &[u8]| serde_json::from_slice::<Json>(payload).unwrap_or_default();
        let (is_named, message, signature) = match self {
            Self::Simple { payload, annotations } => {
                let is_named = read(payload)["critical"]["image"]["docker-manifest-digest"] == digest;
                (
                    is_named,
                    payload.clone(),
                    annotations.get("dev.cosignproject.cosign/signature").map_or("", String::as_str),
                )
            }
            Self::Bundle(bundle) => {
                let envelope = &bundle["dsseEnvelope"];
                let payload = decoded(text(&envelope["payload"]))?;
                let names = |subject: &Json| {
                    subject["digest"]["sha256"].as_str().is_some_and(|hex| digest == format!("sha256:{hex}"))
                };
                // DSSE signs the payload together with its type.
                let head = format!("DSSEv1 {} {STATEMENT_TYPE} {} ", STATEMENT_TYPE.len(), payload.len());
                let is_named = items(&read(&payload)["subject"]).iter().any(names);
                (is_named, [head.as_bytes(), &payload].concat(), text(&envelope["signatures"][0]["sig"]))
            }
        };
        if is_named {
            Ok(Signed { message, signature: decoded(signature)? })
        } else {
            Err("it is for another artifact")
        }
    }
}
