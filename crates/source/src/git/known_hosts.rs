//! Which keys a `known_hosts` file trusts for a server.

use aws_lc_rs::hmac;
use opwright_chart::Glob;
use russh::keys::PublicKey;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};

use crate::{Error, Fault};

/// Lines that cannot be read are passed over, as OpenSSH does.
pub(super) fn keys_for(known_hosts: &str, host: &str, port: u16) -> Result<Vec<PublicKey>, Error> {
    let host = host.to_ascii_lowercase();
    let with_port = format!("[{host}]:{port}");
    let names = if port == 22 { vec![host, with_port] } else { vec![with_port] };
    let lines = known_hosts.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('#'));
    let entries = lines.filter_map(|line| line.parse::<Entry>().ok());
    let entries: Vec<_> =
        entries.filter(|entry| names.iter().any(|name| covers(entry.host_patterns(), name))).collect();
    let marked = |marker| entries.iter().filter(move |entry| entry.marker().copied() == marker).map(Entry::public_key);
    let is_revoked =
        |key: &PublicKey| marked(Some(Marker::Revoked)).any(|revoked| revoked.key_data() == key.key_data());
    let keys: Vec<_> = marked(None).filter(|key| !is_revoked(key)).cloned().collect();
    if keys.is_empty() {
        return Err(Fault::Login.because(format_args!("known_hosts has no key for {}", names[0])));
    }
    Ok(keys)
}

fn covers(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let matches = |pattern: &str| {
                let pattern = pattern.to_ascii_lowercase().replace('[', r"\[").replace(']', r"\]");
                Glob::shell(&pattern).is_some_and(|glob| glob.matches(name))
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
        let trusted = hosts.map(|(host, port)| keys_for(&file, host, port).is_ok());
        assert_eq!(trusted, [true, true, false, false, false, false]);
    }
}
