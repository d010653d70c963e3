//! Finds the drawn values of a text again in an earlier form of that text. No I/O.

use std::ops::Range;

use super::texts::is_word_byte;

/// How much of what stands on each side of a value is compared.
const CONTEXT: usize = 160;
/// What a word counts that stands in the same line or list item as the value.
const NEAR: u32 = 1 << 12;

/// For each span of `rendered`, in order, what stands in its place in `earlier`. No two get the same.
pub(super) fn counterparts<'a>(rendered: &str, spans: &[Range<usize>], earlier: &'a str) -> Vec<Option<&'a str>> {
    let starts = spans.iter().map(|span| span.start).chain([rendered.len()]);
    let ends = [0].into_iter().chain(spans.iter().map(|span| span.end));
    let literals: Vec<&str> = ends.zip(starts).map(|(end, start)| &rendered[end..start]).collect();
    if let Some(found) = between_literals(&literals, spans, earlier) {
        return found.into_iter().map(Some).collect();
    }
    // Within one word, what stands around a value may be short draws, which leaves only its place to go by.
    if earlier.len() == rendered.len() && [rendered, earlier].iter().all(|text| text.bytes().all(is_word_byte)) {
        return spans.iter().map(|span| earlier.get(span.clone())).collect();
    }
    // More has changed, so each value goes to the place with the most of the same words around it.
    let scored = |(index, span): (usize, &Range<usize>)| {
        let (before, after) = (literals[index], literals[index + 1]);
        let places = places_for(&rendered[span.clone()], before, after, earlier).into_iter();
        let score = |place: &Range<usize>| {
            let left = likeness(before.bytes().rev(), earlier[..place.start].bytes().rev());
            3 * left + 2 * likeness(after.bytes(), earlier[place.end..].bytes())
        };
        places.map(|place| (score(&place), place)).collect::<Vec<_>>()
    };
    let all: Vec<_> = spans.iter().enumerate().map(scored).collect();
    let best = |index: usize| {
        let (score, place) = all[index].iter().max_by_key(|(score, _)| *score)?;
        let is_rival =
            |other: usize, (its, at): &(u32, Range<usize>)| its >= score && (other == index) != (at == place);
        let has_rival = all.iter().enumerate().any(|(other, places)| places.iter().any(|it| is_rival(other, it)));
        // Among several values, one that has no label of its own must not get that of one which has gone.
        (!has_rival && (spans.len() == 1 || *score >= 2 * NEAR)).then(|| &earlier[place.clone()])
    };
    (0..spans.len()).map(best).collect()
}

/// The values, if nothing else differs.
fn between_literals<'a>(literals: &[&str], spans: &[Range<usize>], earlier: &'a str) -> Option<Vec<&'a str>> {
    let mut rest = earlier.strip_prefix(literals[0])?;
    let mut found = Vec::new();
    for (index, (span, next)) in spans.iter().zip(&literals[1..]).enumerate() {
        let length = match rest.get(span.len()..) {
            _ if index + 1 == spans.len() => rest.strip_suffix(next)?.len(),
            Some(after) if after.starts_with(next) => span.len(),
            _ => rest.find(next)?,
        };
        let value = &rest[..length];
        if value.is_empty() || (length != span.len() && value.contains([' ', '\n', ',', ';', '"'])) {
            return None;
        }
        found.push(value);
        rest = &rest[length + next.len()..];
    }
    Some(found)
}

