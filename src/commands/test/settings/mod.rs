//! Changes each setting of a chart and changes it back, and holds the results against fresh installs.
//!
//! A round in the cluster takes seconds, so settings that are unlikely to fail share one. A round with a fault is split
//! until one setting is left.

mod dry_runs;
mod edits;
mod findings;
mod lane;
mod plan;
mod round;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use opwright_check::{Place, Rule};
use opwright_explore::Trial;
use opwright_manifest::ObjectId;
use opwright_sandbox::Controllers;
use opwright_watches::Watch;

use super::bench::Bench;
use super::life_cycle::Samples;
use super::objects::Field;
use super::subject::Subject;
use crate::local::project::Project;
use edits::Edit;
use lane::Lane;
use plan::Batch;
use round::{Fault, Outcome};

/// Rounds at once. It does not depend on the machine, and most of a round is waiting.
const LANES: usize = 6;

pub struct Choice<'a> {
    pub seed: u64,
    /// Only the settings at or below these, if there are any.
    pub paths: &'a [String],
}

/// The tests of one chart's settings.
struct Run<'a> {
    bench: &'a Bench<'a>,
    subject: &'a Subject<'a>,
    chart: opwright_explore::Subject<'a>,
    queue: RefCell<VecDeque<Vec<&'a Edit>>>,
    under_way: Cell<usize>,
    /// Fields that differ whatever is changed: they are random, or have been reported.
    noise: RefCell<BTreeSet<Field>>,
    found: RefCell<Vec<findings::Found<'a>>>,
    /// A render says that the sample itself cannot be upgraded.
    refuses_upgrades: bool,
    /// The places where the chart has turned out to refuse any upgrade.
    refusals: RefCell<BTreeSet<String>>,
    /// Held for a round whose objects have names that no lane can keep to itself.
    sole: tokio::sync::Mutex<()>,
}

pub async fn test(bench: &Bench<'_>, project: &Project, samples: &Samples<'_>, choice: &Choice<'_>) -> Result<()> {
    // A round ends when the objects are applied. Pods would only take time, unless something waits for them.
    let waits = |watch: &Watch| !watch.needs.is_empty() || watch.rules.objects.iter().any(|rule| rule.after.is_some());
    if project.selections.len() == 1 && !project.files.watches.iter().all(waits) {
        bench.plane.run_controllers(Controllers::Jobs)?;
    }
    let mut is_any_chosen = choice.paths.is_empty();
    for (position, watch) in project.files.watches.iter().enumerate() {
        let subjects = samples.ready().map(|(sample, _)| &sample.subject);
        let subjects: Vec<_> = subjects.filter(|it| it.watch.is_some_and(|its| std::ptr::eq(its, watch))).collect();
        let specs: Vec<_> = subjects.iter().map(|subject| subject.spec()).collect();
        let Some((&subject, chart)) = subjects.first().and_then(|it| Some((it, it.chart(&specs)?))) else {
            bench.skip(&watch.kind, "its settings", "no sample of it has become ready".to_owned());
            is_any_chosen = true;
            continue;
        };
        subject.have_generations_kept(bench).await?;
        bench.begin(format!("Exploring {}", watch.kind), 0);
        let (edits, is_cut_short) = edits::find(&chart, choice.paths, &bench.progress);
        if is_cut_short {
            let message = format!("the exploration of the chart {} was cut short", watch.chart.name());
            bench.add(Rule::Incomplete.error(
                Place::of(subject.sample, "kind"),
                message,
                "choose settings with --setting",
            ));
        }
        is_any_chosen |= !edits.is_empty();
        // The run borrows the edits, so they must outlive it.
        let mut checked;
        let (queue, under_way, noise, found, refusals, sole) = Default::default();
        let refuses_upgrades = subject.trial().is_some_and(|trial| !chart.upgrade(trial).errors.is_empty());
        let run = Run { bench, subject, chart, refuses_upgrades, queue, under_way, noise, found, refusals, sole };
        bench.begin(format!("Changing the settings of {}", watch.kind), 0);
        checked = run.with_refusals(edits).await?;
        fastrand::Rng::with_seed(choice.seed).shuffle(&mut checked);
        run.all(&checked, position).await?;
    }
    anyhow::ensure!(is_any_chosen, "no setting at {} changes any object", opwright_manifest::listed(choice.paths));
    Ok(())
}

