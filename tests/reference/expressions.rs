//! Health checks in CEL, in the environment that Flux gives them.

use opwright_engine::Expression;
use opwright_manifest::text;
use serde_json::json;

use super::*;

/// For each type, the ways to write a value of it. A capital letter after `$` stands for a value of that type.
const GRAMMAR: [(char, &[&str]); 6] = [
    (
        'B',
        &[
            "has(status.absent)",
            "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
            "status.conditions.exists(e, e.observedGeneration == metadata.generation)",
            "$T < $T",
            "$T == $T",
            "$D >= $D",
            "$I == $I",
            "$I < $I",
            "$I < 2.5",
            "$S == $S",
            "$S < $S",
            "$S.contains($S)",
            "$S in $L",
            "$L == $L",
            "sets.contains($L, $L)",
            "sets.equivalent($L, $L)",
            "sets.intersects($L, $L)",
            "!$B",
            "$B && $B",
            "$B || status.absent",
        ],
    ),
    (
        'T',
        &[
            "timestamp(status.since)",
            "timestamp('2020-02-29T23:30:00-01:00')",
            "timestamp('2020-03-01T00:30:00.5Z')",
            "$T + $D",
            "$T - $D",
            "timestamp(string($T))",
        ],
    ),
    ('D', &["duration(spec.interval)", "duration('-1.5s')", "duration('24h')", "$T - $T", "$D + $D", "$D - $D"]),
    (
        'I',
        &[
            "metadata.generation",
            "1",
            "status.?absent.orValue(0)",
            "size($S)",
            "$L.size()",
            "$I + $I",
            "$T.getHours()",
            "$T.getHours('Europe/Berlin')",
            "$T.getDayOfWeek()",
            "$T.getDate('-02:00')",
            "$D.getMinutes()",
            "int($T) % 3",
            "$S.indexOf($S)",
        ],
    ),
    (
        'S',
        &[
            "status.phase",
            "'a'",
            "''",
            "$S + $S",
            "$S.lowerAscii()",
            "$S.trim()",
            "$S.substring(1)",
            "$S.replace($S, $S)",
            "$S.replace('a', $S, $I)",
            "$L.join()",
            "$L.join($S)",
            // A time that was written with an offset is printed with it by Flux, and in UTC by us.
            "string(timestamp(status.since) + $D)",
            "string($D)",
            "'%s-%d'.format([$S, $I])",
            "base64.encode(bytes($S))",
            "status.?phase.orValue('none')",
        ],
    ),
    ('L', &["spec.names", "[]", "['a']", "[$S, $S]", "$S.split($S)", "$L + $L", "$L.map(x, x.upperAscii())"]),
];

fn expand(random: &mut Rng, kind: char, depth: usize) -> String {
    let forms = GRAMMAR.iter().find(|(known, _)| *known == kind).unwrap().1;
    // The first three forms of each type hold no other value.
    let form = pick(random, if depth < 3 { forms } else { &forms[..3] });
    let mut parts = form.split('$');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |done, part| {
        format!("{done}({}){}", expand(random, part.as_bytes()[0].into(), depth + 1), &part[1..])
    })
}

#[test]
fn expressions_hold_as_in_flux() {
    let cases = random_cases(4_000, |random| {
        let ready = json!({"type": "Ready", "status": pick(random, &["True", "False"]), "observedGeneration": 2});
        let object = json!({
            "kind": "Example",
            "metadata": {"generation": random.u8(1..3)},
            "spec": {"interval": pick(random, &["1h30m", "90m", "0s", "1h", "soon"]), "names": ["a", "Ba", "a"]},
            "status": {"phase": pick(random, &["a", " Banana ", "éa"]), "since": "2020-03-01T00:30:00Z", "conditions": [ready]},
        });
        json!({"source": expand(random, 'B', 0), "object": object})
    });
    let ours = |case: &Json| {
        Expression::parse(text(&case["source"]))?.holds(case["object"].as_object().unwrap()).map(Json::from)
    };
    assert_agreement("expression", &cases, ours, |_, _, _| false);
}
