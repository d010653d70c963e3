//! What the comments of a `values.yaml` show of the values that it leaves empty.

use std::collections::HashMap;

use opwright_chart::{Chart, Step, ValuePath};
use opwright_yaml::{Entry, Node};
use serde_json::json;

use crate::{Json, values};

/// An example with one of these would make objects or grant rights that no resource has asked for.
const POWERFUL_KEYS: [&str; 4] = ["kind", "apiVersion", "verbs", "apiGroups"];
const POWERFUL_PLACES: [&str; 2] = ["rbac", "role"];

/// The examples of a chart and of its subcharts. An empty list or map stands for one of which only the type is told.
#[derive(Default)]
pub(crate) struct Examples {
    own: HashMap<ValuePath, Json>,
    /// By the name in their `Chart.yaml`.
    subcharts: HashMap<String, Examples>,
}

impl Examples {
    pub fn of(chart: &Chart) -> Self {
        let subcharts = chart.subcharts().iter().map(|subchart| (subchart.name().to_owned(), Self::of(subchart)));
        let mut examples = Self { subcharts: subcharts.collect(), ..Self::default() };
        let source = opwright_yaml::decode(chart.values_file()).unwrap_or_default();
        if let Some(root) = opwright_yaml::parse(&source).unwrap_or_default().first() {
            examples.read(&source, root, &ValuePath::default());
        }
        examples
    }

    /// `chart` is the one that these examples are of.
    pub fn at(&self, chart: &Chart, path: &[Step]) -> Option<&Json> {
        self.own.get(&ValuePath(path.to_vec())).or_else(|| {
            let [Step::Key(key), rest @ ..] = path else { return None };
            let subchart = chart.subchart_under(key)?;
            self.subcharts.get(subchart.name())?.at(subchart, rest)
        })
    }

    fn read(&mut self, source: &str, node: &Node, holder: &ValuePath) {
        for entry in node.as_map().unwrap_or_default() {
            let path = holder.key(&entry.key);
            if entry.value.as_map().is_some_and(|entries| !entries.is_empty()) {
                self.read(source, &entry.value, &path);
            } else if values::is_empty(&entry.value.to_json())
                && let Some(example) = example_of(source, entry).and_then(|example| tamed(example, &path))
            {
                self.own.insert(path, example);
            }
        }
    }
}

/// A comment's text, and the column at which that would stand without the `#` and the space after it.
#[derive(Clone, Copy)]
struct Line<'a> {
    column: usize,
    text: &'a str,
}

impl<'a> Line<'a> {
    fn of(line: &'a str) -> Option<Self> {
        let comment = line.trim_start().strip_prefix('#')?.trim_start_matches('#');
        let comment = comment.strip_prefix(' ').unwrap_or(comment);
        Some(Self { column: indentation(line) + indentation(comment), text: comment.trim() })
    }

    fn is_item(&self) -> bool {
        self.text.starts_with("- ")
    }
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn example_of(source: &str, entry: &Entry) -> Option<Json> {
    let (before, after) = source.split_at_checked(entry.key_span.start)?;
    let mut earlier = before.rsplit('\n');
    let column = earlier.next()?.len();
    let mut above: Vec<_> = earlier.map_while(Line::of).collect();
    above.reverse();
    let below: Vec<_> = after.lines().skip(1).map_while(Line::of).collect();
    let restated = |lines: &[Line]| {
        let is_key = |line: &Line| line.text.strip_prefix(&entry.key).is_some_and(|rest| rest.starts_with(':'));
        let start = lines.iter().position(is_key)?;
        let block = inside(&lines[start + 1..], lines[start].column);
        let value = parse(&lines[start..=start + block.len()])?.get_mut(&entry.key)?.take();
        Some(value).filter(|value| !values::is_empty(value))
    };
    let shown = restated(&below).or_else(|| parse(inside(&below, column))).or_else(|| restated(&above));
    let is_list = |line: &Line| {
        ["[array]", "(list)", "list of ", "array of ", "array with "]
            .iter()
            .any(|word| line.text.to_lowercase().contains(word))
    };
    // Charts speak of "a list of labels" too, so the word is only a reason to try a list as well.
    shown.or_else(|| above.iter().any(is_list).then(|| json!([])))
}

/// The first lines, as far as they can be the value of a key at this column.
fn inside<'l, 'a>(lines: &'l [Line<'a>], column: usize) -> &'l [Line<'a>] {
    let is_inside = |line: &&Line| line.column > column || line.column == column && line.is_item();
    &lines[..lines.iter().take_while(is_inside).count()]
}

/// Prose may happen to be YAML, but its keys have spaces.
fn parse(lines: &[Line]) -> Option<Json> {
    let text: String = lines.iter().map(|line| format!("{}{}\n", " ".repeat(line.column), line.text)).collect();
    let value = opwright_yaml::to_json(&text).ok().filter(|value| value.is_array() || value.is_object())?;
    let is_prose = values::keys(&value).iter().any(|key| key.contains(' '));
    (!is_prose).then_some(value)
}

/// Keeps only the type of an example that is not safe to use. A text may name a role or a kind, so none is kept.
fn tamed(example: Json, path: &ValuePath) -> Option<Json> {
    let place = path.to_string().to_lowercase();
    let is_safe = !POWERFUL_PLACES.iter().any(|word| place.contains(word))
        && !values::keys(&example).iter().any(|key| POWERFUL_KEYS.contains(key))
        && !values::scalars(&example)
            .iter()
            .filter_map(|it| it.as_str())
            .any(|it| it.contains("{{") || it.contains("kind:"));
    match example {
        Json::Array(_) if !is_safe => Some(json!([])),
        Json::Object(_) if !is_safe => Some(json!({})),
        Json::String(_) => None,
        example => Some(example),
    }
}
