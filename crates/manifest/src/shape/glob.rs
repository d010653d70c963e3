//! Name patterns, in which `*` stands for any run of characters and `?` for one.

pub fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
    let (mut in_pattern, mut in_name) = (0, 0);
    // Only the latest star ever needs to take more, which keeps the work below quadratic.
    let mut latest_star = None;
    while in_name < name.len() {
        (in_pattern, in_name) = match (pattern.get(in_pattern), latest_star) {
            (Some(b'*'), _) => *latest_star.insert((in_pattern + 1, in_name)),
            (Some(&byte), _) if byte == b'?' || byte == name[in_name] => (in_pattern + 1, in_name + 1),
            (_, Some((after_star, taken))) => *latest_star.insert((after_star, taken + 1)),
            (_, None) => return false,
        };
    }
    pattern[in_pattern..].iter().all(|&byte| byte == b'*')
}

/// Whether the pattern is free of signs that mean something in other dialects, such as `[` and `{`.
pub fn is_plain(pattern: &str) -> bool {
    !pattern.is_empty() && pattern.bytes().all(|byte| byte.is_ascii_lowercase() || b"0123456789-.*?".contains(&byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => (0..=name.len()).any(|taken| by_definition(rest, &name[taken..])),
            [first, rest @ ..] => {
                name.first().is_some_and(|byte| *first == b'?' || byte == first) && by_definition(rest, &name[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn matching_agrees_with_its_definition(pattern in "[ab*?]{0,6}", name in "[ab]{0,7}") {
            prop_assert_eq!(super::matches(&pattern, &name), by_definition(pattern.as_bytes(), name.as_bytes()));
        }
    }
}
