//! Kubernetes' rules for names, label keys and label values.

pub fn is_subdomain(name: &str) -> bool {
    let is_part = |part: &str| is_word(part, |byte| byte == b'-') && !part.bytes().any(|b| b.is_ascii_uppercase());
    name.len() <= 253 && name.split('.').all(is_part)
}

/// One part of a subdomain, as a namespace's name is.
pub fn is_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_subdomain(name)
}

pub fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && !name.is_empty() && is_label_value(name),
        None => !key.is_empty() && is_label_value(key),
    }
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || value.len() <= 63 && is_word(value, |byte| b"-_.".contains(&byte))
}

/// Letters and digits, with `inner` bytes allowed between them.
fn is_word(word: &str, inner: fn(u8) -> bool) -> bool {
    let is_edge = |character: char| character.is_ascii_alphanumeric();
    word.starts_with(is_edge) && word.ends_with(is_edge) && word.bytes().all(|b| b.is_ascii_alphanumeric() || inner(b))
}
