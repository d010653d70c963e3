//! Typed reads of a YAML file's nodes, with mistakes pointed at in the file.

use std::collections::HashMap;

use opwright_manifest::closest;
use opwright_yaml::{Diagnostic, Entry, Node, Span};
use serde_json::Value as Json;

pub const SELECTOR_PARTS: [&str; 2] = ["matchLabels", "matchExpressions"];

pub struct Source<'a> {
    file: &'a str,
    text: &'a str,
    warnings: Vec<Diagnostic>,
}

/// The known keys of a map that have a value.
pub struct Fields<'n> {
    values: HashMap<&'static str, &'n Node>,
    span: Span,
    /// Known keys that an unknown one resembles, with the place of that one.
    misspelt: HashMap<&'static str, Span>,
}

impl<'n> Fields<'n> {
    pub fn get(&self, key: &str) -> Option<&'n Node> {
        self.values.get(key).copied()
    }
}

impl<'a> Source<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Self {
        Self { file, text, warnings: Vec::new() }
    }

    pub fn into_warnings(self) -> Vec<Diagnostic> {
        self.warnings
    }

    /// `file:line`
    pub fn place(&self, span: Span) -> String {
        format!("{}:{}", self.file, span.line(self.text))
    }

    /// Whether a scalar is written without quotes, and so could be a number or a boolean.
    pub fn is_plain(&self, span: Span) -> bool {
        !self.text.get(span.start..).unwrap_or_default().starts_with(['"', '\'', '|', '>'])
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.file, self.text, span, message)
    }

    pub fn warn(&mut self, span: Span, message: impl Into<String>, help: Option<String>) {
        let mut warning = Diagnostic::warning(self.file, self.text, span, message);
        warning.help = help;
        self.warnings.push(warning);
    }

    /// Keys match in any case, as in helm-operator. An unknown key is warned of.
    pub fn fields<'n>(&mut self, node: &'n Node, known: &[&'static str]) -> Result<Fields<'n>, Diagnostic> {
        let mut fields = Fields { values: HashMap::new(), span: node.span, misspelt: HashMap::new() };
        for Entry { key, key_span, value } in self.map(node)? {
            match known.iter().find(|name| name.eq_ignore_ascii_case(key)) {
                Some(_) if value.is_null() => {}
                Some(name) => drop(fields.values.insert(name, value)),
                None => {
                    let meant = closest(key, known.iter().copied());
                    fields.misspelt.extend(meant.map(|name| (name, *key_span)));
                    let help = meant.map(|name| format!("did you mean `{name}`?"));
                    self.warn(*key_span, format!("the unknown key `{key}` is ignored"), help);
                }
            }
        }
        Ok(fields)
    }

    /// Like [`Self::fields`], but a misspelling of one of the `guards` is an error. Those are the keys without which
    /// the operator would serve, allow or delete more than the file's author meant.
    pub fn guarded_fields<'n>(
        &mut self,
        node: &'n Node,
        known: &[&'static str],
        guards: &[&str],
    ) -> Result<Fields<'n>, Diagnostic> {
        for entry in self.map(node)?.iter().filter(|entry| !is_among(&entry.key, known)) {
            let meant = closest(&entry.key, known.iter().copied()).filter(|meant| guards.contains(meant));
            if let Some(meant) = meant.or_else(|| meant_by_content(entry).filter(|meant| guards.contains(meant))) {
                return Err(self.unknown_key(entry, format!("did you mean `{meant}`?")));
            }
        }
        self.fields(node, known)
    }

    /// For a rule, which ignoring an unknown or empty key would silently widen or drop.
    pub fn strict_fields<'n>(&mut self, node: &'n Node, known: &[&'static str]) -> Result<Fields<'n>, Diagnostic> {
        if let Some(entry) = self.map(node)?.iter().find(|entry| !is_among(&entry.key, known)) {
            let help = match closest(&entry.key, known.iter().copied()) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("expected one of {}", known.join(", ")),
            };
            return Err(self.unknown_key(entry, help));
        }
        self.refuse_empty(node, known)?;
        self.fields(node, known)
    }

    /// Refuses any of these keys that is written without a value.
    pub fn refuse_empty(&self, node: &Node, keys: &[&str]) -> Result<(), Diagnostic> {
        let empty = self.map(node)?.iter().find(|entry| entry.value.is_null() && is_among(&entry.key, keys));
        let Some(Entry { key, key_span, .. }) = empty else { return Ok(()) };
        Err(self.error(*key_span, format!("`{key}` is empty")).help("give it a value, or remove the key"))
    }

    fn unknown_key(&self, entry: &Entry, help: String) -> Diagnostic {
        self.error(entry.key_span, format!("unknown key `{}`", entry.key)).help(help)
    }

    /// One of some words, in any case.
    pub fn choice<T: Copy>(&self, node: &Node, choices: &[(&str, T)]) -> Result<T, Diagnostic> {
        let chosen = choices.iter().find(|(word, _)| node.as_str().is_some_and(|text| word.eq_ignore_ascii_case(text)));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| format!("`{word}`")).collect();
            self.error(node.span, format!("expected {}", words.join(" or ")))
        })
    }

    /// The text of a field that must be there and not be empty.
    pub fn required(&self, fields: &Fields, key: &str) -> Result<(String, Span), Diagnostic> {
        match (fields.get(key), fields.misspelt.get(key)) {
            (Some(node), _) if node.as_str() != Some("") => Ok((self.text(node)?, node.span)),
            (_, Some(span)) => {
                Err(self.error(*span, format!("`{key}` is missing")).help(format!("did you mean `{key}`?")))
            }
            _ => Err(self.error(fields.span, format!("`{key}` is missing"))),
        }
    }

    /// Numbers and booleans count as their text.
    pub fn text(&self, node: &Node) -> Result<String, Diagnostic> {
        match node.as_scalar() {
            Some(Json::String(text)) => Ok(text.clone()),
            Some(Json::Null) => Ok(String::new()),
            Some(other) => Ok(other.to_string()),
            None => Err(self.error(node.span, "expected text, not a list or a map")),
        }
    }

    /// Keys joined by dots, which lead from a resource's spec to one of its fields.
    pub fn spec_path(&self, path: &str, span: Span) -> Result<String, Diagnostic> {
        const MOST_KEYS: usize = 32;
        if let Some(rest) = path.strip_prefix("spec.") {
            return Err(self.error(span, "the path starts within the spec").help(format!("write `{rest}`")));
        }
        let is_faulty = |key: &str| key.is_empty() || key.contains(['[', '*', ' ']);
        if path.split('.').any(is_faulty) || path.split('.').count() > MOST_KEYS {
            return Err(self.error(span, "expected keys of the spec joined by dots, such as `storage.size`"));
        }
        Ok(path.to_owned())
    }

    pub fn flag(&self, node: &Node) -> Result<bool, Diagnostic> {
        node.as_bool().ok_or_else(|| self.error(node.span, "expected true or false, without quotes"))
    }

    pub fn list<'n>(&self, node: &'n Node, expected: &str) -> Result<&'n [Node], Diagnostic> {
        node.as_list().ok_or_else(|| self.error(node.span, format!("expected {expected}")))
    }

    pub fn map<'n>(&self, node: &'n Node) -> Result<&'n [Entry], Diagnostic> {
        node.as_map().ok_or_else(|| self.error(node.span, "expected a map of `key: value`"))
    }
}

fn is_among(key: &str, known: &[&str]) -> bool {
    known.iter().any(|name| name.eq_ignore_ascii_case(key))
}

/// Recognises `scope: namespace`, `labelSelector: {matchLabels: …}` and a `matchLabels` that lost its indentation.
fn meant_by_content(entry: &Entry) -> Option<&'static str> {
    let is_part = |entry: &Entry| closest(&entry.key, SELECTOR_PARTS).is_some();
    if is_part(entry) || entry.value.as_map().is_some_and(|inner| inner.iter().any(is_part)) {
        return Some("selector");
    }
    is_among(entry.value.as_str()?, &["namespace", "namespaced"]).then_some("reach")
}
