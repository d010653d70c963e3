//! What a registry asks for in `WWW-Authenticate`.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};

/// A scheme's name, or a parameter with its value in quotes or without.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?"#).expect("the pattern is valid")
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\(.)").expect("the pattern is valid"));

#[derive(Debug, PartialEq)]
pub(super) enum Challenge {
    Basic,
    /// The names of its parameters are in lower case.
    Bearer(HashMap<String, String>),
}

/// Those that we can answer, in the server's order. One header may hold several.
pub(super) fn challenges(headers: &HeaderMap) -> Vec<Challenge> {
    let mut found = Vec::new();
    for header in headers.get_all(WWW_AUTHENTICATE) {
        for word in WORD.captures_iter(&String::from_utf8_lossy(header.as_bytes())) {
            let name = word[1].to_ascii_lowercase();
            match (word.get(2).or(word.get(3)), found.last_mut()) {
                (None, _) if name == "basic" => found.push(Some(Challenge::Basic)),
                (None, _) => found.push((name == "bearer").then(|| Challenge::Bearer(HashMap::new()))),
                (Some(value), Some(Some(Challenge::Bearer(parameters)))) => {
                    parameters.insert(name, ESCAPE.replace_all(value.as_str(), "$1").into_owned());
                }
                _ => {}
            }
        }
    }
    found.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_challenge_has_its_own_parameters_however_they_are_written() {
        let read =
            |headers: &[&str]| challenges(&headers.iter().map(|it| (WWW_AUTHENTICATE, it.parse().unwrap())).collect());
        let bearer =
            || Challenge::Bearer([("realm", "a,b\"c"), ("scope", "x:y")].map(|(a, b)| (a.into(), b.into())).into());
        let written = r#"BEARER Realm = "a,b\"c",scope=x:y"#;
        assert_eq!(read(&["Negotiate", written]), [bearer()]);
        assert_eq!(
            read(&[&format!(r#"Negotiate YWI=, {written}, Digest realm="d", Basic realm="e""#)]),
            [bearer(), Challenge::Basic]
        );
        assert_eq!(read(&["", "=\"", "NTLM"]), []);
    }
}
