use serde_json::Value as Json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::*;

struct NoCluster;

impl Reviewer for NoCluster {
    fn post<'a>(&'a self, _: &'a str, _: Json) -> Review<'a> {
        Box::pin(async { Err("no cluster".to_owned()) })
    }
}

fn on_loopback() -> ServerSettings {
    ServerSettings { probe_address: "127.0.0.1:0".into(), metrics_address: "127.0.0.1:0".into(), ..Default::default() }
}

async fn metrics_server(settings: &ServerSettings) -> SocketAddr {
    serve_metrics(settings, Arc::default(), Arc::new(NoCluster)).await.unwrap().unwrap()
}

async fn exchange(mut stream: impl AsyncRead + AsyncWrite + Unpin, path: &str, headers: &str) -> (u16, String) {
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

async fn get(address: SocketAddr, path: &str) -> (u16, String) {
    exchange(TcpStream::connect(address).await.unwrap(), path, "").await
}

#[tokio::test]
async fn both_probes_pass_in_every_spelling() {
    let address = serve_probes(&on_loopback()).await.unwrap().unwrap();
    for path in ["/healthz", "/readyz", "/readyz/", "/healthz/healthz", "/readyz?exclude=x"] {
        assert_eq!(get(address, path).await, (200, "ok".into()), "{path}");
    }
    assert_eq!(get(address, "/readyz?verbose").await, (200, "[+]readyz ok\nreadyz check passed\n".into()));
    assert_eq!(get(address, "/metrics").await.0, 404);
}

#[tokio::test]
async fn idle_clients_do_not_lock_a_probe_out() {
    let address = serve_probes(&on_loopback()).await.unwrap().unwrap();
    let mut idle = Vec::new();
    for _ in 0..listener::MAX_CONNECTIONS {
        idle.push(TcpStream::connect(address).await.unwrap());
    }
    assert_eq!(get(address, "/healthz").await.0, 200);
    assert_eq!(idle[0].read(&mut [0]).await.unwrap(), 0, "the oldest connection is closed");
}

#[tokio::test]
async fn zero_turns_a_server_off_and_a_bad_address_is_named() {
    assert_eq!(serve_probes(&ServerSettings::default()).await.unwrap(), None);
    let error = serve_probes(&ServerSettings { probe_address: "8081".into(), ..on_loopback() }).await.unwrap_err();
    assert!(error.to_string().starts_with("cannot serve health probes on `8081`"), "{error}");
}

#[tokio::test]
async fn guarded_metrics_are_withheld_when_nobody_can_vouch() {
    assert!(get(metrics_server(&on_loopback()).await, "/metrics").await.1.contains("helm_operator_build_info"));
    let guarded = metrics_server(&ServerSettings { metrics_require_rbac: true, ..on_loopback() }).await;
    assert_eq!(get(guarded, "/metrics").await.0, 401);
    let stream = TcpStream::connect(guarded).await.unwrap();
    assert_eq!(exchange(stream, "/metrics", "Authorization: Bearer token\r\n").await.0, 500);
}

#[tokio::test]
async fn a_certificate_mounted_later_replaces_the_self_signed_one() {
    let folder = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(made.cert.der().clone()).unwrap();
    let client = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let mut client =
        client.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    client.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let connector = TlsConnector::from(Arc::new(client));
    let connect = async |address| {
        connector.connect("localhost".try_into().unwrap(), TcpStream::connect(address).await.unwrap()).await
    };
    let settings =
        ServerSettings { metrics_secure: true, metrics_cert_dir: Some(folder.path().into()), ..on_loopback() };
    let address = metrics_server(&settings).await;
    assert!(connect(address).await.unwrap_err().to_string().contains("invalid peer certificate"));

    std::fs::write(folder.path().join("tls.crt"), made.cert.pem()).unwrap();
    std::fs::write(folder.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
    assert_eq!(exchange(connect(address).await.unwrap(), "/metrics", "").await.0, 200);

    let with_http2 = metrics_server(&ServerSettings { enable_http2: true, ..settings }).await;
    assert_eq!(connect(with_http2).await.unwrap().get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
}
