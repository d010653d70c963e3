//! A web server for a folder. It hands Git's requests to `git http-backend` and a registry's to a real one, and can be
//! made to ask for a login, to lie, or to fall silent.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value as Json, json};

use super::{git, registry};
use crate::harness::control_plane;

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    /// With the query.
    pub path: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Answer {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    /// Promises one byte more than it sends, and waits until the client gives up.
    hangs: bool,
}

impl Answer {
    pub fn of(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into(), hangs: false }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn hanging() -> Self {
        Self { hangs: true, ..Self::of(200, "") }
    }
}

type Meddler = Arc<dyn Fn(&mut Asked) -> Option<Answer> + Send + Sync>;

#[derive(Default)]
struct State {
    requests: Vec<Asked>,
    login: Option<String>,
    meddler: Option<Meddler>,
}

pub struct Web {
    pub address: SocketAddr,
    pub url: String,
    /// The keys of a Secret with which a client passes, if this server has TLS.
    pub tls_secret: Json,
    folder: PathBuf,
    state: Arc<Mutex<State>>,
}

impl Web {
    pub fn start() -> Self {
        Self::listen(None, Json::Null)
    }

    /// With TLS, and it wants a certificate from the client too.
    pub fn start_secure() -> Self {
        Self::start_with_tls(true)
    }

    pub fn start_with_tls(wants_certificate: bool) -> Self {
        Self::start_showing(rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap(), wants_certificate)
    }

    /// With a certificate that is its own authority, as from `openssl req -x509`.
    pub fn start_as_authority(wants_certificate: bool) -> Self {
        let mut parameters = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let cert = parameters.self_signed(&signing_key).unwrap();
        Self::start_showing(rcgen::CertifiedKey { cert, signing_key }, wants_certificate)
    }

    fn start_showing(server: rcgen::CertifiedKey<rcgen::KeyPair>, wants_certificate: bool) -> Self {
        let client = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
        let mut trusted = RootCertStore::empty();
        trusted.add(client.cert.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(trusted.into(), provider.clone());
        let verifier = if wants_certificate { verifier } else { verifier.allow_unauthenticated() }.build().unwrap();
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(
                vec![server.cert.der().clone()],
                PrivatePkcs8KeyDer::from(server.signing_key.serialize_der()).into(),
            );
        let secret = json!({"ca.crt": server.cert.pem(), "tls.crt": client.cert.pem(), "tls.key": client.signing_key.serialize_pem()});
        Self::listen(Some(Arc::new(config.unwrap())), secret)
    }

    fn listen(tls: Option<Arc<ServerConfig>>, tls_secret: Json) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let folder = tempfile::tempdir_in(control_plane().process_group().folder()).unwrap().keep();
        let (address, scheme) = (listener.local_addr().unwrap(), if tls.is_some() { "https" } else { "http" });
        let web = Self {
            address,
            url: format!("{scheme}://{address}"),
            tls_secret,
            folder: folder.clone(),
            state: Arc::default(),
        };
        let state = web.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, state, folder) = (tls.clone(), state.clone(), folder.clone());
                thread::spawn(move || match tls {
                    Some(tls) => {
                        converse(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &state, &folder)
                    }
                    None => converse(stream, &state, &folder),
                });
            }
        });
        web
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let (path, partial) = (self.folder.join(path), self.folder.join(".partial"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&partial, content).and_then(|()| fs::rename(partial, path)).unwrap();
    }

    pub fn require_login(&self, user: &str, password: &str) {
        self.state.lock().unwrap().login =
            Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
    }

    /// `meddler` sees each request first, and may change or answer it.
    pub fn meddle(&self, meddler: impl Fn(&mut Asked) -> Option<Answer> + Send + Sync + 'static) {
        self.state.lock().unwrap().meddler = Some(Arc::new(meddler));
    }

    pub fn behave(&self) {
        self.state.lock().unwrap().meddler = None;
    }

    /// How many requests had `part` in their path.
    pub fn count(&self, part: &str) -> usize {
        self.state.lock().unwrap().requests.iter().filter(|asked| asked.path.contains(part)).count()
    }

    /// The same, of one method.
    pub fn count_of(&self, method: &str, part: &str) -> usize {
        let requests = &self.state.lock().unwrap().requests;
        requests.iter().filter(|asked| asked.method == method && asked.path.contains(part)).count()
    }

    pub fn saw_a_login(&self) -> bool {
        self.state.lock().unwrap().requests.iter().any(|asked| asked.headers.contains_key("authorization"))
    }
}

fn converse(stream: impl Read + Write, state: &Mutex<State>, folder: &Path) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    // A client may try TLS first, and would wait for ever for the end of what we take to be a line.
    if !stream.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return Ok(());
    }
    let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(String::from);
    let fields = head.iter().skip(1).filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let mut asked =
        Asked { method: words.next().unwrap_or_default(), path: words.next().unwrap_or_default(), headers, body };

    let (meddler, login) = {
        let mut state = state.lock().unwrap();
        state.requests.push(asked.clone());
        (state.meddler.clone(), state.login.clone())
    };
    let answer = meddler.and_then(|meddle| meddle(&mut asked)).unwrap_or_else(|| match login {
        Some(login) if asked.headers.get("authorization") != Some(&login) => {
            Answer::of(401, "").with("www-authenticate", "Basic realm=\"test\"")
        }
        _ if asked.path.starts_with("/v2/") => registry::answer(&asked),
        _ if asked.path.contains(".git/") => git::answer(&asked, folder),
        _ => fs::read(folder.join(&asked.path[1..])).map_or(Answer::of(404, ""), |content| Answer::of(200, content)),
    });
    let headers: String = answer.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = answer.body.len() + usize::from(answer.hangs);
    let head = format!("HTTP/1.1 {} \r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n", answer.status);
    let body = if asked.method == "HEAD" { &[][..] } else { &answer.body };
    stream.get_mut().write_all(&[head.as_bytes(), body].concat())?;
    stream.get_mut().flush()?;
    io::copy(&mut stream, &mut io::sink()).map(drop)
}
