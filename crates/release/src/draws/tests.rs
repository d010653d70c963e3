use opwright_chart::{Capabilities, Chart, HelmVersion, Offline, Release, Request};
use opwright_cluster::{Catalog, Name};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value as Json};

use super::*;
use crate::plan::Plan;

/// Ways in which charts make a secret value. Short ones differ in length, as two that are equal by chance cannot be
/// told apart.
const RECIPES: [&str; 17] = [
    r#"print (randAlpha 4) "-" (randAlphaNum 8)"#,
    r#"print (randAlpha 5) "!" (randAlpha 3) | shuffle"#,
    "randInt 100 999 | toString",
    r#"printf "pin=%s;" (randNumeric 5)"#,
    r#"printf "%s!%s" (randAlphaNum 12) (randAlphaNum 4)"#,
    "randAlphaNum 16",
    "randAlphaNum 16 | lower",
    "randAlphaNum 16 | b64enc",
    "randAlphaNum 16 | sha256sum",
    "randAlphaNum 40 | trunc 12",
    "randAscii 20",
    "randNumeric 4",
    "randBytes 24",
    "uuidv4",
    r#"uuidv4 | replace "-" """#,
    r#"printf "db://app:%s@db" (randAlphaNum 16)"#,
    r#"printf "%s%s" (randAlpha 8) (randNumeric 8)"#,
];

/// A chart, and a cluster with these objects.
struct Trial {
    chart: Chart,
    live: Vec<Json>,
}

impl Trial {
    /// A Secret with a key for each recipe, and a ConfigMap with a digest of each and a draw of its own.
    fn new(file: &str, recipes: &[usize], live: Vec<Json>) -> Self {
        let lines = |line: &dyn Fn(usize) -> String| recipes.iter().map(|recipe| line(*recipe)).collect::<String>();
        let template = format!(
            "{}\napiVersion: v1\nkind: Secret\nmetadata: {{name: drawn}}\ndata:\n{}\
             ---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: derived}}\ndata:\n{}  rollme: {{{{ randAlphaNum 16 | quote }}}}\n",
            lines(&|recipe| format!("{{{{- $v{recipe} := {} }}}}", RECIPES[recipe])),
            lines(&|recipe| format!("  key{recipe}: {{{{ $v{recipe} | b64enc | quote }}}}\n")),
            lines(&|recipe| format!("  key{recipe}: {{{{ $v{recipe} | toJson }}}}\n")),
        );
        let files = [("Chart.yaml", &b"{apiVersion: v2, name: app, version: 1.0.0}"[..]), (file, template.as_bytes())];
        Self { chart: Chart::from_files("app", files.into_iter()).unwrap(), live }
    }

    fn revise(&mut self, earlier: &Draws, stored: &[Desired]) -> (Draws, Vec<Desired>) {
        let is_their_tape = !earlier.tape.is_empty();
        let keeper = Keeper {
            earlier,
            stored,
            is_their_tape,
            has_only_a_new_chart: true,
            replaced: &Keys::new(),
            redraws: true,
            now: 0,
        };
        let Kept { rendered, draws, .. } = keeper.render(self).unwrap();
        assert_eq!(draws.clone().replay(self).unwrap().manifest, rendered.manifest, "a replay gives the same bytes");
        // Only what is stored reaches the next revision.
        let tape = serde_json::from_value(serde_json::to_value(&draws.tape).unwrap()).unwrap();
        (Draws { tape, ..draws }, self.objects(&rendered))
    }
}

impl Source for Trial {
    fn render(&mut self, tape: &mut Tape) -> Result<Rendered, Error> {
        let release = Release { name: "web".into(), namespace: "home".into(), revision: 1, is_upgrade: false };
        let (values, capabilities) = (Map::new(), Capabilities::offline(HelmVersion::V3));
        let request = Request { values: &values, release, capabilities: &capabilities, helm_version: HelmVersion::V3 };
        self.chart.render(&request, &mut Offline, tape).map_err(|error| Error::Render(error.to_string()))
    }

    fn objects(&self, rendered: &Rendered) -> Vec<Desired> {
        Plan::leniently(&rendered.manifest, "", &Name::new("home", "web"), 1, &Catalog::default())
    }

    fn live(&mut self, object: &Desired) -> Result<Option<Json>, Error> {
        Ok(self.live.iter().find(|live| ObjectId::of(live) == object.entry.id).cloned())
    }
}

#[test]
fn a_draw_with_few_results_is_kept_when_the_record_is_lost() {
    let secret = r#"{apiVersion: v1, kind: Secret, metadata: {name: drawn}, data: {side: {{ randInt 5 7 | toString | b64enc }} } }"#;
    let files = [("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"), ("templates/a.yaml", secret)];
    let chart = Chart::from_files("app", files.iter().map(|(name, text)| (*name, text.as_bytes()))).unwrap();
    let mut trial = Trial { chart, live: Vec::new() };
    let first = trial.revise(&Draws::default(), &[]).1.remove(0).json;
    trial.live = vec![first.clone()];
    for _ in 0..50 {
        assert_eq!(trial.revise(&Draws::default(), &[]).1[0].json["data"], first["data"]);
    }
}

fn recipes() -> impl Strategy<Value = Vec<usize>> {
    prop::sample::subsequence((0..RECIPES.len()).collect::<Vec<_>>(), 1..RECIPES.len()).prop_shuffle()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_secret_keeps_its_values_however_the_chart_changes_and_whatever_is_lost(
        charts in prop::collection::vec((recipes(), any::<bool>(), 0..3u8), 2..5),
    ) {
        let (mut draws, mut stored) = (Draws::default(), Vec::<Desired>::new());
        for (recipes, is_renamed, loss) in charts {
            let before: Vec<Json> = stored.iter().map(|object| object.json.clone()).collect();
            let mut trial = Trial::new(if is_renamed { "templates/b.yaml" } else { "templates/a.yaml" }, &recipes, before.clone());
            (draws, stored) = match loss {
                0 => trial.revise(&draws, &stored),
                1 => trial.revise(&Draws::default(), &stored),
                _ => trial.revise(&Draws::default(), &[]),
            };
            let [secret, derived] = [0, 1].map(|position| &stored[position].json["data"]);
            for key in recipes.iter().map(|recipe| format!("key{recipe}")) {
                if let Some(old) = before.first().and_then(|old| old["data"].get(&key)) {
                    prop_assert_eq!(&secret[&key], old, "{}", key);
                }
                let plain = texts::decoded(secret[&key].as_str().unwrap());
                prop_assert_eq!(plain.as_deref(), derived[&key].as_str(), "{}", key);
            }
            prop_assert!(before.get(1).is_none_or(|old| old["data"]["rollme"] != derived["rollme"]));
        }
    }
}
