//! Seeded random templates beside Helm.
//!
//! To search further, set `OPWRIGHT_TEST_SEED` and `OPWRIGHT_TEST_CASES`.

use opwright_chart::HelmVersion::V3;

use crate::compare::Comparison;

/// Functions that give the same result each time, by their parameters: `s`tring, `i`nteger, `n`umber of any type,
/// `l`ist, `m`ap, `a`nything.
const SIGNATURES: &[(&str, &str)] = &[
    (
        "s",
        "upper lower title untitle swapcase camelcase snakecase kebabcase nospace initials trim b64enc b64dec b32enc",
    ),
    ("s", "b32dec base dir clean ext atoi regexQuoteMeta urlParse duration durationRound fromJson fromJsonArray"),
    ("ss", "trimAll trimPrefix trimSuffix contains hasPrefix split splitList lt"),
    ("sss", "replace"),
    ("is", "trunc abbrev wrap indent nindent repeat"),
    ("iis", "substr abbrevboth"),
    ("iss", "wrapWith"),
    ("sis", "splitn"),
    ("n", "int int64 float64 floor ceil add1 add1f toDecimal toJson toYaml"),
    ("nn", "add sub mul div mod max min addf subf mulf divf maxf minf eq le gt"),
    ("ni", "round"),
    ("iii", "untilStep seq"),
    ("l", "first last rest initial reverse compact uniq sortAlpha toStrings len"),
    ("la", "append prepend without"),
    ("al", "has"),
    ("ll", "concat deepEqual"),
    ("li", "index slice"),
    ("il", "chunk"),
    ("sl", "join"),
    ("mm", "merge mergeOverwrite deepEqual"),
    ("mmm", "merge mergeOverwrite"),
    ("ms", "get hasKey omit pick unset index"),
    ("m", "toToml toYamlPretty"),
    (
        "a",
        "toString quote squote html js urlquery toJson toPrettyJson toRawJson toYaml typeOf kindOf empty deepCopy len",
    ),
    ("aa", "default coalesce and or eq ne print println cat deepEqual"),
];

#[rustfmt::skip]
const TEXT_PIECES: &[&str] = &[
    "a", "b", "ab", "Ab", "HTTP", "x", "Z", "é", "É", "中", "😀", "0", "1", "12", "007", " ", " ", "  ", "\\n", "\\t",
    "-", "_", ".", "..", "/", ":", "//", ",", "=", "==", "%", "%41", "?", "#", "@", "'", "\\\"", "\\\\", "<", "&", "[",
    "]", "{", "}", "+", "1h", "YQ",
];
#[rustfmt::skip]
const YAML_PIECES: &[&str] = &[
    "yes", "No", "null", "~", "1", "1.0", "0x1", "1e3", "1:30", "2001-01-02", "a", "word", "a sentence that runs on",
    " ", " ", "\\n", "\\n", "\\r", "\\t", ": ", " #", "- ", "-", "?", "*", "&", "!", "|", ">", "'", "\\\"", "%", "@",
    "`", ",", "[", "{", "---", "é", "😀", "\\u00a0", "\\x01", "<<", "=", "_", "10", "02", "B",
];
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "-1", "7", "255", "1114112", "-9223372036854775808", "9223372036854775807", "0.0", "0.1", "0.5", "-1.5",
    "2.675", "1e6", "999999.5", "1e21", "1.5e-7", "123456789.125", "(int64 3)", "\"12\"", "\"0x10\"", "\"1.50\"",
    "\"1_0\"", "true", "nil",
];
#[rustfmt::skip]
const PATTERN_PIECES: &[&str] = &[
    "a", "a", "b", "é", ".", "*", "+", "?", "*?", "|", "(", ")", "(a)", "(a|b)", "(a*)", "(?:ab)", "()", "(?P<n>b)",
    "(?i)", "(?m)", "(?s)", "^", "$", "[ab]", "[^a]", "[a-", "]", "{2}", "{1,2}", "{0,}", "{", "\\\\b", "\\\\B",
    "\\\\w", "\\\\S", "\\\\d", "\\\\.", "\\\\pL",
];
#[rustfmt::skip]
const OPERANDS: &[&str] = &[
    ".", ".", "$a", "$a", "$b", "$.Values.list", "$.Values.map", "$.Values.no", "($.Values.no).a", "0", "2", "\"\"",
    "(not $b)", "(or $a $b)", "(list $a .)",
];
const FORMAT_FLAGS: &[&str] = &["", "", "", "+", "-", "#", " ", "0", "8", "12", ".", ".0", ".3", "[1]", "[2]", "*"];
#[rustfmt::skip]
const LAYOUT_PIECES: &[&str] = &[
    "2006", "06", "01", "1", "Jan", "January", "02", "_2", "002", "Mon", "15", "3", "04", "05", ".000", ".99", "PM",
    "MST", "-07:00", "Z0700", " ", " ", "-", ":", "T",
];

