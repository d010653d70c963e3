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
fn a_rehearsal_owns_up_to_its_stand_ins_and_keeps_them_off_the_tape() {
    let (rehearsal, mut tape) = (Rehearsal::default(), Tape::default());
    let source = r#"{{ range 6 }}{{ bcrypt "a" | trunc 7 }}{{ end }}"#;
    let hashes = rehearse_files(&[("a", source)], &Value::Nil, &mut Offline, &mut tape, &rehearsal).unwrap();
    assert_eq!(hashes, "$2a$10$".repeat(4) + &"$2a$04$".repeat(2));
    assert!(rehearsal.used_stand_ins());
    assert_eq!(tape.len(), 4);
}
