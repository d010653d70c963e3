//! The logins and the ways to a server that Flux's sources accept.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::harness::Case;
use crate::harness::servers::{Answer, ForwardProxy, Sshd, Web};

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

#[test]
fn each_repository_gets_the_login_of_its_own_key_in_a_pull_secret() {
    let (case, web) = (Case::new(&[]), Web::start());
    let teams = ["team-a", "team-b", "public"];
    let layer = crate::harness::servers::archive(&[("file", b"")]);
    teams.iter().for_each(|team| drop(web.push(&format!("{team}/app"), "latest", &[("files", &layer)])));
    web.push_chart("chart", "1.0.0", &[]);
    web.meddle(move |asked| {
        let owner = teams.into_iter().chain(["chart"]).find(|team| asked.path.contains(team))?;
        let is_right = asked.headers.get("authorization") == Some(&basic(&format!("me:{owner}")));
        (!is_right).then(|| Answer::of(401, "").with("www-authenticate", "Basic realm=test"))
    });
    let (port, login) = (web.address.port(), |password: &str| json!({"username": "me", "password": password}));
    let key = |path: &str| format!("{}/{port}/{path}", web.address);
    let own = json!({key("a"): login("wrong"), key("chart"): login("chart"), key("team-a"): login("team-a"), format!("127.0.0.*:{port}"): login("public")});
    case.secret("own", json!({".dockerconfigjson": format!("\u{feff}{}\r\n", json!({"auths": own}))}));
    case.secret("lent", json!({".dockercfg": json!({key("team-b"): login("team-b")}).to_string()}));
    case.object("ServiceAccount", "puller").create(json!({"imagePullSecrets": [{"name": "lent"}]}));
    let _operator = case.flux().start();

    for team in teams {
        let url = format!("{}/{team}/app", web.registry());
        case.source(
            "OCIRepository",
            team,
            json!({"url": url, "secretRef": {"name": "own"}, "serviceAccountName": "puller"}),
        )
        .wait_ready();
    }
    case.source("HelmRepository", "repo", json!({"url": web.registry(), "type": "oci", "secretRef": {"name": "own"}}));
    case.source(
        "HelmChart",
        "chart",
        json!({"sourceRef": {"kind": "HelmRepository", "name": "repo"}, "chart": "chart"}),
    )
    .wait_ready();
}

#[test]
fn a_token_is_asked_for_with_the_scope_of_the_first_challenge_that_can_be_answered() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.push_chart("app", "1.0.0", &[]);
    let challenge = format!(r#"Bearer realm="{}/token",scope="repository:mirrored:pull""#, web.url);
    web.meddle(move |asked| match asked.headers.get("authorization").map(String::as_str) {
        Some("Bearer granted") if !asked.path.starts_with("/token") => None,
        None if asked.path.starts_with("/token?scope=repository%3Amirrored%3Apull&") => {
            Some(Answer::of(200, r#"{"token": "granted"}"#))
        }
        _ => Some(Answer::of(401, "").with("www-authenticate", "Negotiate").with("www-authenticate", &challenge)),
    });
    let config = json!({"auths": {web.address.to_string(): {"registrytoken": "granted"}}});
    case.secret("token", json!({".dockerconfigjson": config.to_string()}));
    let _operator = case.flux().start();
    let source = case.source("OCIRepository", "app", json!({"url": web.registry() + "/app", "ref": {"tag": "1.0.0"}}));
    source.wait_ready();
    source.upgrade(json!({"secretRef": {"name": "token"}}));
    assert_eq!(web.count("/token"), 1);
}

#[test]
fn a_git_token_may_be_the_user_and_the_url_may_name_the_user() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[("file", "")]);
    let _operator = case.flux().start();
    for (name, secret, url, (user, password)) in [
        ("alone", json!({"username": "a-token"}), repo.url.clone(), ("a-token", "")),
        ("split", json!({"password": "word"}), repo.url.replace("://", "://me%40home@"), ("me@home", "word")),
    ] {
        web.require_login(user, password);
        case.secret(name, secret);
        case.source("GitRepository", name, json!({"url": url, "secretRef": {"name": name}})).wait_ready();
    }
}

#[test]
fn ssh_agrees_with_a_server_that_offers_one_key_exchange() {
    let (case, web) = (Case::new(&[]), Web::start());
    let repo = web.git("repo");
    repo.commit(&[("file", "")]);
    let _operator = case.flux().start();
    for (name, more) in [
        ("ecdh-sha2-nistp256", ""),
        ("ecdh-sha2-nistp521", ""),
        ("diffie-hellman-group14-sha1", "Ciphers aes128-ctr\nMACs hmac-sha1"),
    ] {
        let sshd = Sshd::start(&format!("KexAlgorithms {name}\n{more}"));
        case.secret(
            name,
            json!({"identity": sshd.admit(&["-t", "ed25519"]), "known_hosts": sshd.known_host("ed25519")}),
        );
        case.source("GitRepository", name, json!({"url": sshd.url(&repo), "secretRef": {"name": name}})).wait_ready();
    }
}

