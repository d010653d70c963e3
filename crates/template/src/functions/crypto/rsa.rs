//! New RSA keys. They are most of the time that charts with certificates take, and nearly all of that goes on numbers
//! that turn out not to be prime. So those are weeded out here, faster than AWS-LC's own generator does it.
//! AWS-LC still decides what is prime, and checks the finished key.

use num_bigint::BigUint;

use super::bignum::{Power, is_prime, two_powers};
use crate::functions::random;

const PUBLIC_EXPONENT: u32 = 65_537;

/// A key in PKCS #1 DER, with a modulus of exactly `bits` bits.
pub(super) fn generate(bits: usize) -> Option<Vec<u8>> {
    let [q, p] = two_primes(bits / 2)?;
    let (e, p_less_1, q_less_1) = (BigUint::from(PUBLIC_EXPONENT), &p - 1u8, &q - 1u8);
    let inverse_of_q = || Power { base: q.clone(), exponent: &p - 2u8, modulus: p.clone() };
    let [coefficient, _] = two_powers(&[inverse_of_q(), inverse_of_q()])?;
    let [d, d_mod_p, d_mod_q] = [&(&p_less_1 * &q_less_1), &p_less_1, &q_less_1].map(|order| e.modinv(order));
    let fields = [BigUint::ZERO, &p * &q, e, d?, p, q, d_mod_p?, d_mod_q?, coefficient];
    let der = yasna::construct_der(|writer| {
        writer.write_sequence(|writer| {
            fields.iter().for_each(|field| writer.next().write_bigint_bytes(&field.to_bytes_be(), true));
        });
    });
    aws_lc_rs::rsa::KeyPair::from_der(&der).is_ok().then_some(der)
}

/// The smaller comes first. Each candidate is drawn afresh, so that those rejected say nothing about those kept.
fn two_primes(bits: usize) -> Option<[BigUint; 2]> {
    // Past this bound, dividing costs more than the Fermat tests that it saves.
    let divisors = SmallPrimes::below(bits * bits / 128);
    let fermat_test = |modulus: BigUint| Power { base: &modulus - 2u8, exponent: &modulus - 1u8, modulus };
    let mut primes = Vec::new();
    while primes.len() < 2 {
        let tests = [candidate(bits, &divisors)?, candidate(bits, &divisors)?].map(fermat_test);
        for (remainder, test) in two_powers(&tests)?.into_iter().zip(tests) {
            if remainder == BigUint::from(1u8) && is_prime(&test.modulus)? {
                primes.push(test.modulus);
            }
        }
    }
    primes.truncate(2);
    primes.sort();
    primes.try_into().ok()
}

/// A random odd number without small factors. Its two top bits are set, so that a product of two has full length.
fn candidate(bits: usize, divisors: &SmallPrimes) -> Option<BigUint> {
    loop {
        let mut bytes = random::bytes(bits / 8).ok()?;
        *bytes.first_mut()? |= 0xC0;
        *bytes.last_mut()? |= 1;
        if !divisors.divide(&bytes) && remainder(&bytes, PUBLIC_EXPONENT.into()) != 1 {
            return Some(BigUint::from_bytes_be(&bytes));
        }
    }
}

/// `number` is big-endian, and a multiple of eight bytes long.
fn remainder(number: &[u8], divisor: u64) -> u64 {
    let step = |rest: u64, word: &[u8; 8]| {
        (u128::from(rest) << 64 | u128::from(u64::from_be_bytes(*word))) % u128::from(divisor)
    };
    number.as_chunks().0.iter().fold(0, |rest, word| step(rest, word) as u64)
}

/// Odd primes in groups whose product fits a word, so that one long division serves a whole group.
struct SmallPrimes(Vec<(u64, Vec<u64>)>);

impl SmallPrimes {
    fn below(bound: usize) -> Self {
        let (mut is_composite, mut groups) = (vec![false; bound], Vec::<(u64, Vec<u64>)>::new());
        for number in (3..bound).step_by(2) {
            if is_composite[number] {
                continue;
            }
            is_composite.iter_mut().skip(number * number).step_by(number).for_each(|multiple| *multiple = true);
            let prime = number as u64;
            match groups.last_mut().filter(|(product, _)| product.checked_mul(prime).is_some()) {
                Some((product, members)) => {
                    *product *= prime;
                    members.push(prime);
                }
                None => groups.push((prime, vec![prime])),
            }
        }
        Self(groups)
    }

    fn divide(&self, number: &[u8]) -> bool {
        self.0.iter().any(|(product, primes)| {
            let rest = remainder(number, *product);
            primes.iter().any(|prime| rest.is_multiple_of(*prime))
        })
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::rsa::KeyPair;
    use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, UnparsedPublicKey};

    use super::*;

    #[test]
    fn keys_differ_have_their_full_length_and_sign() {
        let keys = [2048, 2048, 4096].map(|bits| (bits, generate(bits).unwrap()));
        assert_ne!(keys[0], keys[1]);
        for (bits, der) in keys {
            let (key, mut signature) = (KeyPair::from_der(&der).unwrap(), vec![0; bits / 8]);
            key.sign(&RSA_PKCS1_SHA256, &aws_lc_rs::rand::SystemRandom::new(), b"text", &mut signature).unwrap();
            UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key()).verify(b"text", &signature).unwrap();
        }
    }

    #[test]
    fn small_factors_are_found_and_primes_pass() {
        let (divisors, prime) = (SmallPrimes::below(1000), (1u128 << 89) - 1);
        assert!(!divisors.divide(&prime.to_be_bytes()));
        assert!([3, 53, 997].iter().all(|factor| divisors.divide(&(prime * factor).to_be_bytes())));
        assert_eq!([prime, prime * 1009].map(|number| is_prime(&number.into())), [Some(true), Some(false)]);
    }
}
