//! Expands `$NAME` and `${NAME}` as Go programs do.

/// The expanded text, and the first variable that was not set and so expanded to nothing.
pub fn expand(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> (String, Option<String>) {
    let (mut expanded, mut unset, mut rest) = (String::new(), None, text);
    while let Some((plain, after_dollar)) = rest.split_once('$') {
        expanded.push_str(plain);
        let (name, after_name) = split_name(after_dollar);
        match name {
            None => expanded.push('$'),
            Some("") => {}
            Some(name) => match variable(name) {
                Some(value) => expanded.push_str(&value),
                None => unset = unset.or_else(|| Some(name.to_owned())),
            },
        }
        rest = after_name;
    }
    (expanded + rest, unset)
}

/// The name is empty where braces are empty or never closed.
fn split_name(text: &str) -> (Option<&str>, &str) {
    if let Some(braced) = text.strip_prefix('{') {
        let (name, rest) = braced.split_once('}').unwrap_or(("", braced));
        return (Some(name), rest);
    }
    let is_shell_parameter = text.starts_with(|first: char| first.is_ascii_digit() || "*#$@!?-".contains(first));
    let word = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    let (name, rest) = text.split_at(if is_shell_parameter { 1 } else { word });
    (Some(name).filter(|name| !name.is_empty()), rest)
}

#[cfg(test)]
mod tests {
    #[test]
    fn variables_expand_as_in_go() {
        let expand = |text| super::expand(text, &|name| (name == "A").then(|| "$A!".to_owned())).0;
        assert_eq!(expand("$A/${A}x/$Ax/é"), "$A!/$A!x//é");
        assert_eq!(expand("$ $é $12 $$A ${} ${A $"), "$ $é 2 A  A $");
    }
}
