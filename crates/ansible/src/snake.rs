//! Renames a spec's keys to the variable names that roles written for ansible-operator use.

use serde_json::{Map, Value as Json};

/// Each is a word of its own, with the `s` of its plural.
const ACRONYMS: [&str; 3] = ["HTTP", "URL", "IP"];
/// Endings of the names of fields whose keys are the user's data.
const DATA_FIELDS: [&str; 3] = ["labels", "annotations", "nodeselector"];

pub fn rename_keys(fields: Map<String, Json>) -> Map<String, Json> {
    let renamed = |(key, value): (String, Json)| {
        let value = if holds_data(&key, &value) { value } else { rename_within(value) };
        (snake_case(&key), value)
    };
    fields.into_iter().map(renamed).collect()
}

fn rename_within(value: Json) -> Json {
    match value {
        Json::Object(fields) => rename_keys(fields).into(),
        Json::Array(members) => members.into_iter().map(rename_within).collect(),
        scalar => scalar,
    }
}

fn holds_data(key: &str, value: &Json) -> bool {
    let folded = key.replace(['_', '-'], "").to_ascii_lowercase();
    DATA_FIELDS.iter().any(|ending| folded.ends_with(ending))
        && value.as_object().is_some_and(|fields| fields.values().all(Json::is_string))
}

fn snake_case(key: &str) -> String {
    // Such a key could never be a variable: it is a label, a host or a file.
    if key.contains(['.', '/']) || key.trim().is_empty() {
        return key.to_owned();
    }
    let key = key.trim_matches(' ');
    let parted = ACRONYMS.into_iter().fold(part_numbers(key), set_apart);
    let words: Vec<_> = parted.split([' ', '_', '-']).flat_map(words_of).collect();
    let is_marked = key.starts_with(|first: char| first.is_ascii_uppercase())
        && !ACRONYMS.iter().any(|acronym| acronym.eq_ignore_ascii_case(words[0]));
    format!("{}{}", if is_marked { "_" } else { "" }, words.join("_").to_lowercase())
}

/// A number stands alone only between a letter and another letter with a number: `k8s2` but not `k8s`.
fn part_numbers(key: &str) -> String {
    let bytes = key.as_bytes();
    let digits_end = |from: usize| from + bytes.iter().skip(from).take_while(|byte| byte.is_ascii_digit()).count();
    let numbered = |at: usize| (bytes.get(at)?.is_ascii_alphabetic() && digits_end(at + 1) > at + 1).then_some(at + 1);
    let (mut parted, mut copied, mut at) = (String::new(), 0, 0);
    while at < bytes.len() {
        let Some((first, second)) = numbered(at).and_then(|first| Some((first, numbered(digits_end(first))?))) else {
            at += 1;
            continue;
        };
        parted.extend([&key[copied..first], "_", &key[first..second - 1], "_"]);
        (copied, at) = (second - 1, digits_end(second));
    }
    parted + &key[copied..]
}

fn set_apart(key: String, acronym: &str) -> String {
    let Some((before, after)) = key.split_once(acronym) else { return key };
    let (plural, after) = after.strip_prefix('s').map_or(("", after), |after| ("S", after));
    let opening = if before.is_empty() && !after.is_empty() { "" } else { "_" };
    [before, opening, acronym, plural, if after.is_empty() { "" } else { "_" }, after].concat()
}

/// A capital starts a word if a small letter follows it, or ends a word of two letters or more before it.
fn words_of(part: &str) -> Vec<&str> {
    let bytes = part.as_bytes();
    let is_small = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
    let (mut words, mut start) = (Vec::new(), 0);
    for at in (1..bytes.len()).filter(|at| bytes[*at].is_ascii_uppercase()) {
        if is_small(at + 1) || (is_small(at - 1) && at - start > 1) {
            words.push(&part[start..at]);
            start = at;
        }
    }
    words.push(&part[start..]);
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn names_are_those_of_ansible_operator() {
        let pairs = "serviceURL=service_url podIPs=pod_ips HTTPPort=http_port myTLSCert=my_tls_cert s3Bucket=s3_bucket \
                     ipv6Addr=ipv6_addr Size=_size k8s2go=k_8_s2go my-key=my_key aB=ab enableHTTPS=enable_http_s";
        for (key, name) in pairs.split(' ').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(snake_case(key), name);
        }
    }

    #[test]
    fn keys_that_are_data_stay() {
        let spec = json!({"podLabels": {"part-of": "a", "appName": "b"}, "a/part-of": [{"": 1, "maxSize": 2}]});
        let expected = json!({"pod_labels": {"part-of": "a", "appName": "b"}, "a/part-of": [{"": 1, "max_size": 2}]});
        assert_eq!(rename_within(spec), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn renaming_loses_no_letter(key in "(HTTP|URL|IP|[a-cA-Cs1-2é_ -]){0,12}") {
            let letters = |text: &str| text.replace([' ', '_', '-'], "").to_lowercase();
            prop_assert_eq!(letters(&snake_case(&key)), letters(&key));
        }
    }
}
