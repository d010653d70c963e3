//! `rollout`: how the resources of a kind take a new chart or new settings.

use std::time::Duration;

use opwright_manifest::{Selector, parse_duration};
use opwright_yaml::{Diagnostic, Node};

use crate::entry::Reader;

const KEYS: [&str; 4] = ["batch", "deadline", "onFailure", "first"];

/// A watch's `rollout`.
#[derive(Clone, Debug)]
pub struct Rollout {
    pub batch: Batch,
    /// How long a resource may take to be ready again.
    pub deadline: Duration,
    /// One that misses the deadline is taken back, besides halting the rest.
    pub rolls_back: bool,
    /// The resources that go before all others.
    pub first: Option<Selector>,
}

/// How many resources move at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    Count(usize),
    Percent(usize),
}

impl Default for Rollout {
    fn default() -> Self {
        Self { batch: Batch::Percent(10), deadline: Duration::from_secs(600), rolls_back: false, first: None }
    }
}

impl Batch {
    /// The size of a batch among this many resources. A percentage is rounded down, but never to none.
    pub fn size_among(self, resources: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (resources * percent / 100).max(1),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|it| (1..=100).contains(it)).map(Self::Percent),
            None => text.parse().ok().filter(|count| *count > 0).map(Self::Count),
        }
    }
}

impl Reader<'_> {
    /// A key of `rollout` that is indented too little would be ignored, and with it a rollback.
    pub(super) fn refuse_stray_rollout_keys(&self, entry: &Node) -> Result<(), Diagnostic> {
        let mut fields = entry.as_map().unwrap_or_default().iter();
        let Some(stray) = fields.find(|field| KEYS.iter().any(|key| key.eq_ignore_ascii_case(&field.key))) else {
            return Ok(());
        };
        Err(self.source.error(stray.key_span, format!("`{}` belongs within `rollout`", stray.key)))
    }

    pub(super) fn rollout(&mut self, node: &Node) -> Result<Rollout, Diagnostic> {
        if node.as_map().is_none() {
            let error = self.source.error(node.span, "expected a map, such as `{batch: 10%}`");
            return Err(error.help("to move all resources at once, write `rollout: {first: {}}`"));
        }
        // An empty selector matches everything, so a `first` whose labels are indented too little would move them all.
        self.source.refuse_empty(node, &["first"])?;
        let fields = self.source.strict_fields(node, &KEYS)?;
        let mut rollout = Rollout::default();
        if let Some(node) = fields.get("batch") {
            let expected = "expected a number of resources, or a percentage from 1% to 100%";
            let batch = Batch::parse(&self.source.text(node)?);
            rollout.batch = batch.ok_or_else(|| self.source.error(node.span, expected))?;
        }
        if let Some(node) = fields.get("deadline") {
            let deadline = parse_duration(&self.source.text(node)?);
            rollout.deadline = deadline.map_err(|cause| self.source.error(node.span, cause.to_string()))?;
            if rollout.deadline < Duration::from_secs(1) {
                return Err(self.source.error(node.span, "expected at least 1s"));
            }
        }
        if let Some(node) = fields.get("onFailure") {
            rollout.rolls_back = self.source.choice(node, &[("halt", false), ("rollback", true)])?;
        }
        rollout.first = fields.get("first").map(|node| self.selector(node)).transpose()?;
        Ok(rollout)
    }
}
