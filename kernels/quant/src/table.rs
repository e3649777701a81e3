//! Any function of one byte, as a table.

use pteron_compute::Isa;
use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_parallel::Parallel;

use crate::convert::each_run;
use crate::simd::{Register, dispatch};

/// Writes `table[byte]` for each byte.
///
/// # Panics
/// If the lengths differ.
pub fn lookup(isa: Isa, table: &[u8; 256], input: &[u8], output: &mut [u8], threads: &dyn Parallel) {
    assert_eq!(input.len(), output.len(), "the lengths differ");
    for_rows(threads, output, 1, ELEMENT_WORK, &|start, output| {
        let input = &input[start..][..output.len()];
        dispatch!(no_products isa, V => each_run!(V, input.len(), run => {
            V::read(&input[run()]).translate(table).write(&mut output[run()]);
        }));
    });
}
