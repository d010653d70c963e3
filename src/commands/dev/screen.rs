//! What `dev` shows: on a terminal a frame that is redrawn in place, and elsewhere one line for each change.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use console::{Term, measure_text_width};

use crate::output::{self, Palette, printable, tell};
use crate::tree::Tree;

/// What is true now.
#[derive(Clone, Default, PartialEq)]
pub struct Frame {
    /// What the author has to fix.
    pub problems: Vec<String>,
    pub trees: Vec<Tree>,
}

pub struct Screen {
    /// `None` unless we have a terminal to ourselves.
    terminal: Option<Term>,
    frame: Frame,
    /// The rows of the terminal that the frame takes up.
    rows: usize,
    warned: HashSet<String>,
}

impl Screen {
    pub fn new(shared_with_log: bool) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let terminal = Some(Term::buffered_stdout()).filter(|term| term.is_term() && !is_dumb && !shared_with_log);
        Self { terminal, frame: Frame::default(), rows: 0, warned: HashSet::new() }
    }

    /// Writes a message that stays, above the frame.
    pub fn say(&mut self, message: &str) {
        self.redraw("");
        tell(message);
        self.redraw(&self.drawing());
    }

    /// Like [`Screen::say`], but a reload does not repeat it.
    pub fn warn(&mut self, warning: &str) {
        if self.warned.insert(warning.to_owned()) {
            self.say(warning);
        }
    }

    pub fn show(&mut self, frame: Frame) {
        if frame == self.frame {
            return;
        }
        let previous = std::mem::replace(&mut self.frame, frame);
        if self.terminal.is_some() {
            return self.redraw(&self.drawing());
        }
        let _ = output::print(changes(&previous.trees, &self.frame.trees));
        self.frame.problems.iter().filter(|problem| !previous.problems.contains(problem)).for_each(tell);
    }

    /// Replaces the frame with the whole of these trees.
    pub fn finish(&mut self, trees: &[Tree]) -> io::Result<()> {
        self.redraw("");
        output::print(trees.iter().map(|tree| format!("\n{}", tree.draw(Palette::of_stdout()))).collect::<String>())
    }

    fn drawing(&self) -> String {
        let problems = self.frame.problems.iter().map(|problem| format!("\n{problem}\n"));
        problems.chain(self.frame.trees.iter().map(|tree| format!("\n{}", tree.draw(Palette::of_stdout())))).collect()
    }

    fn redraw(&mut self, drawing: &str) {
        let Some(terminal) = &mut self.terminal else { return };
        let (height, width) = terminal.size();
        let (text, rows) = fit(drawing, height.into(), width.into());
        let old_rows = std::mem::replace(&mut self.rows, rows);
        // A terminal that has gone sends a hangup, which ends us.
        let _ = terminal.clear_last_lines(old_rows).and_then(|()| terminal.write_all(text.as_bytes()));
        let _ = terminal.flush();
    }
}

/// As much of a drawing as a terminal can show, and its rows. What scrolls away could not be erased again.
fn fit(drawing: &str, height: usize, width: usize) -> (String, usize) {
    let (mut text, mut rows) = (String::new(), 0);
    for (index, line) in drawing.lines().enumerate() {
        let needed = measure_text_width(line).div_ceil(width.max(1)).max(1);
        if rows + needed + 2 > height {
            return (format!("{text}({} more lines)\n", drawing.lines().count() - index), rows + 1);
        }
        text = text + line + "\n";
        rows += needed;
    }
    (text, rows)
}

fn changes(before: &[Tree], after: &[Tree]) -> String {
    let (before, after) = (facts(before), facts(after));
    let gone = before.keys().filter(|object| !after.contains_key(*object)).map(|object| format!("{object}: gone\n"));
    let changed = after.iter().filter(|(object, state)| before.get(*object) != Some(state));
    gone.chain(changed.map(|(object, state)| format!("{object}: {state}\n"))).collect()
}

/// The state of each object, by kind and name.
fn facts(trees: &[Tree]) -> BTreeMap<String, String> {
    let fact = |node: &Tree| {
        let slash = if node.namespace.is_empty() { "" } else { "/" };
        let details = std::iter::once(&node.cause).chain(&node.notices).filter(|detail| !detail.is_empty());
        let details: String = details.map(|detail| format!(": {}", printable(detail))).collect();
        (
            format!("{} {}{slash}{}", node.kind, node.namespace, printable(&node.name)),
            format!("{:?}{details}", node.health),
        )
    };
    trees.iter().flat_map(Tree::nodes).map(fact).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_lines_count_as_their_rows_and_colours_as_nothing() {
        let drawing = format!("\n\x1b[32m{}\x1b[0m\n{}\n", "a".repeat(20), "b".repeat(21));
        assert_eq!(fit(&drawing, 24, 20), (drawing.clone(), 4));
    }

    #[test]
    fn frame_never_scrolls_the_terminal() {
        assert_eq!(fit(&"a\n".repeat(10), 5, 80), ("a\na\na\n(7 more lines)\n".to_owned(), 4));
    }
}
