//! Jobs that run once, or once for each form: which have run, and how each ended. No I/O.
//!
//! A Job that is absent may never have been made, or may have run and gone, and no record written before or after its
//! creation can tell which. So it is created suspended, then recorded, and only then started. Without a record it has
//! therefore never run, and with one it is never made again. Its time to live is withheld until its end is recorded.

use opwright_cluster::{Name, NameParts};
use opwright_manifest::{Fingerprint, ObjectId, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{Desired, End, Entry, ObjectSet, Rerun, Summary, is_default, set_metadata};

/// The annotation of a resource that lists its [`Runs`], so that they outlast the record of its set.
pub const RUNS: &str = "opwright.dev/runs";
/// How many Jobs of one set may have a rule. The annotation holds as many again that have left it.
pub const MOST_RUNS: usize = 250;
/// The annotation of a Job that holds its [`Launch`].
const LAUNCH: &str = "opwright.dev/run";
const FORMAT: u32 = 1;
const TIME_TO_LIVE: &str = "ttlSecondsAfterFinished";

/// What a rule says about one Job of a set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRule {
    when: Run,
    /// Of the Job as its author wrote it, without its namespace.
    form: Fingerprint,
    /// Its [`Desired::fixed_spec`].
    spec: Fingerprint,
    /// Of the file that made it.
    template: Fingerprint,
    /// A run has counted for this entry. An outdated set must not take a later run for a reason to repeat its own.
    #[serde(default, skip_serializing_if = "is_default")]
    is_settled: bool,
    /// An edit has changed its pods after it had run.
    #[serde(default, skip_serializing_if = "is_default")]
    is_edited: bool,
}

/// The latest run of each Job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs(pub(crate) Vec<RunRecord>);

/// A Job that has been let run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunRecord {
    pub namespace: String,
    pub name: String,
    /// Later runs have higher ones. A Job that ran before it had a rule has 0.
    pub number: u32,
    form: Fingerprint,
    template: Fingerprint,
    #[serde(default, skip_serializing_if = "is_default")]
    is_once: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: Option<End>,
}

/// The text of [`RUNS`].
#[derive(Serialize, Deserialize)]
struct Annotation {
    format: u32,
    /// The set that they are of. People copy resources, annotations and all.
    namespace: String,
    name: String,
    jobs: Runs,
}

/// Which run a live Job is, and what has been withheld from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Launch {
    pub number: u32,
    form: Fingerprint,
    #[serde(skip_serializing_if = "is_default")]
    pub is_unstarted: bool,
    /// Its author has suspended it, for somebody else to start.
    #[serde(skip_serializing_if = "is_default")]
    stays_suspended: bool,
    #[serde(skip_serializing_if = "is_default")]
    time_to_live: Option<i64>,
}

impl RunRule {
    /// For a Job that has neither shape nor marks yet.
    pub fn new(when: Run, job: &Desired) -> Self {
        let mut form = job.json.clone();
        form["metadata"]["namespace"].take();
        // The path starts with the chart's name, which may change.
        let template = job.source.split_once('/').map_or("", |(_, within)| within);
        Self {
            when,
            form: Fingerprint::of(&form),
            spec: job.fixed_spec.unwrap_or_default(),
            template: Fingerprint::of(template),
            is_settled: false,
            is_edited: false,
        }
    }

    /// This rule, with what is known of its Job under an earlier one.
    pub(crate) fn after(self, earlier: Option<&Self>) -> Self {
        let is_settled = earlier.is_some_and(|earlier| earlier.is_settled && earlier.form == self.form);
        Self { is_settled, is_edited: earlier.is_some_and(|earlier| earlier.is_edited), ..self }
    }

    fn record(&self, id: &ObjectId, number: u32, form: Fingerprint) -> RunRecord {
        let (namespace, name, is_once) = (id.namespace.clone(), id.name.clone(), self.when == Run::Once);
        RunRecord { namespace, name, number, form, template: self.template, is_once, end: None }
    }
}

impl RunRecord {
    pub fn id(&self) -> ObjectId {
        let (namespace, name) = (self.namespace.clone(), self.name.clone());
        ObjectId { group: "batch".into(), kind: "Job".into(), namespace, name }
    }

    fn is_of(&self, id: &ObjectId) -> bool {
        id.is("batch", "Job") && id.name == self.name && id.namespace == self.namespace
    }

    /// Whether the live Job of its name is this run.
    pub fn is(&self, live: &Summary) -> bool {
        live.launch.as_ref().is_none_or(|launch| launch.number == self.number)
    }
}

