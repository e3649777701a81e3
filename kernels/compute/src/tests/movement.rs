use super::*;
use crate::{Picks, copy_runs, copy_strided, interleave};

#[test]
fn short_sides_are_woven_and_thinned_out() {
    for (isa, width, ways) in
        isas().flat_map(|isa| indices([2, 3]).map(move |[w, ways]| (isa, 1 + 3 * w, 2 + ways)))
    {
        let len = 77;
        let input = Vec::from_iter((0..ways * len * width).map(|index| (index % 251) as u8));
        for (shape, strides) in [([len, ways], [1, len]), ([ways, len], [1, ways]), ([len, ways], [1, 0])] {
            let expected = Vec::from_iter(
                indices(shape).flat_map(|index| input[offset(index, strides) * width..][..width].to_vec()),
            );
            let mut output = vec![0; expected.len()];
            copy_strided(isa, width, &input, &shape, &strides, &mut output, &Serial);
            assert_eq!(output, expected, "{isa:?} {width} {shape:?} {strides:?}");
            if strides == [1, len] {
                output.fill(0);
                interleave(isa, width, &Vec::from_iter(input.chunks(len * width)), &mut output);
                assert_eq!(output, expected);
            }
        }
    }
}

#[test]
fn runs_are_copied_without_what_lies_between_them() {
    let input = Vec::from_iter((0..1000).map(|index| (index % 251) as u8));
    for (isa, len) in isas().flat_map(|isa| [1, 4, 7, 12, 16, 24, 32, 48, 96].map(|len| (isa, len))) {
        let (pitch, mut output) = (len + 8, vec![255; 5 * (len + 8)]);
        copy_runs(isa, (&input[1..], len + 4), (&mut output, pitch), [5, len]);
        let expected =
            indices([5, pitch]).map(|[row, at]| if at < len { input[1 + row * (len + 4) + at] } else { 255 });
        assert_eq!(output, Vec::from_iter(expected), "{isa:?} {len}");
    }
}

#[test]
fn picks_copy_runs_and_single_blocks_alike() {
    let random = &mut Random(27);
    for _ in 0..200 {
        let (width, block, mut offsets) =
            (random.pick(&[1, 2, 4, 4, 8, 16]), random.pick(&[1, 1, 3]), Vec::new());
        for _ in 0..random.below(6) {
            let (start, len, step) =
                (40 + random.below(20), random.pick(&[1, 2, 7, 8, 9, 37]), random.pick(&[1, -1, 0]));
            offsets.extend((0..len).map(|index| start.wrapping_add_signed(step * index) * block));
        }
        let source = Vec::from_iter((0..120 * block * width).map(|_| random.below(256) as u8));
        let starts = Vec::from_iter((0..random.pick(&[1, 2, 50])).map(|_| random.below(20)));
        let blocks = starts.iter().flat_map(|start| offsets.iter().map(move |offset| start + offset));
        let expected = Vec::from_iter(blocks.flat_map(|at| source[at * width..][..block * width].to_vec()));
        let (mut pieces, mut target) = (vec![[0; 2]; Picks::room(offsets.len())], vec![0; expected.len()]);
        let count = Picks::cut(&offsets, block, &mut pieces);
        Picks::new(&offsets, block, &pieces[..count]).copy(
            Isa::detect(),
            width,
            &source,
            &starts,
            &mut target,
        );
        assert_eq!(target, expected, "{offsets:?}");
    }
}
