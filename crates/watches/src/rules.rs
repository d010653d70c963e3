//! Reads what an entry says about its objects, its reach and its predecessor.

use opwright_chart::Chart;
use opwright_manifest::{Access, ObjectRule, Ownership, Predecessor, ReachException, Run, Write};
use opwright_manifest::{Matcher, PatchPoint};
use opwright_yaml::{Diagnostic, Node};

use super::source::{Fields, Source};

const WRITES: [(&str, Write); 3] = [("fields", Write::Fields), ("once", Write::Once), ("whole", Write::Whole)];
const OWNERSHIPS: [(&str, Ownership); 4] = [
    ("owned", Ownership::Owned),
    ("shared", Ownership::Shared),
    ("borrowed", Ownership::Borrowed),
    ("ownedOrBorrowed", Ownership::OwnedOrBorrowed),
];
const RUNS: [(&str, Run); 2] = [("once", Run::Once), ("onChange", Run::OnChange)];
const RULE_KEYS: [&str; 7] = ["match", "write", "ownership", "generateOnce", "patches", "after", "run"];

impl Source<'_> {
    pub(super) fn object_rules(
        &mut self,
        node: &Node,
        chart: &Chart,
    ) -> Result<(Vec<ObjectRule>, Vec<PatchPoint>), Diagnostic> {
        let (mut rules, mut points) = (Vec::new(), Vec::new());
        for node in self.list(node, "a list of rules, each with `match`")? {
            let fields = self.strict_fields(node, &RULE_KEYS)?;
            let matcher = fields.get("match").ok_or_else(|| self.error(node.span, "`match` is missing"))?;
            let rule = ObjectRule {
                matcher: self.matcher(matcher)?,
                write: fields.get("write").map(|node| self.choice(node, &WRITES)).transpose()?,
                ownership: fields.get("ownership").map(|node| self.choice(node, &OWNERSHIPS)).transpose()?,
                generate_once: fields.get("generateOnce").map(|node| self.texts(node)).transpose()?,
                after: fields.get("after").map(|node| self.awaited(node, chart)).transpose()?,
                run: fields.get("run").map(|node| self.choice(node, &RUNS)).transpose()?,
            };
            let Matcher { group, kind, .. } = &rule.matcher;
            let may_be_job = group.iter().all(|group| group == "batch") && kind.iter().all(|kind| kind == "Job");
            if rule.run.is_some() && !may_be_job {
                return Err(self.error(node.span, "`run` is for Jobs"));
            }
            let is_about_keys = rule.generate_once.is_some() || rule.write == Some(Write::Whole);
            if is_about_keys && rule.matcher.kind.as_ref().is_some_and(|kind| kind != "Secret" && kind != "ConfigMap") {
                return Err(self.error(node.span, "`generateOnce` and `write: whole` are for Secrets and ConfigMaps"));
            }
            for node in fields.get("patches").map_or(Ok(&[][..]), |node| self.list(node, "a list, each with `from`"))? {
                let fields = self.strict_fields(node, &["from", "root"])?;
                let (field, root) = (self.required(&fields, "from")?.0, self.text_of(&fields, "root")?);
                points.push(PatchPoint { matcher: rule.matcher.clone(), field, root: root.unwrap_or_default() });
            }
            let is_about_writes = rule.write.is_some() || rule.ownership.is_some() || rule.generate_once.is_some();
            if is_about_writes || rule.after.is_some() || rule.run.is_some() {
                rules.push(rule);
            }
        }
        Ok((rules, points))
    }

    /// Nothing waits for an object that is not rendered, so a misspelt kind would pass in silence.
    fn awaited(&mut self, node: &Node, chart: &Chart) -> Result<Vec<Matcher>, Diagnostic> {
        let mut awaited = Vec::new();
        for node in self.list(node, "a list of objects to wait for, each written as `match` is")? {
            let matcher = self.matcher(node)?;
            if let Some(kind) = matcher.kind.as_ref().filter(|kind| !chart.mentions(kind)) {
                self.warn(node.span, format!("the chart never mentions the kind `{kind}`, so nothing waits"), None);
            }
            awaited.push(matcher);
        }
        Ok(awaited)
    }

    fn matcher(&mut self, node: &Node) -> Result<Matcher, Diagnostic> {
        let fields = self.strict_fields(node, &["group", "kind", "name", "template"])?;
        let text = |key| self.text_of(&fields, key);
        Ok(Matcher { group: text("group")?, kind: text("kind")?, name: text("name")?, template: text("template")? })
    }

    pub(super) fn reach_exceptions(&mut self, node: &Node) -> Result<Vec<ReachException>, Diagnostic> {
        let mut exceptions = Vec::new();
        for node in self.list(node, "a list of kinds, each with `access`")? {
            let fields = self.strict_fields(node, &["group", "kind", "access"])?;
            let access = fields.get("access").ok_or_else(|| self.error(node.span, "`access` is missing"))?;
            exceptions.push(ReachException {
                group: self.text_of(&fields, "group")?.unwrap_or_default(),
                kind: self.required(&fields, "kind")?.0,
                access: self.choice(access, &[("read", Access::Read), ("write", Access::Write)])?,
            });
        }
        Ok(exceptions)
    }

    pub(super) fn predecessor(&mut self, node: &Node) -> Result<Predecessor, Diagnostic> {
        let fields = self.strict_fields(node, &["finalizers", "fieldManagers", "managedBy"])?;
        let texts = |key| fields.get(key).map_or(Ok(Vec::new()), |node| self.texts(node));
        Ok(Predecessor {
            finalizers: texts("finalizers")?,
            field_managers: texts("fieldManagers")?,
            managed_by: texts("managedBy")?,
        })
    }

    pub(super) fn text_of(&self, fields: &Fields, key: &str) -> Result<Option<String>, Diagnostic> {
        fields.get(key).map(|node| self.text(node)).transpose()
    }

    pub(super) fn texts(&self, node: &Node) -> Result<Vec<String>, Diagnostic> {
        self.list(node, "a list of names")?.iter().map(|node| self.text(node)).collect()
    }
}
