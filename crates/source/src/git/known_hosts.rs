//! Which keys and certificates a `known_hosts` file trusts for a server.

use aws_lc_rs::hmac;
use opwright_chart::Glob;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PublicKeyOrCertificate};

use crate::{Error, Fault};

/// What vouches for one server.
pub(super) struct Trusted {
    host: String,
    pub keys: Vec<KeyData>,
    pub authorities: Vec<KeyData>,
    revoked: Vec<KeyData>,
}

impl Trusted {
    /// Lines that cannot be read are passed over, as OpenSSH does.
    pub fn read(known_hosts: &str, host: &str, port: u16) -> Result<Self, Error> {
        let host = host.to_ascii_lowercase();
        // The last spelling is Go's alone.
        let plain = (port == 22).then(|| host.clone());
        let names = Vec::from_iter(plain.into_iter().chain([format!("[{host}]:{port}"), format!("{host}:{port}")]));
        let lines =
            known_hosts.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('#'));
        let entries = lines.filter_map(|line| line.parse::<Entry>().ok());
        let entries = Vec::from_iter(entries.filter(|entry| covers(entry.host_patterns(), &names)));
        let marked = |marker| {
            let marked = entries.iter().filter(move |entry| entry.marker().copied() == marker);
            marked.map(|entry| entry.public_key().key_data().clone())
        };
        let revoked = Vec::from_iter(marked(Some(Marker::Revoked)));
        let [keys, authorities] = [None, Some(Marker::CertAuthority)]
            .map(|marker| Vec::from_iter(marked(marker).filter(|key| !revoked.contains(key))));
        if keys.is_empty() && authorities.is_empty() {
            return Err(Fault::Login.because(format_args!("known_hosts has no key for {}", names[0])));
        }
        Ok(Self { host, keys, authorities, revoked })
    }

    pub fn accepts(&self, shown: &PublicKeyOrCertificate) -> bool {
        match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.keys.contains(key.key_data()),
            PublicKeyOrCertificate::Certificate(certificate) => {
                self.keys.contains(certificate.public_key()) || self.is_valid(certificate)
            }
        }
    }

    fn is_valid(&self, certificate: &Certificate) -> bool {
        let authorities = Vec::from_iter(self.authorities.iter().map(|key| key.fingerprint(HashAlg::Sha256)));
        let names = certificate.valid_principals();
        certificate.validate(&authorities).is_ok()
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && (names.is_empty() || names.iter().any(|name| name.eq_ignore_ascii_case(&self.host)))
            && !self.revoked.contains(certificate.public_key())
    }
}

fn covers(patterns: &HostPatterns, names: &[String]) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
            names.iter().any(|name| hmac::verify(&key, name.as_bytes(), hash).is_ok())
        }
        HostPatterns::Patterns(patterns) => {
            let matches = |pattern: &str| {
                let pattern = pattern.to_ascii_lowercase().replace('[', r"\[").replace(']', r"\]");
                Glob::shell(&pattern).is_some_and(|glob| names.iter().any(|name| glob.matches(name)))
            };
            patterns.iter().any(|pattern| matches(pattern))
                && !patterns.iter().any(|pattern| pattern.strip_prefix('!').is_some_and(matches))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_for_its_own_hosts_and_port_unless_it_is_revoked() {
        let key = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43));
        let file = format!("# note\njunk\n*.a.test,!x.a.test {key}\r\n[b.test]:2222 {key}\n@revoked y.a.test {key}\n");
        let hosts =
            [("w.a.test", 22), ("b.test", 2222), ("x.a.test", 22), ("y.a.test", 22), ("b.test", 22), ("w.a.test", 23)];
        let trusted = hosts.map(|(host, port)| Trusted::read(&file, host, port).is_ok());
        assert_eq!(trusted, [true, true, false, false, false, false]);
    }
}
