//! `missing-file` for the branches that no render reached, as far as a template's text shows it.

use std::sync::{Arc, LazyLock};

use opwright_chart::mentions::{ACTION, is_inert};
use opwright_chart::{MissingFile, Part, Site};
use regex::Regex;

use super::Sources;
use super::excuses::is_optional;
use crate::{Report, Rule, pattern};

static USE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[\s({](include|template|\$?\.Files\.Get)\s+"([^"\\]+)""#));

/// Helpers are left out, since nothing may call them.
pub(super) fn check(sources: &Sources, report: &mut Report) {
    let texts: Vec<_> = sources.parts.iter().filter(|part| part.is_template).map(|part| (part, part.text())).collect();
    for (part, text) in texts.iter().filter(|(part, _)| !part.path.contains("/_") && !part.path.contains("/tests/")) {
        for action in ACTION.find_iter(text).filter(|action| !is_inert(text, action.start())) {
            for found in USE.captures_iter(action.as_str()) {
                let offset = action.start() + found.get(1).map_or(0, |function| function.start());
                let (name, site) = (&found[2], Site { file: Arc::from(part.name.as_str()), offset });
                let is_there = match found[1].ends_with("Get") {
                    true => {
                        has_file(sources, part, name)
                            || is_optional(
                                &MissingFile { name: name.to_owned(), is_pattern: false, site: site.clone() },
                                text,
                            )
                    }
                    false => sources.defines(name),
                };
                let lost = if found[1].ends_with("Get") { name } else { sources.missing_with(name) };
                let is_told = |report: &Report| {
                    report.findings.iter().any(|told| told.rule == Rule::MissingFile && told.message.contains(lost))
                };
                if let Some(place) = (!is_there && !is_told(report)).then(|| sources.site(&site)).flatten() {
                    let message = format!("the chart lacks {name}, which a branch that no render reached would need");
                    report.add(Rule::MissingFile.warning(place, message, "add it to the chart, or remove the branch"));
                }
            }
        }
    }
}

fn has_file(sources: &Sources, template: &Part, name: &str) -> bool {
    sources.parts.iter().any(|part| part.origin == template.origin && part.path == name)
}
