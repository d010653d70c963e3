//! Where a repository's submodules come from.

use std::collections::HashMap;

use reqwest::Url;

use super::checkout::Link;
use super::{Repository, SCHEMES};
use crate::http::{Http, below, is_same_server};
use crate::limits::MAX_RECORD_BYTES;
use crate::{Error, Fault, Tree, parse_url};

const MOST_SUBMODULES: usize = 100;

pub(super) struct Submodule {
    pub path: String,
    pub commit: String,
    address: String,
    parent: Url,
}

/// A link that `.gitmodules` does not mention is passed over, as `git clone` does.
pub(super) fn describe(links: Vec<Link>, parent: &Url, folder: &str, tree: &Tree) -> Result<Vec<Submodule>, Error> {
    if links.is_empty() {
        return Ok(Vec::new());
    }
    let text = tree.read(&format!("{folder}.gitmodules"), MAX_RECORD_BYTES)?.unwrap_or_default();
    let mut addresses = addresses_by_path(&String::from_utf8_lossy(&text));
    let described = links.into_iter().filter_map(|Link { path, commit }| {
        let address = addresses.remove(path.strip_prefix(folder)?)?;
        Some(Submodule { path, commit, address, parent: parent.clone() })
    });
    Ok(described.collect())
}

fn addresses_by_path(text: &str) -> HashMap<String, String> {
    let mut sections = vec![HashMap::new()];
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            sections.push(HashMap::new());
        } else if let Some(((key, value), section)) = line.split_once('=').zip(sections.last_mut()) {
            section.insert(key.trim().to_ascii_lowercase(), value.trim().trim_matches('"').to_owned());
        }
    }
    sections.into_iter().filter_map(|mut section| section.remove("path").zip(section.remove("url"))).collect()
}

impl Submodule {
    /// The credentials of `top` come along only to its own server. `count` numbers the submodules.
    pub fn repository(&self, top: &Repository, count: usize) -> Result<Repository, Error> {
        if count > MOST_SUBMODULES {
            return Err(Fault::Content.because(format_args!("over the limit of {MOST_SUBMODULES} submodules")));
        }
        // The spec is not at fault, and a later commit may mend this.
        let url = resolve(&self.parent, &self.address).map_err(|error| Fault::Reference.because(error))?;
        let is_home = is_same_server(&without_default_port(&top.url), &without_default_port(&url));
        let access = if is_home { Http::new(&top.url, &top.access).access } else { top.access.anonymous() };
        Ok(Repository { url, access, connection: None })
    }
}

fn without_default_port(url: &Url) -> Url {
    let mut url = url.clone();
    if (url.scheme(), url.port()) == ("ssh", Some(22)) {
        url.set_port(None).ok();
    }
    url
}

fn resolve(parent: &Url, address: &str) -> Result<Url, Error> {
    if address.starts_with("./") || address.starts_with("../") {
        return below(parent, "").join(address).map_err(|error| Fault::Address.because(error));
    }
    match address.split_once(':').filter(|_| !address.contains("://")) {
        Some((host, path)) => parse_url(&format!("ssh://{host}/{}", path.trim_start_matches('/')), &SCHEMES),
        None => parse_url(address, &SCHEMES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_relative_or_remote_and_never_a_local_file() {
        let resolved = |address| resolve(&"https://a.test/b/c.git".parse().unwrap(), address).map(String::from).ok();
        assert_eq!(resolved("../d.git").unwrap(), "https://a.test/b/d.git");
        assert_eq!(resolved("git@e.test:f/g").unwrap(), "ssh://git@e.test/f/g");
        assert_eq!([resolved("/etc"), resolved("file:///etc")], [None, None]);
    }
}
