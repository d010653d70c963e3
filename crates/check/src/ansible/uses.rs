//! Finds how tasks and templates use their variables, and which variables stand for others.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use opwright_yaml::{Node, Span};
use regex::{Captures, Regex};

use super::tasks::Reached;
use crate::input::expression_pattern;
use crate::{Place, pattern};

/// A variable and the keys that follow it, each [folded]. The indices of lists are left out.
pub(super) type Chain = Vec<String>;

/// The keys of a task whose values are Jinja without braces.
const CONDITIONS: [&str; 6] = ["when", "that", "until", "failed_when", "changed_when", "var"];
const LOOPS: [&str; 3] = ["loop", "with_items", "with_list"];
/// The filters whose result has the fields of their input and of their arguments.
const MERGING: [&str; 4] = ["combine", "default", "d", "list"];
const PRINTING: [&str; 8] =
    ["to_yaml", "to_nice_yaml", "to_json", "to_nice_json", "from_yaml", "indent", "trim", "string"];
/// The filters that turn the keys of a map into values.
const LISTING: [&str; 3] = ["dict2items", "dictsort", "items"];
/// Variables may stand for each other in a circle, so the names of one value need a bound.
const MAX_NAMES: usize = 64;

/// A name without the differences that snake case makes.
pub(super) fn folded(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

pub(super) struct Use<'a> {
    pub chain: Chain,
    /// False if only its presence is tested, or if it is given another name.
    pub is_whole: bool,
    /// The file, its text and the span, if it is printed into an object as it is.
    printed: Option<(&'a Path, &'a str, Span)>,
}

impl Use<'_> {
    pub fn printed_at(&self) -> Option<Place> {
        self.printed.map(|(file, text, span)| Place::new(file.display(), text, span))
    }
}

/// Which filters are taken to hand on the fields of their input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filters {
    /// Only those that are known to leave its keys as they are.
    Merging,
    /// Those too that write it as text.
    Printing,
    /// Also any that has no arguments with which to pick a part of it.
    Plain,
}

pub(super) struct Uses<'a> {
    filters: Filters,
    pub all: Vec<Use<'a>>,
    /// Each chain that is given the value of another, and whether it takes that one's items in turn.
    aliases: Vec<(Chain, Chain, bool)>,
}

/// Where some Jinja is written.
#[derive(Clone)]
struct Site<'a> {
    file: &'a Path,
    text: &'a str,
    is_in_object: bool,
    /// The variable that is being defined, and whether it is a loop's.
    target: Option<(Chain, bool)>,
}

impl<'a> Uses<'a> {
    pub fn of(reached: &'a Reached, filters: Filters) -> Self {
        let mut uses = Self { filters, all: Vec::new(), aliases: Vec::new() };
        for (file, text) in &reached.texts {
            let is_template =
                file.iter().any(|part| part == "templates") || file.extension().is_some_and(|it| it == "j2");
            let site = Site { file, text, is_in_object: is_template, target: None };
            match opwright_yaml::parse(text).ok().filter(|_| !is_template) {
                // A file that is a map defines variables, and one that is a list holds tasks.
                Some(nodes) => nodes.iter().for_each(|node| {
                    let defines = node.as_map().is_some() && node.get("apiVersion").is_none();
                    uses.node(node, &Site { target: defines.then(Default::default), ..site.clone() });
                }),
                None => uses.template(text, &site, None),
            }
        }
        for text in &reached.other_texts {
            let site = Site { file: Path::new(""), text, is_in_object: false, target: None };
            uses.template(text, &site, None);
            opwright_yaml::parse(text).iter().flatten().for_each(|node| uses.node(node, &site));
        }
        uses
    }