#[test]
fn ssh_trusts_a_certificate_only_from_a_known_authority_for_this_host_and_time() {
    let (case, web, sshd) = (Case::new(&[]), Web::start(), Sshd::start(""));
    let repo = web.git("repo");
    repo.commit(&[("file", "")]);
    let right = ["-n", "127.0.0.1"];
    let first = sshd.certify(&right);
    let secret = case.secret("ssh", json!({"identity": sshd.admit(&["-t", "ed25519"]), "known_hosts": first}));
    let _operator = case.flux().start();
    let source = case.source("GitRepository", "repo", json!({"url": sshd.url(&repo), "secretRef": {"name": "ssh"}}));
    source.wait_ready();

    let is_trusted = |known_hosts: String| {
        secret.patch(json!({"stringData": {"known_hosts": known_hosts}}));
        source.reconcile();
        source.condition("Ready")["reason"] != "AuthenticationFailed"
    };
    assert!(!is_trusted(sshd.certify(&["-n", "other.test"])));
    assert!(!is_trusted(sshd.certify(&["-n", "127.0.0.1", "-V", "20200101:20200102"])));
    let last = sshd.certify(&right);
    assert!(!is_trusted(first));
    assert!(!is_trusted(format!("{last}@revoked {}", sshd.known_host("ed25519"))));
    assert!(is_trusted(last));
    source.wait_ready();
}

#[test]
fn a_registry_elsewhere_is_spoken_to_without_tls_only_if_it_is_insecure() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.push_chart("app", "1.0.0", &[]);
    // Only the proxy sees the name, so it can be one that is not loopback's.
    let proxy = ForwardProxy::start(web.address.port(), "me:word");
    case.secret("proxy", json!({"address": format!("http://me:word@{}", proxy.address)}));
    let _operator = case.flux().start();
    // Even loopback is elsewhere when a proxy stands between.
    for (name, host) in [("named", "registry.test".to_owned()), ("loopback", web.address.to_string())] {
        let (url, before) = (format!("oci://{host}/{}/app", web.address.port()), (proxy.connections(), web.count("/")));
        let spec = json!({"url": url, "ref": {"tag": "1.0.0"}, "proxySecretRef": {"name": "proxy"}});
        let source = case.source("OCIRepository", name, spec);
        source.wait_condition("FetchFailed", true, &[]);
        assert_eq!((proxy.connections() > before.0, web.count("/")), (true, before.1), "{name}");
        source.upgrade(json!({"insecure": true}));
    }
}

#[test]
fn a_source_goes_through_its_own_proxy_and_never_around_it() {
    let (case, plain, secure, sshd) = (Case::new(&[]), Web::start(), Web::start_secure(), Sshd::start(""));
    let repo = plain.git("repo");
    repo.commit(&[("file", "")]);
    secure.push_chart("app", "0.0.0", &[]);
    case.secret("tls", secure.tls_secret.clone());
    case.secret("ssh", json!({"identity": sshd.admit(&["-t", "ed25519"]), "known_hosts": sshd.known_host("ed25519")}));
    let operator = case.flux().args(&["--log-level=trace"]).start();
    let git = json!({"url": repo.url});
    let oci = json!({"url": secure.registry() + "/app", "ref": {"tag": "0.0.0"}, "certSecretRef": {"name": "tls"}});
    let ssh = json!({"url": sshd.url(&repo), "secretRef": {"name": "ssh"}});
    for (name, scheme, kind, mut spec, port) in [
        ("http-git", "http", "GitRepository", git.clone(), plain.address.port()),
        ("http-oci", "http", "OCIRepository", oci.clone(), secure.address.port()),
        ("socks-git", "socks5", "GitRepository", git, plain.address.port()),
        ("socks-oci", "socks5", "OCIRepository", oci, secure.address.port()),
        ("socks-ssh", "socks5", "GitRepository", ssh, sshd.port),
    ] {
        let proxy = ForwardProxy::start(port, "me:%41/correct-horse");
        let address = format!("{scheme}://{}", proxy.address);
        let secret = case.secret(name, json!({"address": address, "username": "me", "password": "wrong-horse"}));
        spec["proxySecretRef"] = json!({"name": name});
        let source = case.source(kind, name, spec);
        source.wait_condition("FetchFailed", true, &[]);
        secret.patch(json!({"stringData": {"password": "%41/correct-horse"}}));
        source.reconcile();
        source.wait_ready();
        assert!(proxy.connections() > 0, "{name}");
    }

    let (source, secret) = (case.flux_object("v1", "GitRepository", "socks-ssh"), case.object("Secret", "socks-ssh"));
    for (address, cause) in
        [("http://127.0.0.1:1", "only go through a socks5://"), ("ftp://me:a-horse@127.0.0.1", "must start with")]
    {
        secret.patch(json!({"stringData": {"address": address}}));
        source.reconcile();
        source.wait_condition("Ready", false, &["AuthenticationFailed", cause]);
    }
    let told = json!([operator.log(), source.at("/status"), case.list("Event", "")]).to_string();
    assert!(!told.contains("-horse"), "{told}");
}
