use opwright_template::{Offline, Rehearsal, Tape, Value};

use crate::{rehearse_files, render_files};

const EVERY_DRAW: &str = r#"
{{ randAlphaNum 9 }} {{ randAlphaNum 9 }} {{ randAlpha 9 }} {{ randNumeric 9 }} {{ randAscii 9 }} {{ randBytes 9 }}
{{ randInt 0 1000000000 }} {{ uuidv4 }} {{ shuffle "abcdefghijklmnop" }} {{ now }} {{ date "05.000000000" "" }} {{ ago 0 }}
{{ durationRound now }} {{ bcrypt "a" }} {{ htpasswd "a" "b" }} {{ encryptAES "a" "b" }} {{ genPrivateKey "ed25519" }}
{{ $ca := genCA "a" 1 }}{{ $ca }} {{ genSignedCertWithKey "b" nil nil 1 $ca (genPrivateKey "ecdsa") }}
{{ dict "a" 1 "b" 2 "c" 3 | keys }} {{ dict "a" 1 "b" 2 "c" 3 | values }}"#;

fn render(name: &str, source: &str, tape: &mut Tape) -> String {
    render_files(&[(name, source)], &Value::Nil, &mut Offline, tape).unwrap()
}

#[test]
fn a_stored_tape_gives_the_same_bytes() {
    let mut tape = Tape::default();
    let first = render("a", EVERY_DRAW, &mut tape);
    let mut stored: Tape = serde_json::from_str(&serde_json::to_string(&tape).unwrap()).unwrap();
    assert_eq!(render("a", EVERY_DRAW, &mut stored), first);
    assert_eq!(stored, tape);
}

#[test]
fn only_draws_with_the_same_file_arguments_and_occurrence_are_replayed() {
    let mut tape = Tape::default();
    let first = render("a", "{{ randAlpha 20 }}", &mut tape);
    let grown = render("a", "{{ randAlpha 21 }} {{ randAlpha 20 }} {{ randAlpha 20 }}", &mut tape.clone());
    assert_eq!(grown.split(' ').map(|drawn| drawn == first).collect::<Vec<_>>(), [false, true, false]);
    assert_ne!(render("b", "{{ randAlpha 20 }}", &mut tape), first);
}

#[test]
fn a_tape_keeps_only_the_last_successful_renders_draws() {
    let mut tape = Tape::default();
    render("a", "{{ uuidv4 }}", &mut tape);
    let before = tape.clone();
    assert!(render_files(&[("a", "{{ now }}{{ fail \"stop\" }}")], &Value::Nil, &mut Offline, &mut tape).is_err());
    assert!(tape == before && !tape.is_empty());
    render("a", "no draws", &mut tape);
    assert!(tape.is_empty());
}

#[test]
fn a_tapes_debug_form_shows_no_secret() {
    let mut tape = Tape::default();
    let drawn = render("a", r#"{{ encryptAES "hunter2" "text" }}"#, &mut tape);
    assert!(!format!("{tape:?}").contains(&drawn) && !format!("{tape:?}").contains("hunter2"));
}

#[test]
fn a_rehearsal_owns_up_to_its_stand_ins_and_then_gives_each_call_a_real_key_of_its_own() {
    let rehearsal = Rehearsal::default();
    let source = r#"{{ bcrypt "a" | trunc 7 }}{{ range 3 }}|{{ (genCA "a" 1).Key }}{{ end }}"#;
    let run = || rehearse_files(&[("a", source)], &Value::Nil, &mut Offline, &mut Tape::default(), &rehearsal).unwrap();
    assert!(run().starts_with("$2a$04$|-----BEGIN EC PRIVATE KEY"));
    assert!(rehearsal.used_stand_ins());

    rehearsal.make_keys();
    // The second run finds no key ready.
    let outputs = [run(), run()];
    assert!(outputs.iter().all(|output| output.starts_with("$2a$10$|")));
    let keys: std::collections::HashSet<&str> = outputs.iter().flat_map(|output| output.split('|').skip(1)).collect();
    assert_eq!(keys.len(), 6);
    assert!(keys.iter().all(|key| key.starts_with("-----BEGIN RSA PRIVATE KEY")));
}
