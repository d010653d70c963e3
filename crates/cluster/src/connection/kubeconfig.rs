//! Reads and merges kubeconfig files. No message quotes a value, since any may be a secret in the wrong place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use opwright_yaml::Node;
use serde_json::{Value as Json, json};

use super::credentials::{Credentials, Login, authorization};
use super::exec::Plugin;
use super::oidc::Provider;
use super::route::{Route, parse_server};
use super::tls::{Pem, Trust};
use super::{Settings, read_file};
use crate::resource::Escaped;

/// Several files as one. The first that has an entry of some name gives all of that entry.
pub(super) struct Kubeconfig(Vec<File>);

struct File {
    path: PathBuf,
    text: String,
    root: Option<Node>,
}

/// A place in a file, which may hold nothing.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    file: &'a File,
    key: &'a str,
    node: Option<&'a Node>,
    /// The node or, if there is none, the nearest around it.
    nearest: Option<&'a Node>,
}

impl Kubeconfig {
    pub fn read(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, String> {
        paths.into_iter().map(|path| File::read(path.as_ref())).collect::<Result<_, _>>().map(Self)
    }

    pub fn has_current_context(&self) -> bool {
        self.current_context().is_some()
    }

    fn current_context(&self) -> Option<Field<'_>> {
        self.0.iter().map(|file| file.root().get("current-context")).find(Field::is_set)
    }

    /// The body of the context, cluster or user with this name.
    pub fn entry<'a>(&'a self, list: &'a str, name: &str) -> Result<Option<Field<'a>>, String> {
        for file in &self.0 {
            for entry in file.root().get(list).items()? {
                if entry.get("name").text()? == name {
                    return Ok(Some(entry.get(list.trim_end_matches('s'))));
                }
            }
        }
        Ok(None)
    }

    pub fn settings(&self, context: Option<&str>) -> Result<Settings, String> {
        let files = self.0.iter().map(|file| file.path.display().to_string()).collect::<Vec<_>>().join(", ");
        let name = match (context, self.current_context()) {
            (Some(name), _) => name,
            (None, Some(current)) => current.text()?,
            (None, None) => return Err(format!("{files}: no current-context is set; give --context")),
        };
        let context = self.entry("contexts", name)?.ok_or_else(|| format!("{files}: there is no context {name:?}"))?;
        let named = context.get("cluster");
        let cluster = self.entry("clusters", named.text()?)?;
        let cluster = cluster.ok_or_else(|| named.error("names none of the clusters"))?;
        let user_name = context.get("user").text()?;
        let user = self.entry("users", user_name)?.unwrap_or(Field { node: None, ..context });

        let trust = trust(cluster)?;
        let certificate = match (user.pem("client-certificate")?, user.pem("client-key")?) {
            (Some(_), None) => return Err(user.error("has a client certificate, but no key")),
            (certificate, key) => certificate.zip(key),
        };
        let wants_tls = trust.authorities.is_some() || trust.is_insecure || certificate.is_some();
        let address = cluster.get("server");
        let (server, uri) = parse_server(address.text()?, wants_tls).map_err(|cause| address.error(&cause))?;
        let proxy = cluster.get("proxy-url");
        let route = match proxy.text()? {
            "" => Route::from_environment(&uri)?,
            url => Route::through(url).map_err(|cause| proxy.error(&cause))?,
        };
        // Credentials never cross a network in the clear.
        let is_local = uri.host().is_some_and(opwright_tls::is_loopback) && matches!(route, Route::Direct);
        let login = if uri.scheme_str() == Some("https") || is_local {
            login(user, user_name, certificate.is_some(), || described(cluster, &trust))?
        } else {
            Login::Anonymous
        };
        let namespace = Some(context.get("namespace").text()?).filter(|name| !name.is_empty()).unwrap_or("default");
        Ok(Settings {
            server,
            route,
            trust,
            credentials: Credentials { login, certificate },
            impersonation: impersonation(user)?,
            namespace: namespace.to_owned(),
        })
    }
}

fn trust(cluster: Field) -> Result<Trust, String> {
    let (insecure, name) = (cluster.get("insecure-skip-tls-verify"), cluster.get("tls-server-name"));
    let authorities = cluster.pem("certificate-authority")?;
    if insecure.flag()? && authorities.is_some() {
        return Err(insecure.error("cannot be set beside a certificate authority"));
    }
    let server_name = name.is_set().then(|| name.text()?.to_owned().try_into().map_err(|_| name.error("is no name")));
    Ok(Trust { authorities, is_insecure: insecure.flag()?, server_name: server_name.transpose()? })
}

fn login(
    user: Field,
    name: &str,
    has_certificate: bool,
    cluster: impl FnOnce() -> Result<Json, String>,
) -> Result<Login, String> {
    let [token, file, username, exec, provider] =
        ["token", "tokenFile", "username", "exec", "auth-provider"].map(|key| user.get(key));
    let bearer = token.is_set().then(|| authorization("Bearer", token.text()?).map_err(|cause| token.error(&cause)));
    let bearer = bearer.transpose()?;
    if username.is_set() && (bearer.is_some() || file.is_set()) {
        return Err(user.error("has both a token and a username"));
    }
    Ok(match bearer {
        None if file.is_set() => Login::TokenFile { path: file.readable_path()?, fallback: None },
        fallback if file.is_set() => Login::TokenFile { path: file.path()?, fallback },
        Some(header) => Login::Fixed(header),
        None if username.is_set() => {
            let pair = format!("{}:{}", username.text()?, user.get("password").text()?);
            Login::Fixed(authorization("Basic", &BASE64_STANDARD.encode(pair))?)
        }
        None if exec.is_set() && !has_certificate => Login::Exec(Plugin::of(exec, cluster)?),
        None if provider.is_set() => match provider.get("name").text()? {
            "oidc" => Login::Oidc(Provider::new(&user.file.path, name)),
            _ => return Err(provider.error("can only be oidc; other providers have become exec plugins")),
        },
        None => Login::Anonymous,
    })
}