/// Where in `earlier` a value could stand: a word of its length, or whatever is in a line that is otherwise the same.
fn places_for(value: &str, before: &str, after: &str, earlier: &str) -> Vec<Range<usize>> {
    let is_word = value.bytes().all(is_word_byte);
    let fits = |ours: Option<u8>, theirs: Option<u8>| ours == theirs || !(is_letter(ours) || is_letter(theirs));
    let is_alike = |place: &Range<usize>| {
        earlier.get(place.clone()).is_some_and(|found| !is_word || found.bytes().all(is_word_byte))
            && fits(before.bytes().next_back(), earlier[..place.start].bytes().next_back())
            && fits(after.bytes().next(), earlier[place.end..].bytes().next())
    };
    let mut places: Vec<_> = (0..earlier.len()).map(|start| start..start + value.len()).filter(is_alike).collect();
    let (label, tail) = (before.rsplit('\n').next().unwrap_or_default(), after.split('\n').next().unwrap_or_default());
    let mut start = 0;
    for line in earlier.split('\n') {
        let between = line.strip_prefix(label).and_then(|rest| rest.strip_suffix(tail));
        let other = between.filter(|it| {
            !label.is_empty() && !it.is_empty() && it.len() != value.len() && it.bytes().all(is_word_byte)
        });
        places.extend(other.map(|between| start + label.len()..start + label.len() + between.len()));
        start += line.len() + 1;
    }
    places
}

fn is_letter(byte: Option<u8>) -> bool {
    byte.is_some_and(|byte| byte.is_ascii_alphanumeric())
}

/// Counts the whole words with which two texts begin alike. Each end of a line or an item makes the rest count less.
fn likeness(ours: impl Iterator<Item = u8>, theirs: impl Iterator<Item = u8>) -> u32 {
    let (mut score, mut weight, mut is_in_word) = (0, NEAR, false);
    for (our, their) in ours.map(Some).chain([None]).zip(theirs.map(Some).chain([None])).take(CONTEXT) {
        if is_in_word && !is_letter(our) && !is_letter(their) {
            score += weight;
        }
        if our != their {
            break;
        }
        is_in_word = is_letter(our);
        if our.is_some_and(|byte| b"\n,;{}".contains(&byte)) {
            weight /= 4;
        }
    }
    score
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run of capitals is a drawn value, and `?` stands for none.
    fn found(rendered: &str, earlier: &str) -> String {
        let mut end = 0;
        let runs =
            rendered.as_bytes().chunk_by(|a, b| a.is_ascii_uppercase() == b.is_ascii_uppercase()).filter_map(|run| {
                end += run.len();
                run[0].is_ascii_uppercase().then(|| end - run.len()..end)
            });
        let found = counterparts(rendered, &runs.collect::<Vec<_>>(), earlier);
        found.into_iter().map(|value| value.unwrap_or("?")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_value_of_any_length_is_found_between_the_same_texts() {
        assert_eq!(found("NEWVALUE", "old"), "old");
        assert_eq!(found("db://app:NEWVALUE@host", "db://app:longer-old@host"), "longer-old");
        assert_eq!(found("added=1\nroot=NEWVALUE\n", "root=shorter\n"), "shorter");
    }

    #[test]
    fn a_value_is_found_although_the_text_around_it_has_changed() {
        assert_eq!(found("db://app:NEWVALUE@two", "db://admin:oldvalue@one"), "oldvalue");
        assert_eq!(found("root=NEWVALUE\n", "nothing like it"), "?");
    }

    #[test]
    fn each_of_several_values_follows_its_label() {
        let forms: [fn(&str, &str) -> String; 5] = [
            |user, password| format!("{user}={password}\n"),
            |user, password| format!("{user}:{password},"),
            |user, password| format!("{password} {user}\n"),
            |user, password| format!("- name: {user}\n  password: {password}\n"),
            |user, password| format!(r#"{{"password":"{password}","user":"{user}"}},"#),
        ];
        for form in forms {
            let earlier: String = ["alice", "bob", "carol"].map(|user| form(user, &format!("{user:1<9}"))).concat();
            let now =
                |users: &[&str]| found(&users.iter().map(|user| form(user, "NEWDRAWXX")).collect::<String>(), &earlier);
            assert_eq!(now(&["bob", "carol"]), "bob111111 carol1111", "{earlier}");
            assert_eq!(now(&["carol", "alice"]), "carol1111 alice1111", "{earlier}");
            assert_eq!(now(&["alice"]), "alice1111", "{earlier}");
            assert_eq!(
                now(&["dave", "alice", "bob", "carol", "eve"]),
                "? alice1111 bob111111 carol1111 ?",
                "{earlier}"
            );
        }
    }
}
