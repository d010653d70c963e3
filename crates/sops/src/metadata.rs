//! What a file says of its own encryption.

use std::collections::BTreeMap;

use opwright_template::{Budget, Pattern};

use crate::Error;
use crate::tree::{Member, Value, entries};

/// Each one can cost an operation with a private key.
const MAX_RECIPIENTS: usize = 256;
/// The longest name of a field that is read. It bounds what flattening can make of a deep tree.
const MAX_NAME: usize = 128;
const KEY_SERVICES: [(&str, &str); 5] = [
    ("kms", "AWS KMS"),
    ("gcp_kms", "Google Cloud KMS"),
    ("azure_kv", "Azure Key Vault"),
    ("hc_vault", "Vault"),
    ("hckms", "Huawei Cloud KMS"),
];

/// The metadata by flat names such as `age__list_0__map_enc`, which is how dotenv and INI files hold it.
pub type Fields = BTreeMap<String, String>;

/// Removes the entry `sops` from each document, and gives that of the first.
pub fn extract(documents: &mut [Vec<Member>]) -> Fields {
    let mut fields = Fields::new();
    let first = documents.first().and_then(|first| entries(first).find(|(key, _)| *key == "sops"));
    if let Some((_, Value::Map(members))) = first {
        entries(members).for_each(|(key, value)| flatten(key.to_owned(), value, &mut fields));
    }
    for document in documents {
        document.retain(|member| !matches!(member, Member::Entry { key, .. } if key == "sops"));
    }
    fields
}

fn flatten(name: String, value: &Value, fields: &mut Fields) {
    match value {
        _ if name.len() > MAX_NAME => {}
        Value::Map(members) => {
            entries(members).for_each(|(key, value)| flatten(format!("{name}__map_{key}"), value, fields))
        }
        Value::List(members) => (entries(members).enumerate())
            .for_each(|(index, (_, value))| flatten(format!("{name}__list_{index}"), value, fields)),
        _ => _ = fields.insert(name, String::from_utf8_lossy(&value.canonical()).into_owned()),
    }
}

pub struct Metadata<'a> {
    /// With one group, each recipient holds the data key. With more, each holds its group's share of it.
    pub groups: Vec<Vec<Recipient<'a>>>,
    /// How many groups must be opened.
    pub threshold: usize,
    pub rule: Rule,
    pub mac: &'a str,
    pub mac_only_encrypted: bool,
    /// As SOPS prints it, which is what the MAC is bound to.
    pub last_modified: String,
}

pub enum Recipient<'a> {
    Age { name: &'a str, message: &'a str },
    Pgp { name: &'a str, message: &'a str },
    KeyService(&'static str),
}

/// Which values are encrypted.
pub enum Rule {
    /// Those under a key that matches.
    Encrypted(KeyPattern),
    /// All but those under a key that matches.
    Unencrypted(KeyPattern),
    /// Comments chose them. An object has lost its comments, so a value's own form decides.
    ByComment,
}

pub enum KeyPattern {
    Suffix(String),
    Regex(Pattern),
}

impl<'a> Metadata<'a> {
    pub fn read(fields: &'a Fields) -> Result<Self, Error> {
        if fields.is_empty() {
            return Err(Error::damaged("it has no metadata of SOPS"));
        }
        let field = |name: &str| fields.get(name).map_or("", String::as_str);
        let groups = groups(fields)?;
        let threshold = match groups.len() {
            1 => 1,
            all => field("shamir_threshold").parse().ok().filter(|count| (2..=all).contains(count)).unwrap_or(all),
        };
        Ok(Self {
            groups,
            threshold,
            rule: Rule::read(fields)?,
            mac: field("mac"),
            mac_only_encrypted: field("mac_only_encrypted").eq_ignore_ascii_case("true"),
            last_modified: field("lastmodified").replace("+00:00", "Z"),
        })
    }
}

fn groups(fields: &Fields) -> Result<Vec<Vec<Recipient<'_>>>, Error> {
    let mut groups: BTreeMap<Option<&str>, Vec<Recipient>> = BTreeMap::new();
    for (field, message) in fields {
        let Some(place) = field.strip_suffix("__map_enc") else { continue };
        let in_group = place.strip_prefix("key_groups__list_").and_then(|rest| rest.split_once("__map_"));
        let (group, rest) = in_group.map_or((None, place), |(group, rest)| (Some(group), rest));
        let sibling = |name| fields.get(&format!("{place}__map_{name}")).map_or("", String::as_str);
        let recipient = match rest.split("__list_").next().unwrap_or_default() {
            "age" => Some(Recipient::Age { name: sibling("recipient"), message }),
            "pgp" => Some(Recipient::Pgp { name: sibling("fp"), message }),
            kind => KEY_SERVICES.iter().find(|service| service.0 == kind).map(|it| Recipient::KeyService(it.1)),
        };
        groups.entry(group).or_default().extend(recipient);
    }
    let groups = groups.remove(&None).map_or_else(|| groups.into_values().collect(), |only| vec![only]);
    match groups.iter().map(Vec::len).sum() {
        0 => Err(Error::damaged("its metadata names no key")),
        1..=MAX_RECIPIENTS => Ok(groups),
        _ => Err(Error::Damaged(format!("its metadata names more than {MAX_RECIPIENTS} keys"))),
    }
}

impl Rule {
    const FIELDS: [&str; 6] = [
        "encrypted_suffix",
        "encrypted_regex",
        "encrypted_comment_regex",
        "unencrypted_suffix",
        "unencrypted_regex",
        "unencrypted_comment_regex",
    ];

    fn read(fields: &Fields) -> Result<Self, Error> {
        let given = Self::FIELDS.into_iter().filter_map(|name| Some((name, fields.get(name)?.as_str())));
        let mut given = given.filter(|(_, value)| !value.is_empty());
        let (name, value) = given.next().unwrap_or(("unencrypted_suffix", "_unencrypted"));
        if let Some((other, _)) = given.next() {
            return Err(Error::Damaged(format!("its metadata has both `{name}` and `{other}`")));
        }
        if name.ends_with("comment_regex") {
            return Ok(Self::ByComment);
        }
        let invalid = |_| Error::Damaged(format!("its `{name}` is not a regular expression"));
        let pattern = match name.ends_with("suffix") {
            true => KeyPattern::Suffix(value.to_owned()),
            false => KeyPattern::Regex(Pattern::new(value).map_err(invalid)?),
        };
        Ok(if name.starts_with("encrypted") { Self::Encrypted(pattern) } else { Self::Unencrypted(pattern) })
    }

    pub fn matches(&self, key: &str, budget: &mut Budget) -> Result<bool, Error> {
        let (Self::Encrypted(pattern) | Self::Unencrypted(pattern)) = self else { return Ok(false) };
        match pattern {
            KeyPattern::Suffix(suffix) => Ok(key.ends_with(suffix)),
            KeyPattern::Regex(regex) => regex
                .is_match_within(budget, key)
                .map_err(|_| Error::damaged("its rule takes too long to match its keys")),
        }
    }
}