impl<'a> Run<'a> {
    async fn all(&self, edits: &'a [Edit], position: usize) -> Result<()> {
        let bench = self.bench;
        bench.progress.set_length(edits.len() as u64);
        self.queue.replace(self.plan(edits).into());
        let most = LANES.min(self.queue.borrow().len());
        let lanes = Lane::open_all(bench, self.subject, position, most).await?;
        try_join_all(lanes.iter().map(|lane| self.work(lane))).await?;
        self.report(edits);
        try_join_all(lanes.iter().map(Lane::close)).await.map(drop)
    }

    async fn work(&self, lane: &Lane<'_>) -> Result<()> {
        loop {
            let next = self.queue.borrow_mut().pop_front();
            match next {
                Some(edits) => {
                    self.under_way.update(|count| count + 1);
                    self.try_together(lane, edits).await?;
                    self.under_way.update(|count| count - 1);
                }
                None if self.under_way.get() == 0 => return Ok(()),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    async fn try_together(&self, lane: &Lane<'_>, edits: Vec<&'a Edit>) -> Result<()> {
        let batch = Batch::of(&self.chart, edits);
        if batch.edits.len() > 1 && !batch.is_rendered() {
            self.split(batch.edits, None);
            return Ok(());
        }
        let refusal = self.refuses_upgrades.then(|| self.upgrade_refusal(&batch.from)).flatten();
        if let Some(cause) = refusal.as_ref().filter(|it| self.refusals.borrow().contains(*it)) {
            batch.edits.iter().for_each(|edit| self.skip(edit, format!("the chart refuses every edit, at {cause}")));
            return Ok(());
        }
        let turn = if batch.has_fixed_names() { Some(self.sole.lock().await) } else { None };
        let outcome = self.round(lane, &batch).await?;
        drop(turn);
        match (&batch.edits[..], outcome) {
            ([edit, ..], Outcome::Faults(faults)) if let Some(cause) = upgrade_failure(&faults, refusal.as_deref()) => {
                self.refusals.borrow_mut().extend(refusal);
                self.tell_of_refusal(edit, &batch, cause);
                self.queue.borrow_mut().push_back(batch.edits.clone());
            }
            (_, Outcome::Faults(faults)) if faults.is_empty() => batch.edits.iter().for_each(|edit| self.pass(edit)),
            ([edit], outcome) => self.conclude(edit, &batch, outcome),
            (_, outcome) => self.split(batch.edits.clone(), outcome.culprit(&batch)),
        }
        Ok(())
    }

    /// The place where the chart fails even an upgrade that changes nothing.
    fn upgrade_refusal(&self, trial: &Trial) -> Option<String> {
        self.chart.upgrade(trial).errors.first()?.location().map(|(file, line)| format!("{file}:{line}"))
    }

    /// Those that change the culprit are parted from the others, or else the halves are.
    fn split(&self, mut edits: Vec<&'a Edit>, culprit: Option<Field>) {
        let is_same = |id: &ObjectId, other: &ObjectId| id.kind == other.kind && id.name == other.name;
        let touches = |edit: &&Edit, is_exact: bool| {
            culprit.iter().any(|(id, keys)| {
                let mut changed = edit.changes.iter().filter(|(other, _)| is_same(id, other));
                changed.any(|(_, other)| !is_exact || other.starts_with(keys) || keys.starts_with(other))
            })
        };
        let parted =
            [true, false].map(|is_exact| edits.iter().partition::<Vec<&Edit>, _>(|edit| touches(edit, is_exact)));
        let parts = parted.into_iter().find(|(suspects, others)| !suspects.is_empty() && !others.is_empty());
        let (first, second) = parts.unwrap_or_else(|| (edits.split_off(edits.len() / 2), edits));
        self.queue.borrow_mut().extend([first, second]);
    }

    fn pass(&self, edit: &Edit) {
        self.bench.pass(self.subject.sample.kind(), &edit.to_string());
        self.bench.progress.inc(1);
    }

    fn skip(&self, edit: &Edit, reason: String) {
        self.bench.skip(self.subject.sample.kind(), &edit.to_string(), reason);
        self.bench.progress.inc(1);
    }
}

/// The failure of an edit, if it is at this place in the chart.
fn upgrade_failure(faults: &[Fault], place: Option<&str>) -> Option<String> {
    let [Fault::Fails(cause) | Fault::Refused(cause) | Fault::NoWayBack(cause)] = faults else { return None };
    cause.contains(&format!("{}:", place?)).then(|| cause.clone())
}
