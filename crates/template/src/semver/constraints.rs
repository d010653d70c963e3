//! Version ranges such as `>=1.20-0`, `^1.2 || 2.x` and `1 - 3`.

use super::{Error, Parts, Version, parse_number};

/// Alternatives, each a list of conditions that must all hold.
#[derive(Clone, Debug)]
pub struct Constraints {
    alternatives: Vec<Vec<Condition>>,
}

#[derive(Clone, Debug)]
struct Condition {
    operator: Operator,
    /// With zero for each number that is left out or is a wildcard.
    version: Version,
    /// How many numbers are given, from 0 for `*` to 3.
    given: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::GreaterOrEqual),
    ("=>", Operator::GreaterOrEqual),
    ("<=", Operator::LessOrEqual),
    ("=<", Operator::LessOrEqual),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

impl Constraints {
    pub fn parse(text: &str) -> Result<Constraints, Error> {
        let alternatives = text.split("||").map(parse_conditions).collect::<Option<_>>();
        Ok(Constraints { alternatives: alternatives.ok_or(Error::Constraint)? })
    }

    /// A pre-release passes only an alternative in which some condition names one.
    pub fn allows(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|conditions| {
            (version.prerelease.is_empty()
                || conditions.iter().any(|condition| !condition.version.prerelease.is_empty()))
                && conditions.iter().all(|condition| condition.holds(version))
        })
    }
}

fn parse_conditions(text: &str) -> Option<Vec<Condition>> {
    let mut conditions = Vec::new();
    for group in text.split(',') {
        let mut rest = group.trim_ascii_start();
        // A hyphen range may start a group or follow another range, but not follow a plain condition.
        let mut allows_range = true;
        loop {
            let written = OPERATORS.iter().find(|(spelling, _)| rest.starts_with(spelling));
            let (version, after) = word(&rest[written.map_or(0, |(spelling, _)| spelling.len())..]);
            rest = after;
            if let ("-", after_hyphen) = word(rest) {
                let (upper, after) = word(after_hyphen);
                (allows_range && written.is_none()).then_some(())?;
                conditions.push(Condition::parse(Operator::GreaterOrEqual, version)?);
                conditions.push(Condition::parse(Operator::LessOrEqual, upper)?);
                rest = after;
            } else {
                conditions.push(Condition::parse(written.map_or(Operator::Equal, |(_, operator)| *operator), version)?);
                allows_range = false;
            }
            if rest.is_empty() {
                break;
            }
        }
    }
    Some(conditions)
}

/// The first word, and the text from the next one on.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let (word, rest) =
        text.split_at(text.find(|character: char| character.is_ascii_whitespace()).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

impl Condition {
    fn parse(operator: Operator, text: &str) -> Option<Condition> {
        let parts = Parts::split(text)?;
        let is_part =
            |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit() || b"xX*".contains(&byte));
        parts.numbers.split('.').all(is_part).then_some(())?;
        let (mut numbers, mut given) = ([0; 3], 0);
        for digits in parts.numbers.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*")) {
            numbers[given] = parse_number(digits)?;
            given += 1;
        }
        let [major, minor, patch] = numbers;
        let version = Version { major, minor, patch, prerelease: parts.prerelease.into(), metadata: String::new() };
        Some(Condition { operator, version, given })
    }

    fn holds(&self, version: &Version) -> bool {
        let bound = &self.version;
        let order = version.cmp(bound);
        let leading_order = |count: usize| version.numbers()[..count].cmp(&bound.numbers()[..count]);
        match (self.operator, self.given) {
            (Operator::Equal, 3) => order.is_eq(),
            (Operator::NotEqual, 0 | 3) => order.is_ne(),
            (Operator::NotEqual, 1) => leading_order(1).is_ne(),
            (Operator::NotEqual, _) => leading_order(2).is_ne() || version.prerelease != bound.prerelease,
            (Operator::Greater, 0 | 3) => order.is_gt(),
            (Operator::Greater, given) => leading_order(given).is_gt(),
            (Operator::GreaterOrEqual, _) => order.is_ge(),
            (Operator::Less, _) => order.is_lt(),
            (Operator::LessOrEqual, 3) => order.is_le(),
            (Operator::LessOrEqual, 1) => leading_order(1).is_le(),
            (Operator::LessOrEqual, _) => leading_order(2).is_le(),
            (Operator::Equal | Operator::Tilde, 0 | 3) if bound.numbers() == [0; 3] => order.is_ge(),
            (Operator::Equal | Operator::Tilde, given) => order.is_ge() && leading_order(given.min(2)).is_eq(),
            (Operator::Caret, given) => {
                let fixed = match bound.numbers() {
                    [major, ..] if major > 0 || given == 1 => 1,
                    [_, minor, _] if minor > 0 || given == 2 => 2,
                    _ => 3,
                };
                order.is_ge() && leading_order(fixed).is_eq()
            }
        }
    }
}
