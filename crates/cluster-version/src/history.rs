//! The releases that the cluster has had, newest first.

use serde::{Deserialize, Serialize};

use crate::order::Mode;

const LONGEST: usize = 100;
/// So many of the latest are never trimmed.
const RECENT: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<Update>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Update {
    pub state: State,
    pub version: String,
    pub image: String,
    started_time: String,
    completion_time: Option<String>,
    /// Whether its signatures were checked.
    verified: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    accepted_risks: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Partial,
    Completed,
}

impl History {
    pub fn all(&self) -> &[Update] {
        &self.0
    }

    pub fn latest(&self) -> Option<&Update> {
        self.0.first()
    }

    pub fn last_completed(&self) -> Option<&Update> {
        self.0.iter().find(|update| update.state == State::Completed)
    }

    pub fn mode(&self) -> Mode {
        match (self.latest(), self.last_completed()) {
            (_, None) => Mode::Install,
            (Some(Update { state: State::Completed, .. }), _) => Mode::Reconcile,
            _ => Mode::Upgrade,
        }
    }

    /// An update that is given up gets its end, and stays partial.
    pub fn begin(&mut self, version: &str, image: &str, accepted_risks: String) {
        if let Some(latest) = self.0.first_mut() {
            latest.completion_time.get_or_insert_with(now);
        }
        let (version, image) = (version.to_owned(), image.to_owned());
        self.0.insert(0, Update { version, image, started_time: now(), accepted_risks, ..Update::default() });
        while self.0.len() > LONGEST {
            self.trim();
        }
    }

    pub fn complete(&mut self) {
        if let Some(latest) = self.0.first_mut() {
            (latest.state, latest.completion_time) = (State::Completed, Some(now()));
        }
    }

    /// Drops the oldest partial entry or else the oldest, but never the install, a recent one or the last completed.
    fn trim(&mut self) {
        let last_completed = self.0.iter().position(|update| update.state == State::Completed);
        let spare = (RECENT..self.0.len() - 1).rev().filter(|index| Some(*index) != last_completed);
        let least = spare.min_by_key(|index| self.0[*index].state == State::Completed);
        self.0.remove(least.unwrap_or(RECENT));
    }
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Oldest first. A version that ends in `?` was not completed.
    pub fn history(versions: &[&str]) -> History {
        let mut history = History::default();
        for version in versions {
            history.begin(version.trim_end_matches('?'), "image", String::new());
            if !version.ends_with('?') {
                history.complete();
            }
        }
        history
    }

    #[test]
    fn the_mode_follows_from_what_was_completed() {
        let modes = [&[][..], &["1?", "2?"], &["1"], &["1", "2?"], &["1", "2?", "3"]].map(|all| history(all).mode());
        assert_eq!(modes, [Mode::Install, Mode::Install, Mode::Reconcile, Mode::Upgrade, Mode::Reconcile]);
    }

    #[test]
    fn an_abandoned_update_ends_and_stays_partial() {
        let History(updates) = history(&["1", "2?", "3?"]);
        assert_eq!((updates[1].state, updates[1].completion_time.is_some()), (State::Partial, true));
        assert_eq!(updates[0].completion_time, None);
    }

    #[test]
    fn trimming_spares_the_install_the_latest_and_the_last_completed() {
        let versions: Vec<_> = (0..300).map(|n| if n < 150 { n.to_string() } else { format!("{n}?") }).collect();
        let history = history(&versions.iter().map(String::as_str).collect::<Vec<_>>());
        let kept: Vec<_> = history.all().iter().map(|update| update.version.as_str()).collect();
        assert_eq!((kept.len(), &kept[..RECENT], kept[99]), (100, &["299", "298", "297", "296", "295"][..], "0"));
        assert_eq!(history.last_completed().unwrap().version, "149");
    }
}
