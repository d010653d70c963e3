//! Which of its files a chart may read under any values, judged by the text of its templates.

use crate::{Chart, Glob, Json};

const METHODS: [&str; 4] = [".GetBytes", ".Get", ".Glob", ".Lines"];

#[derive(Default)]
pub(crate) struct FileReads {
    /// Paths and patterns that are written in a call, as in `.Files.Get "a"`.
    direct: Vec<String>,
    /// Every other string of the templates and values. They count only if `has_computed_path`.
    strings: Vec<String>,
    has_computed_path: bool,
    /// A schema may refer to a file beside it.
    schemas: String,
}

impl FileReads {
    /// One subchart's templates can be handed another's files, so the whole tree is taken together.
    pub fn of(chart: &Chart, values: &[Json]) -> Self {
        let mut reads = Self::default();
        reads.add_chart(chart);
        values.iter().for_each(|values| reads.add_values(values));
        reads
    }

    /// `path` is from the root of the chart or subchart that holds the file.
    pub fn may_read(&self, path: &str) -> bool {
        let is_in_folder =
            |folder: &str| path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'));
        let is_meant = |text: &String| has_fixed_part(text) && (is_in_folder(text) || matches(text, path));
        self.direct.iter().any(|pattern| matches(pattern, path))
            || self.has_computed_path && self.strings.iter().any(is_meant)
            || path.ends_with(".json") && path.rsplit('/').next().is_some_and(|name| self.schemas.contains(name))
    }

    /// Whether a call spells out the folder or the file, which a wildcard does not.
    pub fn names(&self, start: &str) -> bool {
        self.direct.iter().any(|pattern| pattern.starts_with(start))
    }

    fn add_chart(&mut self, chart: &Chart) {
        // A library that is still to be fetched may read whatever the values name.
        self.has_computed_path |= !chart.missing().is_empty();
        for (_, text) in chart.texts().filter(|(path, _)| !path.ends_with(".md") && !path.starts_with(".git/")) {
            self.add_template(&String::from_utf8_lossy(text));
        }
        self.add_values(&chart.defaults.to_json());
        self.schemas.extend(chart.schema.iter().map(|schema| schema.source.to_string()));
        chart.subcharts.iter().for_each(|subchart| self.add_chart(subchart));
    }

    fn add_values(&mut self, values: &Json) {
        match values {
            Json::String(text) if text.contains("{{") => self.add_template(text),
            Json::String(text) => self.strings.push(text.clone()),
            Json::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Json::Object(entries) => entries.values().for_each(|value| self.add_values(value)),
            _ => {}
        }
    }

    fn add_template(&mut self, text: &str) {
        let actions = text.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap_or(rest));
        for action in actions.filter(|action| !action.trim_start_matches(['-', ' ']).starts_with("/*")) {
            self.strings.extend(action.split(['"', '`']).skip(1).step_by(2).map(with_wildcards));
            for after in action.split(".Files").skip(1) {
                self.add_use(after, action.trim_start_matches('-').trim_start().starts_with("range"));
            }
        }
    }

    /// `after` is the text that follows `.Files`.
    fn add_use(&mut self, after: &str, is_in_range: bool) {
        let Some(argument) = METHODS.iter().find_map(|method| after.strip_prefix(method)) else {
            if after.starts_with(".As") || is_in_range && after.trim_matches(['-', ' ']).is_empty() {
                self.direct.push("**".to_owned());
            }
            self.has_computed_path = true;
            return;
        };
        let argument = argument.trim_start_matches([' ', '\t', '\r', '\n', '(']);
        let formatted = argument.strip_prefix("printf").and_then(|rest| leading_string(rest.trim_start()));
        match (leading_string(argument), formatted.map(with_wildcards)) {
            (Some(written), _) => self.direct.push(written.to_owned()),
            (_, Some(pattern)) if has_fixed_part(&pattern) => self.direct.push(pattern),
            _ => self.has_computed_path = true,
        }
    }
}

fn leading_string(text: &str) -> Option<&str> {
    text.strip_prefix(['"', '`'])?.split(['"', '`']).next()
}

/// A format for `printf` as a pattern.
fn with_wildcards(format: &str) -> String {
    ["%s", "%v", "%d"].iter().fold(format.to_owned(), |pattern, verb| pattern.replace(verb, "**"))
}

fn has_fixed_part(pattern: &str) -> bool {
    pattern.contains(char::is_alphanumeric)
}

fn matches(pattern: &str, path: &str) -> bool {
    pattern == path
        || pattern.contains(['*', '?', '{', '[']) && Glob::extended(pattern).is_some_and(|it| it.matches(path))
}
