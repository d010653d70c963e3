//! Works out what to point at when something went wrong.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::Written;
use crate::{Map, Str, Value};

/// Values searched for a path before giving up.
const MAX_SEARCHED: usize = 200_000;

/// The path from `root` to `wanted`, such as `.Values.ports[0]`. A path through `.Values` is preferred.
pub(super) fn path_to(root: &Value, wanted: &Map) -> Option<String> {
    let values = root.as_map().and_then(|top| top.get("Values"));
    values
        .and_then(|values| search(values, wanted))
        .map(|path| format!(".Values{path}"))
        .or_else(|| search(root.clone(), wanted))
}

enum Step {
    Key(Str),
    Index(usize),
}

fn search(start: Value, wanted: &Map) -> Option<String> {
    let mut steps: Vec<(Option<usize>, Step)> = Vec::new();
    let mut pending = VecDeque::from([(None, start)]);
    let mut seen = HashSet::default();
    while let Some((reached_by, value)) = pending.pop_front() {
        let mut enqueue = |step: Step, child: &Value| {
            if steps.len() < MAX_SEARCHED && child.is_container() {
                pending.push_back((Some(steps.len()), child.clone()));
                steps.push((reached_by, step));
            }
        };
        match &value {
            Value::Map(map) if map.is_same(wanted) => return Some(spell(&steps, reached_by)),
            Value::Map(map) if seen.insert(map.address()) => {
                map.entries().iter().for_each(|(key, child)| enqueue(Step::Key(key.clone()), child));
            }
            Value::List(list) if seen.insert(list.as_ptr().addr()) => {
                list.iter().enumerate().for_each(|(index, child)| enqueue(Step::Index(index), child));
            }
            _ => {}
        }
    }
    None
}

fn spell(steps: &[(Option<usize>, Step)], last: Option<usize>) -> String {
    const MAX_SHOWN_STEPS: usize = 32;
    const MAX_SHOWN_KEY: usize = 128;
    let backwards = std::iter::successors(last, |index| steps[*index].0).take(MAX_SHOWN_STEPS);
    let parts: Vec<String> = backwards
        .map(|index| match &steps[index].1 {
            Step::Key(key) => format!(".{}", String::from_utf8_lossy(&key[..key.len().min(MAX_SHOWN_KEY)])),
            Step::Index(index) => format!("[{index}]"),
        })
        .collect();
    parts.into_iter().rev().collect()
}

/// For each line of `output`, the line of `source` that wrote its first character that is not a space.
pub(super) fn source_lines(source: &[u8], output: &[u8], trace: &[Written]) -> Vec<usize> {
    let line_breaks: Vec<usize> = memchr::memchr_iter(b'\n', source).collect();
    let mut line_start = 0;
    let source_line = |line: &[u8]| {
        let offset = line_start + line.iter().take_while(|byte| **byte == b' ').count();
        line_start += line.len();
        let written = trace.get(trace.partition_point(|written| written.output_end <= offset)).or(trace.last());
        let source_offset = written.map_or(0, |written| match written.is_text {
            true => written.span.end().saturating_sub(written.output_end.saturating_sub(offset)),
            false => written.span.start(),
        });
        line_breaks.partition_point(|line_break| *line_break < source_offset) + 1
    };
    output.split_inclusive(|byte| *byte == b'\n').map(source_line).collect()
}