    fn node(&mut self, node: &Node, site: &Site<'a>) {
        node.as_str().into_iter().for_each(|text| self.template(text, site, Some(node.span)));
        // What a variable's list is made of may go anywhere.
        node.as_list().into_iter().flatten().for_each(|item| self.node(item, &Site { target: None, ..site.clone() }));
        let entries = node.as_map().unwrap_or_default();
        let only_logs =
            entries.iter().any(|entry| entry.key.rsplit('.').next() == Some("debug")) && node.get("register").is_none();
        for entry in entries {
            let (key, value) = (entry.key.rsplit('.').next().unwrap_or_default(), &entry.value);
            let mut inner = site.clone();
            match &mut inner.target {
                Some((chain, _)) => chain.push(folded(&entry.key)),
                None if site.is_in_object => {}
                // What is only logged changes no output.
                None if only_logs && (key == "debug" || key == "vars") => continue,
                None if key == "set_fact" || key == "vars" => inner.target = value.as_map().map(|_| Default::default()),
                None if LOOPS.contains(&key) => {
                    let variable = node.get("loop_control").and_then(|control| control.get("loop_var")?.as_str());
                    // Every loop has an `item`, so one that is printed need not be this one's.
                    let variable = variable.or((self.filters == Filters::Plain).then_some("item"));
                    inner.target = variable.map(|name| (vec![folded(name)], true));
                }
                None if CONDITIONS.contains(&key) => {
                    let lines = value.as_list().unwrap_or(std::slice::from_ref(value)).iter().filter_map(Node::as_str);
                    lines.for_each(|line| self.code(line, key != "var"));
                }
                None => inner.is_in_object = key.ends_with("definition") || node.get("apiVersion").is_some(),
            }
            self.node(value, &inner);
        }
    }

    /// `span` is that of the scalar, if the text is one.
    fn template(&mut self, text: &str, site: &Site<'a>, span: Option<Span>) {
        static ACTION: LazyLock<Regex> = LazyLock::new(|| {
            let expression = expression_pattern();
            pattern(&format!(r"(?s)\{{#.*?#\}}|\{{\{{[-+]?({expression})-?\}}\}}|\{{%[-+]?\s*(.*?)[-+]?%\}}"))
        });
        static NAMING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)^(?:set\s+(\w+)\s*=|for\s+(\w+)\s+in\s)(.*)"));
        let has_only_actions = site.target.is_some() && ACTION.replace_all(text, "").trim().is_empty();
        for found in ACTION.captures_iter(text) {
            let whole = found.get_match();
            if let Some(statement) = found.get(2).map(|it| it.as_str()) {
                let named = NAMING.captures(statement).and_then(|parts| {
                    let target = (vec![folded(parts.get(1).or(parts.get(2))?.as_str())], parts.get(2).is_some());
                    Some((target, passed_on(&parts[3], self.filters)?))
                });
                match named {
                    Some((target, sources)) => self.alias(&target, sources),
                    None => self.code(statement, statement.starts_with("if") || statement.starts_with("elif")),
                }
            } else if let Some(code) = found.get(1).map(|it| it.as_str()) {
                let target = site.target.as_ref().filter(|_| has_only_actions && !text.contains("for "));
                if let Some((target, sources)) =
                    target.and_then(|target| Some((target, passed_on(code, self.filters)?)))
                {
                    self.alias(target, sources);
                    continue;
                }
                self.code(code, false);
                let printed = Some((site.file, site.text, span.unwrap_or(Span::new(whole.start(), whole.end()))));
                let sources = passed_on(code, Filters::Printing).filter(|_| site.is_in_object).unwrap_or_default();
                self.all.extend(sources.into_iter().map(|chain| Use { chain, is_whole: true, printed }));
            }
        }
    }

    fn alias(&mut self, (target, is_loop): &(Chain, bool), sources: Vec<Chain>) {
        for chain in sources {
            self.aliases.push((target.clone(), chain.clone(), *is_loop));
            self.all.push(Use { chain, is_whole: false, printed: None });
        }
    }

    fn code(&mut self, code: &str, is_condition: bool) {
        static TEST: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"^\s*(is\s+(not\s+)?(defined|undefined|none|mapping|iterable)|\|\s*(length|bool))\b")
        });
        static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*($|and\b|or\b)"));
        for (chain, rest) in chains(code) {
            let is_tested = TEST.is_match(rest) || is_condition && CLAUSE_END.is_match(rest);
            self.all.push(Use { chain, is_whole: !is_tested, printed: None });
        }
    }

    /// These names of a value, and all that it gets by being handed on. `None` if they are too many.
    pub fn names(&self, mut names: BTreeSet<Chain>) -> Option<BTreeSet<Chain>> {
        let mut pending = Vec::from_iter(names.iter().cloned());
        while let Some(name) = pending.pop() {
            for (target, source, _) in &self.aliases {
                let renamed = name.strip_prefix(source.as_slice()).map(|rest| [target, rest].concat());
                pending.extend(renamed.filter(|renamed| names.insert(renamed.clone())));
            }
            if names.len() > MAX_NAMES {
                return None;
            }
        }
        Some(names)
    }

    pub fn is_looped_over(&self, names: &BTreeSet<Chain>) -> bool {
        self.aliases.iter().any(|(_, source, is_loop)| *is_loop && names.contains(source))
    }
}