impl Runs {
    /// Reads the text of [`RUNS`] for the set of this name. It may have been restored from another namespace.
    pub fn parse(annotation: &str, set: &Name) -> Result<Self, String> {
        let unreadable = |cause: String| format!("cannot read the annotation {RUNS}, so no Job is run: {cause}");
        let parsed: Json = serde_json::from_str(annotation).map_err(|error| unreadable(error.to_string()))?;
        if let Some(format) = parsed["format"].as_u64().filter(|format| *format > FORMAT.into()) {
            return Err(unreadable(format!("a later Opwright wrote it, in format {format}")));
        }
        let stored = Annotation::deserialize(parsed).map_err(|error| unreadable(error.to_string()))?;
        if stored.jobs.0.len() > 2 * MOST_RUNS {
            return Err(unreadable(format!("it lists more than {} Jobs", 2 * MOST_RUNS)));
        }
        Ok(if stored.name == set.name { stored.jobs.moved(&stored.namespace, &set.namespace) } else { Self::default() })
    }

    /// The text of [`RUNS`].
    pub fn annotation(&self, set: &Name) -> String {
        let NameParts { namespace, name } = set.clone().into_parts();
        json!(Annotation { format: FORMAT, namespace, name, jobs: self.clone() }).to_string()
    }

    /// As they are for a copy of their set in another namespace.
    pub fn moved(mut self, from: &str, to: &str) -> Self {
        self.0.iter_mut().filter(|run| run.namespace == from).for_each(|run| to.clone_into(&mut run.namespace));
        self
    }

    /// Takes in what another copy knows better.
    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|run| self.insert(run));
    }

    fn insert(&mut self, run: RunRecord) {
        let progress = |run: &RunRecord| (run.number, run.end.is_some());
        match self.0.iter_mut().find(|known| known.name == run.name && known.namespace == run.namespace) {
            Some(known) if progress(known) < progress(&run) => *known = run,
            Some(_) => {}
            None => self.0.push(run),
        }
    }

    /// Whether a later run has come from the template of this one, which runs on each change.
    pub(crate) fn supersede(&self, run: &RunRecord) -> bool {
        !run.is_once && self.0.iter().any(|later| later.template == run.template && later.number > run.number)
    }

    pub(crate) fn get(&self, id: &ObjectId) -> Option<&RunRecord> {
        self.0.iter().find(|run| run.is_of(id))
    }
}

impl Launch {
    pub fn of(job: &Json) -> Option<Box<Self>> {
        serde_json::from_str(job["metadata"]["annotations"][LAUNCH].as_str()?).ok()
    }

    /// Makes a Job into one that does nothing until it is started.
    pub fn prepare(job: &mut Json, rule: &RunRule, runs: &Runs) {
        let Some(spec) = job["spec"].as_object_mut() else { return };
        let time_to_live = spec.get(TIME_TO_LIVE).and_then(Json::as_i64);
        spec.retain(|field, _| field != TIME_TO_LIVE || time_to_live.is_none());
        let stays_suspended = spec.insert("suspend".into(), true.into()) == Some(true.into());
        let number = runs.0.iter().map(|run| run.number).max().unwrap_or(0).saturating_add(1);
        let launch = Self { number, form: rule.form, is_unstarted: true, stays_suspended, time_to_live };
        set_metadata(job, "annotations", LAUNCH, &json!(launch).to_string());
    }

    /// The merge patch that gives the Job what its record now allows: its start, or else its expiry.
    pub fn next_patch(&self, run: &RunRecord) -> Option<Json> {
        let (next, spec) = match (&run.end, self.time_to_live) {
            (None, _) if self.is_unstarted => {
                (Self { is_unstarted: false, ..self.clone() }, json!({"suspend": self.stays_suspended}))
            }
            (Some(_), Some(seconds)) => (Self { time_to_live: None, ..self.clone() }, json!({TIME_TO_LIVE: seconds})),
            _ => return None,
        };
        Some(json!({"metadata": {"annotations": {LAUNCH: json!(next).to_string()}}, "spec": spec}))
    }
}

impl ObjectSet {
    /// Whether there is anything to say in [`RUNS`], if only that nothing has run.
    pub fn has_runs(&self) -> bool {
        !self.runs.0.is_empty() || self.inventory.iter().any(|entry| entry.run.is_some())
    }

    /// For a set that a new change has been aimed at: has each Job compared with its latest run afresh.
    pub fn unsettle_runs(&mut self) {
        self.inventory.iter_mut().flat_map(|entry| &mut entry.run).for_each(|rule| rule.is_settled = false);
    }

    /// The run that the entry asks for, if there has been one.
    pub(crate) fn run_of(&self, entry: &Entry) -> Option<&RunRecord> {
        let rule = entry.run.as_ref()?;
        match self.runs.get(&entry.id) {
            Some(run) => (rule.when == Run::Once || rule.is_settled || run.form == rule.form).then_some(run),
            None if rule.when == Run::Once => self.run_under_another_name(&entry.id, rule),
            None => None,
        }
    }

