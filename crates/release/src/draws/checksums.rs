//! Makes a checksum of a Secret's template change exactly when that Secret does.

use std::collections::BTreeMap;

use opwright_chart::{Choice, Draw};

use super::keep::{Positions, choosing, positions};
use super::texts::{Text, random_spans};
use super::{Output, Source, find};

/// That of `adler32sum`.
const SHORTEST_DIGEST: usize = 6;

/// Such a checksum runs the template again, and so draws again. This pairs each such draw with the
/// one that the same call made for the Secret.
pub(super) fn twins(output: &Output, lasting: &Positions, signers: &[usize]) -> BTreeMap<usize, usize> {
    let draws = output.tape.in_order();
    let is_printed = |draw: Draw| output.texts.iter().any(|text| find(draw, &text.text).is_some());
    let is_beside_secret = |position: &&usize| lasting.iter().any(|other| draws[*other].file == draws[**position].file);
    let originals: Positions = lasting.iter().chain(signers.iter().filter(is_beside_secret)).copied().collect();
    let mut seen = BTreeMap::<usize, usize>::new();
    let mut twins = BTreeMap::new();
    for position in positions(&draws, |draw| !is_printed(draw)).difference(&originals).copied() {
        let site = draws[position].site;
        let alike: Vec<usize> = originals.iter().copied().filter(|other| draws[*other].site == site).collect();
        let count = seen.entry(site).or_default();
        twins.extend(count.checked_rem(alike.len()).map(|turn| (position, alike[turn])));
        *count += 1;
    }
    twins
}

/// Gives each twin its original's value. None if that changes more than checksums, as when
/// a helper that makes passwords also makes a suffix.
pub(super) fn equalise(source: &mut impl Source, output: &Output, twins: &BTreeMap<usize, usize>) -> Option<Output> {
    if twins.is_empty() {
        return None;
    }
    let draws = output.tape.in_order();
    let choice = |original: usize| Choice::PreferFromAnyIssuer(draws[original].value.to_owned());
    let choices = twins.iter().map(|(twin, original)| (*twin, choice(*original)));
    let equalised = Output::render(source, choosing(&output.tape, choices)).ok()?;
    let is_digest = |word: &str| word.len() >= SHORTEST_DIGEST && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let changes_only_digests = |text: &Text| {
        let other = equalised.objects.get(text.object).and_then(|object| text.within(&object.json));
        let is_in_digests =
            |other: String| random_spans(&text.text, &other).into_iter().all(|it| is_digest(&text.text[it]));
        other.is_some_and(is_in_digests)
    };
    output.texts.iter().filter(|text| text.encodings == 0).all(changes_only_digests).then_some(equalised)
}
