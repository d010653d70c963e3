//! Random files must decrypt to the bytes that `sops decrypt` gives. `OPWRIGHT_SOPS_SEEDS=90..1000` tries more.

use std::ops::Range;

use fastrand::Rng;
use serde_json::Value as Json;

use super::*;

const KEYS: [&str; 10] = ["a", "data", "b_unencrypted", "c_secret", "a.b", "two words", "é", "x:y", "on", "12"];
const TEXTS: [&str; 27] = [
    "",
    "plain",
    "two words",
    " padded ",
    "yes",
    "true",
    "12",
    "1.5",
    "null",
    "~",
    "2020-01-02",
    "1:30",
    "a: b",
    "a #b",
    "it's",
    "\"quoted\"",
    "<&>",
    "é😀",
    "a\tb",
    "a\\nb",
    "one\ntwo",
    "one\ntwo\n",
    "one\n\n",
    "a \nb",
    "a\r\nb",
    "a;`b`",
    "- a",
];
/// No integer is large, because SOPS 3.13.1 reads it from JSON as a float, and the later one in Flux does not.
const NUMBERS: [&str; 10] = ["0", "-7", "123456", "1.5", "1.0", "1e-7", "1e+21", "1234567.5", "true", "false"];
const RULES: [(&str, &str); 9] = [
    ("unencrypted_suffix", "_unencrypted"),
    ("encrypted_suffix", "_secret"),
    ("encrypted_regex", "^(data|a)$"),
    ("unencrypted_regex", "^a|t$"),
    ("encrypted_regex", "never"),
    // In Go, `\w` is ASCII, a dash may follow it, and a lone brace is literal.
    ("encrypted_regex", r"^\w+$"),
    ("unencrypted_regex", r"^[\w-.]+$|${a}"),
    ("encrypted_comment_regex", "^ hide"),
    ("unencrypted_comment_regex", "^ show"),
];

