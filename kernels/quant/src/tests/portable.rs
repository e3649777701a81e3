//! The plain Rust register against SSE2, which has its shape and takes its place in the other tests on x86-64.
#![allow(unsafe_code)]

use core::array::from_fn;
use std::vec::Vec;

use super::Random;
use crate::simd::portable::Portable;
use crate::simd::{Baseline, Register};

/// What every method makes of four registers of bytes and three of floats.
fn results<V: Register>(bytes: &[u8], floats: &[f32]) -> Vec<[u8; 16]> {
    let rows: [&[u8]; 4] = from_fn(|row| &bytes[16 * row..][..16]);
    let [a, b, c, d] = rows.map(V::read);
    let [x, y, z] = from_fn(|row| V::read(&floats[4 * row..]));
    let (nan, starts, mut sums) = (V::float(f32::NAN), rows.map(<[u8]>::as_ptr), [[a, b]; 4]);
    let mut results =
        Vec::from([a.add(b), a.and(b), a.xor(b), a.shift_left(4), a.max_bytes(b), a.to_float()]);
    results.extend([x.mul(y), x.mul_add(y, z), x.at_most(y), x.at_least(y), nan.at_most(y), nan.at_least(y)]);
    results.extend([
        a.sub(b),
        a.times(954_437_177),
        a.shift_right(6),
        a.add_pairs(b),
        a.sub_pairs(b),
        a.pair_dot(b),
    ]);
    results.push(V::narrow([x, y, z, x.mul(y)].map(V::round)));
    // SAFETY: each row has 16 bytes, and none of these reads more than 8.
    unsafe {
        V::step(&mut sums, &starts, 4, [c, d]);
        results.push(V::widen(starts[0]));
        results.extend(&V::interleave(starts)[..V::WIDTH]);
    }
    results.extend(sums.as_flattened());
    let stored = results.into_iter().map(|register| {
        let mut bytes = [0; 16];
        register.write(&mut bytes);
        bytes
    });
    stored.collect()
}

#[test]
fn plain_rust_gives_the_same_bits_as_sse2() {
    let random = &mut Random(9);
    for _ in 0..500 {
        let (bytes, mut floats) = (random.bytes(64), random.floats(12, -50.0, 300.0));
        floats[0] = floats[0].floor() + 0.5;
        assert_eq!(results::<Portable>(&bytes, &floats), results::<Baseline>(&bytes, &floats));
    }
}
