//! Works out the file names in a task, as far as they are written in it.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{Json, pattern};

static LOOKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\b(?:lookup|query|q)\(\s*['"](?:ansible\.builtin\.)?(template|file)['"]\s*,\s*((?:'[^']*'|"[^"]*"|[^,()])+)([,()])"#,
    )
});
static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\{%[-+]?\s*(?:include|import|from|extends)\s+['"]([^'"]+)['"]([^%]*)%\}"#));
static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{(.*?)\}\}"));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\{\{.*?\}\}|\S)+"));

/// The file's name in a task's line. Old tasks put other arguments beside it.
pub(super) fn in_line(line: &str) -> &str {
    let words = || WORD.find_iter(line).map(|word| word.as_str());
    let named = words().find_map(|word| word.strip_prefix("src=").or(word.strip_prefix("file=")));
    let first = || words().next().filter(|_| !line.contains("{%") && !line.contains('\n'));
    named.map(|name| name.trim_matches(['"', '\''])).or_else(first).unwrap_or(line)
}

/// Calls a loop's variable by its usual name.
pub(super) fn with_item_for(variable: &str, text: &str) -> String {
    let word = Regex::new(&format!(r#"([{{\s(,+~]){}\b"#, regex::escape(variable)));
    word.map_or_else(|_| text.to_owned(), |word| word.replace_all(text, "${1}item").into_owned())
}

/// A name for each item of the task's loop. `None` stands for one that depends on something else.
pub(super) fn of_text(written: &str, items: &[Json]) -> Vec<Option<String>> {
    for_each_item(written, items, |item| {
        let mut is_known = true;
        let name = EXPRESSION.replace_all(written, |found: &Captures| {
            let value = evaluate(&found[1], item);
            is_known &= value.is_some();
            value.unwrap_or_default()
        });
        (is_known && !name.contains("{%")).then(|| name.into_owned())
    })
}

/// The files that the lookups in a text read, each with the folder in which it is looked for.
pub(super) fn looked_up(text: &str, items: &[Json]) -> Vec<(&'static str, Option<String>)> {
    let mut names = Vec::new();
    for found in LOOKUP.captures_iter(text).filter(|_| !text.contains("errors=")) {
        let folder = if &found[1] == "template" { "templates" } else { "files" };
        let evaluated = for_each_item(&found[2], items, |item| {
            let name = evaluate(&found[2], item).filter(|_| &found[3] != "(")?;
            of_text(&name, std::slice::from_ref(item)).pop()?
        });
        names.extend(evaluated.into_iter().map(|name| (folder, name)));
    }
    names
}

/// The templates that a template includes, each with its offset.
pub(super) fn included(template: &str) -> impl Iterator<Item = (usize, &str)> {
    let found = INCLUDE
        .captures_iter(template)
        .filter(|found| !found[2].contains("ignore missing") && !found[2].contains(['+', '~']));
    found.filter_map(|found| found.get(1)).map(|name| (name.start(), name.as_str()))
}

fn for_each_item(written: &str, items: &[Json], name: impl Fn(&Json) -> Option<String>) -> Vec<Option<String>> {
    if items.is_empty() || !written.contains("item") {
        vec![name(&Json::Null)]
    } else {
        items.iter().map(name).collect()
    }
}

/// Knows string constants, the role's and the playbook's folder, `item` and its fields, and joining them.
fn evaluate(expression: &str, item: &Json) -> Option<String> {
    let term = |term: &str| {
        let quoted = ['\'', '"']
            .into_iter()
            .find_map(|quote| term.strip_prefix(quote)?.strip_suffix(quote).filter(|text| !text.contains(quote)));
        let field = || term.strip_prefix("item").filter(|rest| rest.is_empty() || rest.starts_with('.'));
        let value = || {
            field()?
                .split('.')
                .skip(1)
                .fold(item, |outer, key| &outer[key])
                .as_str()
                .filter(|text| !text.contains("{{"))
        };
        // Names are looked for in both of these folders anyway.
        let folder = ["role_path", "playbook_dir"].contains(&term).then_some(".");
        quoted.or(folder).or_else(value).map(str::to_owned)
    };
    expression.split(['+', '~']).map(|part| term(part.trim())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_are_worked_out_for_each_item_or_left_unknown() {
        let names =
            |text| looked_up(text, &[json!("a"), json!("b")]).into_iter().map(|(_, name)| name).collect::<Vec<_>>();
        let both = [Some("t/a.j2".to_owned()), Some("t/b.j2".to_owned())];
        assert_eq!(names("{{ lookup('template', 't/' + item + '.j2') }}"), both);
        assert_eq!(names("{{ lookup('template', 't/{{ item }}.j2') | from_yaml }}"), both);
        assert_eq!(names("{{ lookup('file', folder ~ '/a') }}"), [None]);
        assert_eq!(of_text("{{ item.file }}.yml", &[json!({"file": "a"})]), [Some("a.yml".to_owned())]);
    }
}
