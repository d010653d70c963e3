//! From Secrets, with the keys that Flux gives meaning to, to an [`Access`].

use std::fmt::Display;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_manifest::{items, text};
use opwright_source::oci::{Reference, login_at_host, login_in};
use opwright_source::{Access, Login, Proxy, SshKey, login_of_url};
use serde_json::Value as Json;

use super::spec::{FETCH_FAILED, Failure, Named};
use super::work::Work;

pub(super) struct Secret {
    name: String,
    data: Json,
}

pub(super) fn access_for(timeout: Duration) -> Access {
    Access { deadline: Some(Instant::now() + timeout), ..Access::default() }
}

fn unusable(message: impl Display) -> Failure {
    Failure::new(FETCH_FAILED, "AuthenticationFailed", message)
}

impl Work {
    fn existing(&self, kind: &str, name: &str) -> Result<Json, Failure> {
        self.read(kind, name)?
            .ok_or_else(|| unusable(format_args!("the {kind} '{}/{name}' does not exist", self.namespace)))
    }

    pub fn secret(&self, reference: Option<&Named>) -> Result<Option<Secret>, Failure> {
        let Some(Named { name }) = reference.filter(|reference| !reference.name.is_empty()) else { return Ok(None) };
        Ok(Some(Secret {
            name: format!("{}/{name}", self.namespace),
            data: self.existing("Secret", name)?["data"].take(),
        }))
    }

    pub fn proxy(&self, reference: Option<&Named>) -> Result<Option<Proxy>, Failure> {
        let Some(secret) = self.secret(reference)? else { return Ok(None) };
        let address = secret.line("address").ok_or_else(|| secret.lacks("the key address"))?;
        let proxy = Proxy::new(&address, secret.line("username"), secret.line("password"));
        proxy.map(Some).map_err(|error| unusable(format_args!("the address in the Secret '{}': {error}", secret.name)))
    }

    /// The login for a repository, from a source's Secret and the pull secrets of its ServiceAccount, if it names one.
    pub fn pull_login(&self, own: Option<&Named>, account: &str, place: &Reference) -> Result<Option<Login>, Failure> {
        let mut auths = Vec::new();
        if let Some(secret) = self.secret(own)? {
            match (secret.docker_auths()?, secret.login()) {
                (Some(found), _) => auths.push(found),
                (None, Ok(None)) => {}
                (None, login) => return login,
            }
        }
        let account = if account.is_empty() { Json::Null } else { self.existing("ServiceAccount", account)? };
        for listed in items(&account["imagePullSecrets"]) {
            let secret = self.secret(Some(&Named { name: text(&listed["name"]).to_owned() }))?;
            auths.extend(secret.map(|secret| secret.docker_auths()).transpose()?.flatten());
        }
        Ok(login_in(&auths, place))
    }
}

impl Secret {
    fn get(&self, key: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(self.data[key].as_str()?).ok().filter(|bytes| !bytes.is_empty())?;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    pub fn all_ending_in(&self, suffix: &str) -> Vec<String> {
        let keys = self.data.as_object().into_iter().flat_map(|data| data.keys());
        keys.filter(|key| key.ends_with(suffix)).filter_map(|key| self.get(key)).collect()
    }

    pub fn lacks(&self, what: &str) -> Failure {
        unusable(format_args!("the Secret '{}' lacks {what}", self.name))
    }

    /// `echo` and editors leave a line break, which no server expects.
    pub fn line(&self, key: &str) -> Option<String> {
        self.get(key).map(|value| value.trim_end_matches(['\r', '\n']).to_owned())
    }

    /// As in Flux, a token comes first, the URL's login fills in what the Secret lacks, and a user needs no password.
    pub fn git_login(&self, url: &str) -> Result<Option<Login>, Failure> {
        if let Some(token) = self.line("bearerToken") {
            return Ok(Some(Login::Bearer(token)));
        }
        let (url_user, url_password) = login_of_url(url);
        match (self.line("username").or(url_user), self.line("password").or(url_password)) {
            (Some(user), password) => Ok(Some(Login::Password { user, password: password.unwrap_or_default() })),
            (None, Some(_)) => Err(self.lacks("the key username")),
            (None, None) => Ok(None),
        }
    }

    pub fn login(&self) -> Result<Option<Login>, Failure> {
        match (self.line("username"), self.line("password"), self.line("bearerToken")) {
            (Some(user), Some(password), _) => Ok(Some(Login::Password { user, password })),
            (_, _, Some(token)) => Ok(Some(Login::Bearer(token))),
            (Some(_), None, None) => Err(self.lacks("the key password")),
            (None, Some(_), None) => Err(self.lacks("the key username")),
            (None, None, None) => Ok(None),
        }
    }

    fn docker_auths(&self) -> Result<Option<Json>, Failure> {
        let Some(config) = self.get(".dockerconfigjson").or_else(|| self.get(".dockercfg")) else { return Ok(None) };
        let config: Json =
            serde_json::from_str(&config).map_err(|_| self.lacks("valid JSON in its Docker configuration"))?;
        Ok(Some(config.get("auths").unwrap_or(&config).clone()))
    }

    /// For a chart in a registry, as Helm finds it.
    pub fn chart_login(&self, place: &Reference) -> Result<Option<Login>, Failure> {
        self.docker_auths()?.map_or_else(|| self.login(), |auths| Ok(login_at_host(&[auths], place)))
    }

    pub fn ssh_key(&self) -> Result<SshKey, Failure> {
        Ok(SshKey {
            private_key: self.get("identity").ok_or_else(|| self.lacks("the key identity"))?,
            known_hosts: self.get("known_hosts").ok_or_else(|| self.lacks("the key known_hosts"))?,
            passphrase: self.get("password"),
        })
    }

    /// The second spelling of each key is Flux's older one.
    pub fn add_tls_to(&self, access: &mut Access) -> Result<(), Failure> {
        let [authority, certificate, key] = [["ca.crt", "caFile"], ["tls.crt", "certFile"], ["tls.key", "keyFile"]]
            .map(|spellings| spellings.into_iter().find_map(|key| self.get(key)));
        if let Some(authority) = authority {
            access.authorities = authority;
        }
        match (certificate, key) {
            (Some(certificate), Some(key)) => access.identity = format!("{certificate}\n{key}"),
            (Some(_), None) => return Err(self.lacks("the key tls.key")),
            (None, Some(_)) => return Err(self.lacks("the key tls.crt")),
            (None, None) => {}
        }
        Ok(())
    }
}
