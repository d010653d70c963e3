//! Draws a tree as text.

use anstyle::{AnsiColor, Style};

use super::rollout::draw_progress;
use super::{State, Tree};
use crate::output::{Palette, printable};

/// Of pods that all say the same, no more are drawn.
const MOST_ALIKE: usize = 5;

struct Row {
    label: String,
    health: Option<State>,
    cause: String,
}

/// One line for each resource and for each notice, then the roll-out. A namespace other than `home` is named.
pub fn draw_list(resources: &[Tree], home: &str, palette: Palette) -> String {
    let (mut rows, mut notices) = (Vec::new(), String::new());
    for resource in resources {
        resource.add_rows(home, "", "", &mut rows);
        if let Some((row, rollout)) = rows.last_mut().zip(resource.rollout.as_ref())
            && !row.cause.contains(&rollout.message)
        {
            row.cause += &format!("{}{}", if row.cause.is_empty() { "" } else { "; " }, rollout.message);
        }
        let label = resource.label(home);
        notices.extend(resource.notices.iter().map(|notice| draw_notice(&format!("{label}: {notice}"), palette)));
    }
    draw_rows(rows, palette) + &notices + &draw_progress(resources)
}

fn draw_rows(rows: Vec<Row>, palette: Palette) -> String {
    let width = rows.iter().map(|row| row.label.chars().count()).max().unwrap_or(0);
    let mut drawing = String::new();
    for Row { label, health, cause } in rows {
        let word = health.map(|health| palette.paint(health.style(), &format!("{health:?}"))).unwrap_or_default();
        let gap = " ".repeat("Progressing".len() - health.map_or(0, |health| format!("{health:?}").len()));
        drawing += format!("{label:width$}  {word}{gap}  {}", printable(&cause)).trim_end();
        drawing.push('\n');
    }
    drawing
}

fn draw_notice(notice: &str, palette: Palette) -> String {
    format!("{} {}\n", palette.paint(State::Progressing.style(), "notice:"), printable(notice))
}

impl Tree {
    /// One line for each object, then one for each notice.
    pub fn draw(&self, palette: Palette) -> String {
        let mut rows = Vec::new();
        self.add_rows(&self.namespace, "", "", &mut rows);
        let rollout = self.rollout.iter().filter(|rollout| !rollout.is_over()).map(|rollout| &rollout.message);
        let notices = self.notices.iter().chain(rollout).map(|notice| draw_notice(notice, palette));
        draw_rows(rows, palette) + &notices.collect::<String>()
    }

    fn label(&self, home: &str) -> String {
        let mut label = format!("{}/{}", self.kind, printable(&self.name));
        if !self.namespace.is_empty() && self.namespace != home {
            label += &format!(" in {}", printable(&self.namespace));
        }
        if !self.hook.is_empty() {
            label += &format!(" ({} hook)", self.hook.join(", "));
        }
        if self.is_dependency {
            label += " (dependency)";
        }
        label
    }

    fn add_rows(&self, home: &str, branch: &str, indent: &str, rows: &mut Vec<Row>) {
        let label = format!("{branch}{}", self.label(home));
        rows.push(Row { label, health: Some(self.health), cause: self.cause.clone() });

        let shown = self.children_to_show();
        let hidden = self.children.len() - shown.len();
        let home = if self.namespace.is_empty() { home } else { &self.namespace };
        for (position, child) in shown.iter().enumerate() {
            let (branch, below) =
                if position + 1 == shown.len() && hidden == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            child.add_rows(home, &format!("{indent}{branch}"), &format!("{indent}{below}"), rows);
        }
        if hidden > 0 {
            rows.push(Row {
                label: format!("{indent}└─ {hidden} more like these"),
                health: None,
                cause: String::new(),
            });
        }
    }

    fn children_to_show(&self) -> Vec<&Self> {
        let mut shown: Vec<&Self> = Vec::new();
        for child in &self.children {
            let is_alike =
                |other: &&&Self| other.kind == "Pod" && other.health == child.health && other.cause == child.cause;
            if child.kind != "Pod" || shown.iter().filter(is_alike).count() < MOST_ALIKE {
                shown.push(child);
            }
        }
        shown
    }
}

impl State {
    fn style(self) -> Style {
        match self {
            Self::Ready => AnsiColor::Green,
            Self::Progressing | Self::Waiting | Self::Unknown => AnsiColor::Yellow,
            Self::Failed | Self::Missing => AnsiColor::Red,
        }
        .on_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(kind: &str, name: &str, health: State, cause: &str, children: Vec<Tree>) -> Tree {
        let object = json!({"kind": kind, "metadata": {"namespace": "apps", "name": name}});
        Tree { children, ..Tree::leaf(&object, health, cause) }
    }

    #[test]
    fn columns_line_up_and_a_cause_stays_on_its_line() {
        let pod = node("Pod", "web-1", State::Failed, "two\nlines\x1b[2J", vec![]);
        let children = vec![
            node("Deployment", "web", State::Progressing, "0 of 1 replicas ready", vec![pod]),
            Tree { namespace: "other".into(), ..node("Secret", "web", State::Ready, "", vec![]) },
        ];
        let tree = Tree { notices: vec!["paused".into()], ..node("App", "web", State::Ready, "", children) };
        let expected = "\
App/web                 Ready
├─ Deployment/web       Progressing  0 of 1 replicas ready
│  └─ Pod/web-1         Failed       two lines [2J
└─ Secret/web in other  Ready
notice: paused
";
        assert_eq!(tree.draw(Palette::PLAIN), expected);
    }

    #[test]
    fn a_crowd_of_ready_pods_hides_no_failing_one() {
        let mut pods = vec![node("Pod", "fine", State::Ready, "", vec![]); 100];
        pods.push(node("Pod", "broken", State::Failed, "", vec![]));
        let drawing = node("DaemonSet", "agent", State::Progressing, "", pods).draw(Palette::PLAIN);
        assert!(drawing.contains("Pod/broken") && drawing.ends_with("└─ 95 more like these\n"), "{drawing}");
    }
}
