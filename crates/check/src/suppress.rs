//! Suppressions: comments beside a finding, and a list in a file. Each must give its reason.

use std::path::{Path, PathBuf};

use opwright_chart::Glob;
use opwright_manifest::closest;
use opwright_yaml::{Node, Span};

use crate::input::{self, Input};
use crate::{Finding, Place, Report, Rule};

pub(crate) const IGNORE_FILE: &str = ".opwright-ignore.yaml";
const COMMENT_MARK: &str = "opwright-ignore:";
const KEYS: [&str; 4] = ["rule", "reason", "file", "message"];

struct Entry {
    rule: Rule,
    reason: String,
    /// Matches the end of a finding's path.
    file: Option<Glob>,
    /// Part of a finding's message.
    message: String,
    /// Empty for a list that applies everywhere.
    folder: PathBuf,
}

pub fn apply(inputs: &[Input], ignore_file: Option<&Path>, report: &mut Report) {
    let mut entries = ignore_file.map(|file| read(file, Path::new(""), report)).unwrap_or_default();
    for input in inputs {
        if let Input::Path(folder) = input
            && folder.join(IGNORE_FILE).is_file()
        {
            let scope = if inputs.len() > 1 { folder.strip_prefix(".").unwrap_or(folder) } else { Path::new("") };
            entries.extend(read(&folder.join(IGNORE_FILE), scope, report));
        }
    }
    for mut finding in std::mem::take(&mut report.findings) {
        let listed = entries.iter().find(|entry| entry.matches(&finding)).map(|entry| entry.reason.clone());
        match listed.or_else(|| commented_reason(&finding)) {
            Some(reason) if !reason.is_empty() => report.suppressed.push((finding, reason)),
            Some(_) => {
                finding.help.push_str("; the comment that would suppress this gives no reason");
                report.add(finding);
            }
            None => report.add(finding),
        }
    }
}

/// From `opwright-ignore: RULE REASON`, on the finding's line or the one above.
fn commented_reason(finding: &Finding) -> Option<String> {
    [&finding.place.excerpt, &finding.place.above].into_iter().find_map(|line| {
        let rest = line.split_once(COMMENT_MARK)?.1.trim_start().strip_prefix(finding.rule.name())?;
        let reason = rest.split("*/").next().unwrap_or_default();
        Some(reason.trim_matches([' ', '-', ':', ',']).to_owned())
    })
}

impl Entry {
    fn matches(&self, finding: &Finding) -> bool {
        let path = &finding.place.file;
        let mut endings = [0].into_iter().chain(path.match_indices('/').map(|(at, _)| at + 1)).map(|at| &path[at..]);
        self.rule == finding.rule
            && finding.message.contains(&self.message)
            && Path::new(path).starts_with(&self.folder)
            && self.file.as_ref().is_none_or(|glob| endings.any(|ending| glob.matches(ending)))
    }

    fn read(node: &Node, folder: &Path) -> Result<Self, (Span, String)> {
        let fields = node.as_map().ok_or((node.span, "expected `rule` and `reason`".to_owned()))?;
        if let Some(unknown) = fields.iter().find(|field| !KEYS.contains(&field.key.as_str())) {
            return Err((
                unknown.key_span,
                format!("unknown key `{}`: expected one of {}", unknown.key, KEYS.join(", ")),
            ));
        }
        if let Some(other) = fields.iter().find(|field| field.value.as_str().is_none()) {
            return Err((other.key_span, format!("`{}` must be text", other.key)));
        }
        let text = |key: &str| node.get(key).and_then(Node::as_str).map(str::trim).filter(|text| !text.is_empty());
        let required = |key: &str| text(key).ok_or((node.span, format!("`{key}` is missing")));
        let name = required("rule")?;
        let rule = Rule::named(name).ok_or_else(|| {
            let meant = closest(name, Rule::ALL.iter().map(|(_, name, _)| *name));
            (
                node.span,
                format!(
                    "there is no rule `{name}`{}",
                    meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
                ),
            )
        })?;
        let glob = |pattern| Glob::shell(pattern).ok_or((node.span, "`file` is not a valid pattern".to_owned()));
        Ok(Self {
            rule,
            reason: required("reason")?.to_owned(),
            file: text("file").map(glob).transpose()?,
            message: text("message").unwrap_or_default().to_owned(),
            folder: folder.to_owned(),
        })
    }
}

fn read(file: &Path, folder: &Path, report: &mut Report) -> Vec<Entry> {
    let Some((source, documents)) = input::read_yaml(file, report) else { return Vec::new() };
    let mut entries = Vec::new();
    for node in documents
        .iter()
        .filter(|node| !node.is_null())
        .flat_map(|node| node.as_list().unwrap_or(std::slice::from_ref(node)))
    {
        match Entry::read(node, folder) {
            Ok(entry) => entries.push(entry),
            Err((span, cause)) => {
                let help = "each entry has `rule` and `reason`, and may have `file` and `message`";
                report.add(Rule::Unreadable.error(Place::new(file.display(), &source, span), cause, help));
            }
        }
    }
    entries
}