struct Generator {
    random: Rng,
    text: String,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn keys(&mut self) -> Vec<&'static str> {
        let mut keys = KEYS.to_vec();
        self.random.shuffle(&mut keys);
        keys[..self.random.usize(1..5)].to_vec()
    }

    fn scalar(&mut self) -> String {
        match self.random.usize(..10) {
            0 => self.pick(&["null", "[]", "{}"]).to_owned(),
            1..4 => self.pick(&NUMBERS).to_owned(),
            _ => Json::from(self.pick(&TEXTS)).to_string(),
        }
    }

    fn comment(&mut self, before: &str, after: &str) {
        if self.random.usize(..6) == 0 {
            let words = self.pick(&[" note", "tight: #1", " hide", " show"]);
            self.text.extend([before, words, after]);
        }
    }

    fn yaml(&mut self, indent: usize, is_map: bool) {
        let margin = " ".repeat(indent);
        for key in self.keys() {
            self.comment(&format!("{margin}#"), "\n");
            self.text += &if is_map { format!("{margin}{key:?}:") } else { format!("{margin}-") };
            if indent < 6 && self.random.usize(..3) == 0 {
                self.text.push('\n');
                let is_map = self.random.bool();
                self.yaml(indent + 2, is_map);
                continue;
            }
            let is_time = self.random.usize(..15) == 0;
            let value =
                if is_time { self.pick(&["2020-01-02", "2020-01-02T03:04:05.5+01:00"]).into() } else { self.scalar() };
            self.text += &format!(" {value}");
            if !value.starts_with(['[', '{']) {
                self.comment(" #", "");
            }
            self.text.push('\n');
        }
        self.comment(&format!("{margin}#"), "\n");
    }

    fn json(&mut self, depth: usize, is_map: bool) -> String {
        let member = |key| {
            let (nests, has_keys) = (depth < 3 && self.random.usize(..3) == 0, self.random.bool());
            let value = if nests { self.json(depth + 1, has_keys) } else { self.scalar() };
            if is_map { format!("{key:?}: {value}") } else { value }
        };
        let members = KEYS[depth..].iter().rev().step_by(2).map(member).collect::<Vec<_>>().join(", ");
        if is_map { format!("{{{members}}}") } else { format!("[{members}]") }
    }

    fn dotenv(&mut self) {
        for key in self.keys() {
            self.comment("#", "\n");
            let value = self.pick(&TEXTS).replace('\n', "\\n");
            self.text += &format!("{key}={value}\n");
        }
    }

    fn ini(&mut self) {
        for (index, section) in self.keys().into_iter().enumerate() {
            if index > 0 || self.random.bool() {
                self.comment(";", "\n");
                self.text += &format!("[{section}]\n");
            }
            for key in self.keys() {
                self.comment("#", "\n");
                self.comment(";", "\n");
                let value = self.pick(&TEXTS).replace('\r', "");
                self.text += &format!("`{key}` = \"\"\"{value}\"\"\"\n");
            }
        }
    }

    /// Writes a file, and gives its name and the name of a format that it can be turned into.
    fn file(&mut self, seed: u64) -> (&'static str, &'static str) {
        match seed % 6 {
            0 => {
                self.text = self.json(0, true);
                ("a.json", self.pick(&["json", "json", "yaml"]))
            }
            1 => {
                self.dotenv();
                ("a.env", self.pick(&["dotenv", "dotenv", "yaml", "json"]))
            }
            2 => {
                self.ini();
                ("a.ini", self.pick(&["ini", "ini", "ini", "json"]))
            }
            _ => {
                for _ in 0..self.random.usize(1..3) {
                    self.text += "---\n";
                    self.yaml(0, true);
                }
                ("a.yaml", self.pick(&["yaml", "yaml", "yaml", "json"]))
            }
        }
    }
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("OPWRIGHT_SOPS_SEEDS") else { return 0..90 };
    let (first, end) = range.split_once("..").expect("OPWRIGHT_SOPS_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_files_decrypt_to_the_bytes_that_sops_gives() {
    let key = SopsKey::age().unwrap();
    let (keys, mut unreadable, mut with_moved_comment) = (keys_of(&[&key]), 0, 0);
    for seed in seeds() {
        let mut generator = Generator { random: Rng::with_seed(seed), text: String::new() };
        let (name, output) = generator.file(seed);
        let (field, value) = generator.pick(&RULES);
        let rule = json!({"age": key.public, field: value, "mac_only_encrypted": generator.random.bool()});
        let encrypted = key.encrypt_by(&json!({"creation_rules": [rule]}).to_string(), name, &generator.text).unwrap();

        let (from, to) = (Format::of_path(name), Format::of_path(&format!(".{}", output.replace("dot", ""))));
        let ours = decrypt_file(encrypted.as_bytes(), from, to, &keys, Mac::Verify, &mut Secrets::default());
        let theirs = key.decrypt(name, &encrypted, &["--output-type", output]);
        // SOPS cannot read back all that it writes, such as an INI value in quotes.
        let Ok(theirs) = theirs else {
            unreadable += 1;
            continue;
        };
        let ours = ours.map_or_else(|error| error.to_string(), |bytes| String::from_utf8(bytes).unwrap());
        let theirs = String::from_utf8(theirs).unwrap();
        // Now and then SOPS drops a comment beside a list, or moves it and so cannot decrypt it. We keep it in place.
        if ours != theirs && to == Format::Yaml && without_comment_lines(&ours) == without_comment_lines(&theirs) {
            with_moved_comment += 1;
        } else {
            assert!(ours == theirs, "seed {seed}:\n{encrypted}\n=== ours\n{ours}\n=== SOPS's\n{theirs}");
        }
    }
    println!("SOPS could not read {unreadable} files, and moved a comment in {with_moved_comment}");
    assert!(unreadable * 20 <= seeds().count() && with_moved_comment * 100 <= seeds().count());
}

fn without_comment_lines(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.trim_start().starts_with('#')).collect()
}