struct Generator(fastrand::Rng);

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    fn word<'a>(&mut self, words: &'a str) -> &'a str {
        self.pick(&words.split(' ').collect::<Vec<_>>())
    }

    fn several(&mut self, most: usize, separator: &str, mut one: impl FnMut(&mut Self) -> String) -> String {
        (0..self.0.usize(..=most)).map(|_| one(self)).collect::<Vec<_>>().join(separator)
    }

    fn string(&mut self, pieces: &[&str], most: usize) -> String {
        format!("\"{}\"", self.several(most, "", |this| this.pick(pieces).into()))
    }

    fn value(&mut self, kind: char, pieces: &[&str], depth: usize) -> String {
        match kind {
            's' => self.string(pieces, if depth == 0 { 2 } else { 9 }),
            'i' => self.0.i32(-2..12).to_string(),
            'n' => self.pick(NUMBERS).into(),
            'l' => format!("(list {})", self.several(4, " ", |this| this.value('a', pieces, depth.saturating_sub(1)))),
            'm' => {
                let entry = |this: &mut Self| {
                    let key = if this.0.bool() { this.string(&["a", "b"], 1) } else { this.string(pieces, 1) };
                    format!("{key} {}", this.value('a', pieces, depth.saturating_sub(1)))
                };
                format!("(dict {})", self.several(4, " ", entry))
            }
            _ => {
                let kind =
                    self.0.choice(if depth == 0 { &['s', 'i', 'n'][..] } else { &['s', 's', 'n', 'l', 'm', 'm'] });
                self.value(*kind.unwrap(), pieces, depth)
            }
        }
    }

    /// Now and then an argument has the wrong type.
    fn call(&mut self) -> String {
        let (kinds, names) = SIGNATURES[self.0.usize(..SIGNATURES.len())];
        let mut call = self.word(names).to_owned();
        for (index, kind) in kinds.chars().enumerate() {
            let depth = if kind == 's' && index + 1 < kinds.len() { 0 } else { 2 };
            let is_wrong = self.0.u8(..25) == 0;
            let argument = if is_wrong {
                self.word("nil 1.5 \"a\" list dict .Values.no").into()
            } else {
                self.value(kind, TEXT_PIECES, depth)
            };
            call = format!("{call} {argument}");
        }
        format!("{{{{ {call} | printf \"%#v\" }}}}")
    }

    fn printf(&mut self) -> String {
        let verb = self.word("v v d s q x X f e g G t c U b o O T z");
        let format = format!("%{}{verb}", self.several(3, "", |this| this.pick(FORMAT_FLAGS).into()));
        let kind = self.0.choice(['n', 'n', 'i', 's', 'a']).unwrap();
        format!("{{{{ printf \"{format}\" {} {} }}}}", self.value(kind, TEXT_PIECES, 1), self.word(" 1.5  4"))
    }

    fn regular_expression(&mut self) -> String {
        let (pattern, text) = (
            self.string(PATTERN_PIECES, 6),
            self.string(&["a", "a", "b", "ab", "A", "é", " ", "\\n", "1", "\\xff"], 7),
        );
        let count = self.0.i32(-1..4);
        format!(
            "{{{{ list (regexReplaceAll {pattern} {text} \"<$0,$1,$2,$n>\") (regexSplit {pattern} {text} {count}) | printf \"%q\" }}}}"
        )
    }

    fn version(&mut self, parts: &str) -> String {
        let numbers: Vec<_> = (0..self.0.usize(1..=3)).map(|_| self.word(parts)).collect();
        format!("{}{}{}", self.word("   v"), numbers.join("."), self.word("       -0 -a -a.1 -a.b +m"))
    }

    fn constraint(&mut self) -> String {
        let mut constraint = String::new();
        for index in 0..self.0.usize(1..=3) {
            let joint = if index == 0 { "" } else { self.pick(&[" ", ",", " , ", "||", " || ", " - "]) };
            let operator = if joint == " - " { "" } else { self.word("  = != > >= < <= ~ ~> ^ =<") };
            constraint += &format!("{joint}{operator}{}{}", self.pick(&["", "", " "]), self.version("0 0 1 1 2 x *"));
        }
        let versions: Vec<_> = (0..12).map(|_| format!("\"{}\"", self.version("0 1 2"))).collect();
        format!("{{{{ range list {} }}}}{{{{ semverCompare \"{constraint}\" . }}}} {{{{ end }}}}", versions.join(" "))
    }

    fn date(&mut self) -> String {
        let (layout, seconds) = (self.string(LAYOUT_PIECES, 8), self.0.i64(-1 << 30..1 << 32));
        let zone = self.word("UTC Asia/Tokyo America/New_York");
        format!(
            "{{{{ $text := dateInZone {layout} {seconds} \"{zone}\" }}}}{{{{ $text }}}}|{{{{ toDate {layout} $text }}}}"
        )
    }

    fn action(&mut self, inside: &str) -> String {
        format!("{}{inside}{}", self.pick(&["{{", "{{ ", "{{- "]), self.pick(&["}}", " }}", " -}}"]))
    }

    fn statements(&mut self, depth: usize, in_range: bool) -> String {
        self.several(4, "", |this| {
            let operand = this.pick(OPERANDS);
            let binding = this.pick(&["", "", "$a := ", "$b = "]);
            match this.0.u8(..if depth == 0 { 5 } else { 9 }) {
                0 | 1 => this.pick(&["x", " ", "\n", " y\n ", "{{/* c */}}", "{{- /* c */ -}}"]).into(),
                2 if in_range => this.pick(&["{{ break }}", "{{ continue }}"]).into(),
                2..=4 => this.action(&format!("{binding}{operand}")),
                5 | 6 => {
                    let keyword = this.word("if with");
                    let branches = [
                        format!("{keyword} {binding}{operand}"),
                        format!("else {keyword} {}", this.pick(OPERANDS)),
                        "else".into(),
                    ];
                    this.block(&branches, depth, [in_range; 2])
                }
                _ => {
                    let subject =
                        this.pick(&["$.Values.list", "$.Values.map", "(until 2)", "list", "$.Values.no", operand]);
                    let binding = this.pick(&[binding, "$b, $a := "]);
                    this.block(&[format!("range {binding}{subject}"), "else".into()], depth, [true, in_range])
                }
            }
        })
    }

    /// Takes the first branch, and some of the others. `in_range` is for the first, and for the others.
    fn block(&mut self, branches: &[String], depth: usize, in_range: [bool; 2]) -> String {
        let mut text = String::new();
        for (index, branch) in branches.iter().enumerate() {
            if index == 0 || self.0.bool() {
                text += &(self.action(branch) + &self.statements(depth - 1, in_range[index.min(1)]));
            }
        }
        text + &self.action("end")
    }
}