/// The cluster as an exec plugin is told of it.
fn described(cluster: Field, trust: &Trust) -> Result<Json, String> {
    let mut described = json!({});
    for key in ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"] {
        if cluster.get(key).is_set() {
            described[key] = cluster.get(key).to_json();
        }
    }
    if let Some(authorities) = &trust.authorities {
        described["certificate-authority-data"] = BASE64_STANDARD.encode(authorities.read()?).into();
    }
    for extension in cluster.get("extensions").items()? {
        if extension.get("name").text()? == "client.authentication.k8s.io/exec" {
            described["config"] = extension.get("extension").to_json();
        }
    }
    Ok(described)
}

fn impersonation(user: Field) -> Result<HeaderMap, String> {
    let mut fields = vec![("user".to_owned(), user.get("as")), ("uid".to_owned(), user.get("as-uid"))];
    fields.extend(user.get("as-groups").items()?.map(|group| ("group".to_owned(), group)));
    let extra = user.get("as-user-extra");
    for entry in extra.node.and_then(Node::as_map).unwrap_or_default() {
        fields.extend(extra.get(&entry.key).items()?.map(|value| (format!("extra-{}", Escaped(&entry.key)), value)));
    }
    let mut headers = HeaderMap::new();
    for (suffix, field) in fields.into_iter().filter(|(_, field)| field.is_set()) {
        let name = HeaderName::try_from(format!("impersonate-{suffix}")).ok();
        let header = name.zip(HeaderValue::from_bytes(field.text()?.as_bytes()).ok());
        let (name, value) = header.ok_or_else(|| field.error("cannot be sent in a header"))?;
        headers.append(name, value);
    }
    Ok(headers)
}

impl File {
    fn read(path: &Path) -> Result<Self, String> {
        let located = |error: opwright_yaml::Error| format!("{}:{}: {}", path.display(), error.line(), error.cause());
        let text = opwright_yaml::decode(&read_file(path)?).map_err(located)?.into_owned();
        let root = opwright_yaml::parse(&text).map_err(located)?.into_iter().find(|root| !root.is_null());
        let file = Self { path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), text, root };
        if file.root.as_ref().is_some_and(|root| root.as_map().is_none()) {
            return Err(file.root().error("must be a map"));
        }
        for list in ["contexts", "clusters", "users"] {
            let mut names = BTreeSet::new();
            for name in file.root().get(list).items()?.map(|entry| entry.get("name")) {
                if !names.insert(name.text()?) {
                    return Err(name.error(&format!("is that of another of the {list}")));
                }
            }
        }
        Ok(file)
    }

    fn root(&self) -> Field<'_> {
        Field { file: self, key: "the file", node: self.root.as_ref(), nearest: self.root.as_ref() }
    }
}

impl<'a> Field<'a> {
    pub fn get(self, key: &'a str) -> Self {
        let node = self.node.and_then(|node| node.get(key)).filter(|node| !node.is_null());
        Self { key, node, nearest: node.or(self.nearest), ..self }
    }

    pub fn is_set(&self) -> bool {
        self.node.is_some_and(|node| node.as_str() != Some(""))
    }

    pub fn error(self, cause: &str) -> String {
        let line = self.nearest.map_or(1, |node| node.span.line(&self.file.text));
        format!("{}:{line}: {} {cause}", self.file.path.display(), self.key)
    }

    pub fn text(self) -> Result<&'a str, String> {
        self.node.map_or(Some(""), Node::as_str).ok_or_else(|| self.error("must be text; put it in quotes"))
    }

    pub fn flag(self) -> Result<bool, String> {
        self.node.map_or(Some(false), Node::as_bool).ok_or_else(|| self.error("must be true or false"))
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self>, String> {
        let items = self.node.map_or(Some(&[][..]), Node::as_list).ok_or_else(|| self.error("must be a list"))?;
        Ok(items.iter().map(move |node| Self { node: Some(node), nearest: Some(node), ..self }))
    }

    /// A relative path starts at the kubeconfig's folder.
    pub fn path(self) -> Result<PathBuf, String> {
        Ok(self.file.path.parent().unwrap_or(Path::new("")).join(self.text()?))
    }

    fn readable_path(self) -> Result<PathBuf, String> {
        let path = self.path()?;
        let opened = std::fs::File::open(&path).map(|_| path);
        opened.map_err(|error| self.error(&format!("names a file that cannot be read: {error}")))
    }

    /// What this map has in base64 under `KEY-data`, or else in the file that `KEY` names.
    pub fn pem(self, key: &str) -> Result<Option<Pem>, String> {
        let data_key = format!("{key}-data");
        let (data, file) = (Field::get(self, &data_key), Field::get(self, key));
        if data.is_set() {
            let decoded = BASE64_STANDARD.decode(data.text()?.replace(['\r', '\n'], ""));
            return Ok(Some(Pem::Data(decoded.map_err(|_| data.error("is not base64"))?)));
        }
        file.is_set().then(|| file.readable_path().map(Pem::File)).transpose()
    }

    fn to_json(self) -> Json {
        self.node.map(Node::to_json).unwrap_or_default()
    }
}
