//! Sums up what a project would do to many resources, for `diff --all`.

use anstyle::Style;
use opwright_apply::{Diff, Difference};
use opwright_manifest::ObjectId;

use crate::output::{Palette, printable};

/// Each list has a line for every resource that it concerns.
#[derive(Default)]
pub struct PlanSummary {
    resources: usize,
    changed: usize,
    restarts: Vec<String>,
    secrets: Vec<String>,
    runs: Vec<String>,
    pruned: Vec<String>,
    refused: Vec<String>,
}

impl PlanSummary {
    pub fn add(&mut self, resource: &ObjectId, diff: &Diff) {
        self.resources += 1;
        if !diff.refusals.is_empty() {
            // Nothing of a refused revision is written.
            return self.refused.push(format!("{resource}: {}", diff.refusals.join("; ")));
        }
        self.changed += usize::from(!diff.differences.is_empty() || !diff.hooks.is_empty());
        let those = |is: fn(&Difference) -> bool| diff.differences.iter().filter(move |it| is(it)).map(|it| &it.id);
        let note = |list: &mut Vec<String>, objects: Vec<&ObjectId>| {
            let names: Vec<_> = objects.iter().map(ToString::to_string).collect();
            list.extend((!names.is_empty()).then(|| format!("{resource}: {}", names.join(", "))));
        };
        note(&mut self.restarts, those(|difference| difference.restarts).collect());
        note(&mut self.secrets, those(changes_a_secret).collect());
        note(&mut self.runs, diff.hooks.iter().chain(those(runs_a_job)).collect());
        note(&mut self.pruned, those(|difference| difference.after.is_null()).collect());
    }

    pub fn has_no_effect(&self) -> bool {
        self.changed == 0 && self.refused.is_empty()
    }

    pub fn draw(&self, palette: Palette) -> String {
        let lists = [
            ("Workloads would restart", &self.restarts),
            ("Secrets would change", &self.secrets),
            ("Hooks or Jobs would run", &self.runs),
            ("Objects would be pruned", &self.pruned),
            ("The upgrade would be refused", &self.refused),
        ];
        let mut drawing = String::new();
        for (title, lines) in lists.iter().filter(|(_, lines)| !lines.is_empty()) {
            drawing += &palette.paint(Style::new().bold(), &format!("{title} for {}:", lines.len()));
            drawing.extend(lines.iter().map(|line| format!("\n  {}", printable(line))));
            drawing += "\n\n";
        }
        let [restarts, secrets, _, pruned, refused] = lists.map(|(_, lines)| lines.len());
        let (resources, changed) = (self.resources, self.changed);
        drawing
            + &format!(
                "{changed} of {resources} resources would change: {restarts} with restarts, {secrets} with changed \
                 Secrets, {pruned} with pruned objects; {refused} would be refused\n"
            )
    }
}

/// A label that holds the chart's version changes in every Secret, and is of no interest.
fn changes_a_secret(Difference { id, before, after, .. }: &Difference) -> bool {
    id.is("", "Secret") && !before.is_null() && !after.is_null() && before["data"] != after["data"]
}

fn runs_a_job(Difference { id, before, is_recreated, .. }: &Difference) -> bool {
    id.is("batch", "Job") && (before.is_null() || *is_recreated)
}