fn assert_as_helm(count: u64, case: impl Fn(&mut Generator) -> String) {
    let setting = |name: &str| std::env::var(name).ok().map(|number| number.parse().unwrap());
    let mut generator = Generator(fastrand::Rng::with_seed(setting("OPWRIGHT_TEST_SEED").unwrap_or(1)));
    let cases: Vec<String> =
        (0..setting("OPWRIGHT_TEST_CASES").unwrap_or(count)).map(|_| case(&mut generator)).collect();
    let refused = Comparison::new(V3).assert_same(&cases);
    assert!(refused.len() < cases.len() / 2, "most cases should render");
}

#[test]
fn random_control_structures_run_as_in_helm() {
    assert_as_helm(200, |generator| {
        format!("{{{{ $a := dict }}}}{{{{ $b := 1 }}}}{{{{ with 7 }}}}{}{{{{ end }}}}", generator.statements(3, false))
    });
}

#[test]
fn random_calls_give_helms_results() {
    assert_as_helm(1000, Generator::call);
}

#[test]
fn random_formats_print_as_in_helm() {
    assert_as_helm(100, |generator| generator.several(10, "|", Generator::printf));
}

#[test]
fn random_regular_expressions_match_as_in_helm() {
    assert_as_helm(300, Generator::regular_expression);
}

#[test]
fn random_version_constraints_hold_as_in_helm() {
    assert_as_helm(200, Generator::constraint);
}

#[test]
fn random_time_layouts_are_written_and_read_as_in_helm() {
    assert_as_helm(200, Generator::date);
}

#[test]
fn random_values_become_helms_yaml() {
    assert_as_helm(300, |generator| {
        let value = generator.value('a', YAML_PIECES, 4);
        format!(
            "{{{{ $v := {value} }}}}{{{{ toYaml $v }}}}|{{{{ toYamlPretty $v }}}}|{{{{ list $v | toYaml | fromYamlArray }}}}"
        )
    });
}