    /// A name may hold a revision's number, a version or a draw. So the new names of a template take the places of
    /// those that it no longer renders.
    fn run_under_another_name(&self, id: &ObjectId, rule: &RunRule) -> Option<&RunRecord> {
        let is_alike = |other: &RunRule| other.when == Run::Once && other.template == rule.template;
        let is_new = |entry: &&Entry| entry.run.as_deref().is_some_and(is_alike) && self.runs.get(&entry.id).is_none();
        let place = self.inventory.iter().filter(is_new).position(|entry| entry.id == *id)?;
        self.dropped_runs(rule).nth(place)
    }

    fn dropped_runs(&self, rule: &RunRule) -> impl Iterator<Item = &RunRecord> {
        let template = rule.template;
        self.runs.0.iter().filter(move |run| run.template == template && !self.lists(&run.id()))
    }

    /// The runs without an end that the entry's next run would succeed.
    pub(crate) fn unfinished_before(&self, entry: &Entry) -> Vec<ObjectId> {
        let Some(rule) = entry.run.as_ref().filter(|_| self.run_of(entry).is_none()) else { return Vec::new() };
        let earlier = self.runs.get(&entry.id).into_iter().chain(self.dropped_runs(rule));
        earlier.filter(|run| run.end.is_none()).map(RunRecord::id).collect()
    }

    /// For a live Job of ours while the entry still asks for a run: whether it has to make way for that.
    pub(crate) fn is_outdated(&self, entry: &Entry, live: &Summary) -> bool {
        let known = self.runs.get(&entry.id);
        match &live.launch {
            Some(launch) if launch.is_unstarted => self.run_to_record(entry, live).is_none(),
            // A run that nothing has recorded yet may be the one that is asked for.
            launch => known.is_some_and(|known| launch.as_ref().is_none_or(|launch| launch.number <= known.number)),
        }
    }

    /// The run that a live Job of ours is waiting to be, if the entry asks for just that.
    pub(crate) fn run_to_record(&self, entry: &Entry, live: &Summary) -> Option<RunRecord> {
        let (rule, launch) = entry.run.as_ref().zip(live.launch.as_ref())?;
        let is_next = self.runs.get(&entry.id).is_none_or(|known| known.number < launch.number);
        let is_asked_for = launch.form == rule.form && entry.hold.is_none() && self.run_of(entry).is_none();
        (launch.is_unstarted && !live.is_deleting && is_next && is_asked_for)
            .then(|| rule.record(&entry.id, launch.number, rule.form))
    }

    /// A run that has begun without a record: the records were lost, or the Job had no rule at the time.
    pub(crate) fn unrecorded_run(&self, entry: &Entry, live: Option<&Summary>) -> Option<RunRecord> {
        let rule = entry.run.as_ref()?;
        if let Some(launch) = live.and_then(|live| live.launch.as_ref()) {
            return (!launch.is_unstarted).then(|| rule.record(&entry.id, launch.number, launch.form));
        }
        let has_run = live.is_some() || (entry.end.is_some() && entry.fixed_spec.is_some());
        let form = if entry.fixed_spec == Some(rule.spec) { rule.form } else { Fingerprint::default() };
        (has_run && self.runs.get(&entry.id).is_none())
            .then(|| RunRecord { end: entry.end.clone(), ..rule.record(&entry.id, 0, form) })
    }

    pub(crate) fn record_run(&mut self, run: Option<RunRecord>) {
        self.runs.merge(Runs(Vec::from_iter(run)));
    }

    /// Has each entry say how its run has ended, and forgets the runs that can no longer count for any.
    pub(crate) fn settle_runs(&mut self) {
        for position in 0..self.inventory.len() {
            let run = self.run_of(&self.inventory[position]).cloned();
            let entry = &mut self.inventory[position];
            let Some(rule) = &mut entry.run else { continue };
            if let Some(own) = self.runs.0.iter_mut().find(|run| run.is_of(&entry.id)) {
                (own.template, own.is_once) = (rule.template, rule.when == Run::Once);
            }
            rule.is_settled = run.is_some();
            entry.hold.take_if(|_| run.is_some());
            rule.is_edited |= run.is_some() && rule.when == Run::Once && entry.rerun == Rerun::Due;
            // These also keep the Job from running again should its rule be withdrawn.
            entry.fixed_spec = run.as_ref().filter(|run| run.is_of(&entry.id)).map(|_| rule.spec);
            (entry.end, entry.rerun) = (run.and_then(|run| run.end), Rerun::No);
        }
        let counts = |run: &&RunRecord| run.end.is_none() || !self.runs.supersede(run) || self.lists(&run.id());
        self.runs = Runs(self.runs.0.iter().filter(counts).cloned().collect());
    }

    pub(crate) fn run_notice(&self, entry: &Entry) -> Option<String> {
        let (id, rule, run) = (&entry.id, entry.run.as_ref()?, self.run_of(entry)?);
        if !run.is_of(id) {
            return Some(format!("{id} is not run: it runs only once, and has run under the name {}", run.name));
        }
        (rule.is_edited && rule.when == Run::Once && run.form != rule.form)
            .then(|| format!("{id} runs only once, so the change to it has no effect"))
    }
}

#[cfg(test)]
mod tests;