/// The variables in some Jinja, each with the text that follows it.
fn chains(code: &str) -> Vec<(Chain, &str)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"'[^'{]*'|"[^"{]*"|[A-Za-z_]\w*(?:\.get\(\s*['"][\w-]+['"]\s*\)|\.\w+|\[\s*(?:'[^']*'|"[^"]*"|\d+)\s*\])*"#,
        )
    });
    static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:\.get\(\s*)?(?:'([^']*)'|"([^"]*)")|([A-Za-z_]\w*)"#));
    let mut found = Vec::new();
    for token in TOKEN.find_iter(code).filter(|token| !token.as_str().starts_with(['\'', '"'])) {
        let keys = KEY.captures_iter(token.as_str()).filter_map(|key| key.iter().skip(1).flatten().next());
        let (mut chain, rest) = (Chain::from_iter(keys.map(|key| folded(key.as_str()))), &code[token.end()..]);
        // The last word of a call is a method or a function, and one before `=` is a parameter.
        if rest.starts_with('(') || rest.starts_with('=') && !rest.starts_with("==") {
            chain.pop();
        }
        if chain.len() > 1 && ["vars", "ansiblefacts"].contains(&chain[0].as_str()) {
            chain.remove(0);
        }
        // A task may read the resource back from the cluster.
        let read_back = chain.iter().skip(1).position(|key| key == "spec").map(|at| chain[at + 1..].to_vec());
        found.extend(read_back.into_iter().chain([chain]).filter(|it| !it.is_empty()).map(|chain| (chain, rest)));
    }
    found
}

/// The variables whose fields the expression hands on unchanged. `None` if it does anything else with them.
fn passed_on(code: &str, filters: Filters) -> Option<Vec<Chain>> {
    static FILTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|\s*(?:\w+\.)*(\w+)(\s*\()?"));
    static CONSTANT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\{(\s|[{}:,]|'[^']*'|"[^"]*"|\d|[Tt]rue|[Ff]alse)*\}"#));
    static OTHER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\w\(|\[[^\]'\x22\d]|\)\s*[.\[]|[:+~<>]|[=!]=|\b(if|in|is|not)\b"));
    let hands_on = |filter: Captures| match filters {
        _ if MERGING.contains(&&filter[1]) => true,
        Filters::Merging => false,
        Filters::Printing => PRINTING.contains(&&filter[1]),
        Filters::Plain => filter.get(2).is_none() && !LISTING.contains(&&filter[1]),
    };
    let operands = CONSTANT.replace_all(&FILTER.replace_all(code, " | $2"), "").into_owned();
    let is_plain = FILTER.captures_iter(code).all(hands_on) && !OTHER.is_match(&operands);
    is_plain.then(|| chains(&operands).into_iter().map(|(chain, _)| chain).collect())
}
