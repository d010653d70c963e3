//! Git's protocol over SSH.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use reqwest::Url;
use russh::client::{self, Handle, Msg};
use russh::keys::{Algorithm, PrivateKeyWithHashAlg, PublicKeyOrCertificate, decode_secret_key};
use russh::{Channel, ChannelMsg, Preferred, kex, mac};
use tokio::runtime::Runtime;

use super::known_hosts::Trusted;
use super::packets::FLUSH;
use super::protocol::Transport;
use crate::access::timed_out;
use crate::http::{LONGEST_SILENCE, decoded};
use crate::{Access, Error, Fault};

const LONGEST_COMPLAINT: usize = 4_000;

pub(super) struct Ssh {
    channel: Channel<Msg>,
    session: Handle<Trusted>,
    unread: Cursor<Vec<u8>>,
    /// The command's standard error.
    complaint: Vec<u8>,
    access: Access,
    /// Runs the session, whenever we wait for it.
    runtime: Runtime,
}

impl client::Handler for Trusted {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(self.accepts(shown))
    }
}

impl From<russh::Error> for Error {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::UnknownKey => Fault::Login.because("the server's key is not the one in known_hosts"),
            error => Fault::Transfer.because(format_args!("SSH: {error}")),
        }
    }
}

fn wait<T>(runtime: &Runtime, access: &Access, step: impl Future<Output = T>) -> Result<T, Error> {
    let patience = access.time_left()?.unwrap_or(LONGEST_SILENCE);
    runtime.block_on(async { tokio::time::timeout(patience, step).await }).map_err(|_| timed_out())
}

impl Ssh {
    pub fn connect(url: &Url, access: &Access) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (session, channel) = wait(&runtime, access, start(url, access))??;
        Ok(Self { channel, session, unread: Cursor::default(), complaint: Vec::new(), access: access.clone(), runtime })
    }
}

async fn start(url: &Url, access: &Access) -> Result<(Handle<Trusted>, Channel<Msg>), Error> {
    let ours = access.ssh.as_ref().ok_or_else(|| Fault::Login.because("SSH needs an identity and known_hosts"))?;
    let key = decode_secret_key(ours.private_key.trim(), ours.passphrase.as_deref())
        .map_err(|_| Fault::Login.because("the identity is not a private key, or its password is wrong or missing"))?;
    let (host, port) = (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.port().unwrap_or(22));
    let trusted = Trusted::read(&ours.known_hosts, host, port)?;
    let config = client::Config { nodelay: true, preferred: algorithms(&trusted), ..Default::default() };
    let mut session = match &access.proxy {
        Some(proxy) => client::connect_stream(Arc::new(config), proxy.connect((host, port)).await?, trusted).await?,
        None => client::connect(Arc::new(config), (host, port), trusted).await?,
    };

    let hash = if key.algorithm().is_rsa() { session.best_supported_rsa_hash().await?.flatten() } else { None };
    let user = if url.username().is_empty() { "git".to_owned() } else { decoded(url.username()) };
    if !session.authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?.success() {
        return Err(Fault::Login.because("the server does not accept the identity"));
    }
    let channel = session.channel_open_session().await?;
    channel.set_env(false, "GIT_PROTOCOL", "version=2").await?;
    channel.exec(true, command(url)).await?;
    Ok((session, channel))
}

/// The library's own, and after them the others that Flux accepts.
fn algorithms(trusted: &Trusted) -> Preferred {
    let mut preferred = Preferred::default();
    let exchanges = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G14_SHA1];
    preferred.kex.to_mut().extend(exchanges);
    preferred.mac.to_mut().push(mac::HMAC_SHA1);
    // A server has keys of several kinds, and must show one of a kind that we know.
    let is_known = |kind: &Algorithm| {
        trusted.keys.iter().any(|key| key.algorithm() == *kind || (key.algorithm().is_rsa() && kind.clone().is_rsa()))
    };
    preferred.key.to_mut().sort_by_key(|kind| !is_known(kind));
    if !trusted.authorities.is_empty() {
        preferred.host_key_certificates = preferred.key.clone();
    }
    preferred
}

/// The server hands it to a shell.
fn command(url: &Url) -> String {
    let path = decoded(url.path());
    let path = path.strip_prefix('/').filter(|path| path.starts_with('~')).unwrap_or(&path);
    format!("git-upload-pack '{}'", path.replace('\'', r"'\''").replace('!', r"'\!'"))
}

impl Read for Ssh {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.unread.read(buffer)? {
                0 if !buffer.is_empty() => {}
                count => return Ok(count),
            }
            match wait(&self.runtime, &self.access, self.channel.wait())? {
                Some(ChannelMsg::Data { data }) => self.unread = Cursor::new(data.to_vec()),
                Some(ChannelMsg::ExtendedData { data, .. }) if self.complaint.len() < LONGEST_COMPLAINT => {
                    self.complaint.extend_from_slice(&data);
                }
                None | Some(ChannelMsg::Close | ChannelMsg::Failure) if self.complaint.is_empty() => return Ok(0),
                None | Some(ChannelMsg::Close | ChannelMsg::Failure) => {
                    let said = self.access.quote(&String::from_utf8_lossy(&self.complaint));
                    return Err(Fault::Transfer.because(format_args!("the server says: {said}")).into());
                }
                Some(_) => {}
            }
        }
    }
}

impl Transport for Ssh {
    fn greeting(&mut self) -> Result<Box<dyn Read + '_>, Error> {
        Ok(Box::new(self))
    }

    fn ask(&mut self, request: String) -> Result<Box<dyn Read + '_>, Error> {
        wait(&self.runtime, &self.access, self.channel.data_bytes(request))??;
        Ok(Box::new(self))
    }
}

/// Takes leave, or the server would log an error at every poll.
impl Drop for Ssh {
    fn drop(&mut self) {
        let leave = async {
            self.channel.data_bytes(FLUSH).await.ok();
            self.session.disconnect(russh::Disconnect::ByApplication, "", "").await.ok();
            (&mut self.session).await.ok();
        };
        self.runtime.block_on(async { tokio::time::timeout(std::time::Duration::from_millis(200), leave).await.ok() });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_one_word_of_the_command() {
        let command = |url: &str| super::command(&url.parse().unwrap());
        assert_eq!(command("ssh://a.test/b%20c';d"), r"git-upload-pack '/b c'\'';d'");
        assert_eq!(command("ssh://a.test/~me/b"), "git-upload-pack '~me/b'");
    }
}
