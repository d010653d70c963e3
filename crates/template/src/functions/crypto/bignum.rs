//! The two operations on large secret numbers that `aws-lc-rs` does not expose from the library under it.
#![allow(unsafe_code, reason = "the library's interface is C")]

use std::ptr::{NonNull, null_mut};

use aws_lc_sys as sys;
use num_bigint::BigUint;

/// An object of the library, which is freed when this is dropped.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// `pointer` must be null or a fresh object that `free` releases.
    unsafe fn new(pointer: *mut T, free: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self(pointer, free))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` requires that this function releases this object, and nothing else owns it.
        unsafe { (self.1)(self.get()) }
    }
}

fn number(value: &BigUint) -> Option<Owned<sys::BIGNUM>> {
    let bytes = value.to_bytes_be();
    // SAFETY: the pointer and the length describe `bytes`, and the result is a new number.
    unsafe { Owned::new(sys::BN_bin2bn(bytes.as_ptr(), bytes.len(), null_mut()), sys::BN_clear_free) }
}

fn scratch() -> Option<Owned<sys::BN_CTX>> {
    // SAFETY: the result is a new context.
    unsafe { Owned::new(sys::BN_CTX_new(), sys::BN_CTX_free) }
}

/// `base` to the power of `exponent`, modulo `modulus`, which must be odd and above `base`.
pub(super) struct Power {
    pub base: BigUint,
    pub exponent: BigUint,
    pub modulus: BigUint,
}

/// Computes two powers in constant time. With AVX-512, both together take less time than one alone.
pub(super) fn two_powers(powers: &[Power; 2]) -> Option<[BigUint; 2]> {
    let scratch = scratch()?;
    let prepare = |power: &Power| {
        let [base, exponent, modulus] = [&power.base, &power.exponent, &power.modulus].map(number);
        let modulus = modulus?;
        // SAFETY: both arguments are live, and the result is a new context.
        let form =
            unsafe { Owned::new(sys::BN_MONT_CTX_new_consttime(modulus.get(), scratch.get()), sys::BN_MONT_CTX_free) };
        Some((number(&BigUint::ZERO)?, base?, exponent?, modulus, form?))
    };
    let (a, b) = (prepare(&powers[0])?, prepare(&powers[1])?);
    // SAFETY: every argument is a live object of its own, and each Montgomery form is that of the modulus before it.
    let status = unsafe {
        sys::BN_mod_exp_mont_consttime_x2(
            a.0.get(),
            a.1.get(),
            a.2.get(),
            a.3.get(),
            a.4.get(),
            b.0.get(),
            b.1.get(),
            b.2.get(),
            b.3.get(),
            b.4.get(),
            scratch.get(),
        )
    };
    let read = |result: &Owned<sys::BIGNUM>, power: &Power| {
        let mut bytes = vec![0; power.modulus.bits().div_ceil(8) as usize];
        // SAFETY: the pointer and the length describe `bytes`, and the number is live.
        let fits = unsafe { sys::BN_bn2bin_padded(bytes.as_mut_ptr(), bytes.len(), result.get()) };
        (status == 1 && fits == 1).then(|| BigUint::from_bytes_be(&bytes))
    };
    Some([read(&a.0, &powers[0])?, read(&b.0, &powers[1])?])
}

/// The Miller-Rabin test, with as many rounds as the library uses for its own keys.
pub(super) fn is_prime(candidate: &BigUint) -> Option<bool> {
    let (candidate, scratch, mut verdict) = (number(candidate)?, scratch()?, 0);
    let rounds = sys::BN_prime_checks_for_generation;
    // SAFETY: every pointer is live, and the callback may be null.
    let status =
        unsafe { sys::BN_primality_test(&raw mut verdict, candidate.get(), rounds, scratch.get(), 0, null_mut()) };
    (status == 1).then_some(verdict == 1)
}
