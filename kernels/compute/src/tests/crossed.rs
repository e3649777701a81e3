use super::*;
use crate::{Linear, Strided};

/// A layer's rows, depth and columns, with its input and its weights.
struct Case([usize; 3], Vec<f32>, Vec<f32>);

impl Case {
    fn new(random: &mut Random, shape @ [m, k, n]: [usize; 3]) -> Self {
        Self(shape, random.floats(m * k), random.floats(n * k))
    }

    fn terms(&self, [row, column]: [usize; 2]) -> impl Iterator<Item = f64> {
        let k = self.0[1];
        self.1[row * k..][..k].iter().zip(&self.2[column * k..]).map(|(&a, &b)| f64::from(a) * f64::from(b))
    }

    fn layer(&self, isa: Isa, bias: Option<&[f32]>) -> Linear {
        let [_, k, n] = self.0;
        Linear::new(isa, Strided::dense(&self.2, [n, k]), [n, k], bias, &Serial).unwrap()
    }

    fn run(&self, layer: &Linear, epilogue: Epilogue<'_>, output: &mut [f32], threads: &dyn Parallel) {
        let scratch = &mut dirty(layer.scratch_len(self.0[0], threads.threads()));
        layer.run(&self.1, self.0[0], epilogue, output, scratch, threads);
    }

    fn outputs(&self, isa: Isa) -> Vec<f32> {
        let mut output = dirty(self.0[0] * self.0[2]);
        self.run(&self.layer(isa, None), Epilogue::default(), &mut output, &Serial);
        output
    }

    /// Whether the first row rounds otherwise than it does alone, which is never crossed.
    fn is_crossed(&self, isa: Isa) -> bool {
        let [_, k, n] = self.0;
        Self([1, k, n], self.1[..k].to_vec(), self.2.clone()).outputs(isa) != self.outputs(isa)[..n]
    }

    /// Checks each output against the root of its own terms' squares, which is what a plain sum's error follows.
    #[track_caller]
    fn is_accurate(&self, is_crossed: bool) {
        for isa in isas().filter(|isa| isa.has_spare_adders()) {
            assert_eq!(self.is_crossed(isa), is_crossed, "{isa:?}");
            for (at, got) in indices([self.0[0], self.0[2]]).zip(self.outputs(isa)) {
                let (want, scale) =
                    (self.terms(at).sum::<f64>(), self.terms(at).map(|x| x * x).sum::<f64>().sqrt());
                let is_close = (f64::from(got) - want).abs() <= 6e-6 * scale && scale.is_finite();
                assert!(
                    is_close || f64::from(got) == want || got.is_nan() && want.is_nan(),
                    "{isa:?} {at:?}: {got} for {want}"
                );
            }
        }
    }
}

const SHAPE: [usize; 3] = [160, 400, 192];

#[test]
fn crossed_products_cover_every_tile_pass_and_block() {
    let random = &mut Random(41);
    for shape @ [m, _, n] in
        [[130, 385, 255], [200, 770, 160], [310, 200, 350], [730, 190, 191], [108, 383, 649]]
    {
        let case = Case::new(random, shape);
        assert!(case.is_crossed(Isa::EMULATED), "{shape:?}");
        let (bias, ending) = (random.floats(n), Ending::random(random, m * n));
        let sums = indices([m, n]).map(|at| case.terms(at).sum::<f64>() + f64::from(bias[at[1]]));
        check(&shape, &ending.apply(sums.collect()), 2e-5, &|isa, output, threads| {
            case.run(&case.layer(isa, Some(&bias)), ending.epilogue(), output, threads);
        });
    }
}

#[test]
fn rows_depths_and_columns_may_differ_in_size() {
    let (random, [m, k, n]) = (&mut Random(42), SHAPE);
    let mut case = Case::new(random, SHAPE);
    let [rows, depths, columns] =
        [m, k, n].map(|len| Vec::from_iter(random.floats(len).iter().map(|x| (9.0 * x).exp())));
    indices([m, k]).zip(&mut case.1).for_each(|([row, depth], a)| *a *= rows[row] / depths[depth]);
    indices([n, k]).zip(&mut case.2).for_each(|([column, depth], b)| *b *= columns[column] * depths[depth]);
    case.is_accurate(true);
}

#[test]
fn positive_inputs_and_weights_do_not_pile_up() {
    let mut case = Case::new(&mut Random(43), SHAPE);
    case.1.iter_mut().for_each(|a| *a = a.abs());
    case.is_accurate(true);
    case.1.iter_mut().step_by(3).for_each(|a| *a *= -2.0);
    case.2.iter_mut().for_each(|b| *b = b.abs());
    case.is_accurate(true);
}

#[test]
fn zeros_stay_exact_and_hold_back_any_input() {
    let (mut case, [m, k, n]) = (Case::new(&mut Random(44), SHAPE), SHAPE);
    case.1[5 * k..][..k].fill(0.0);
    case.2[7 * k..][..k].fill(0.0);
    (0..n).for_each(|column| case.2[column * k + 9] = 0.0);
    (0..m).filter(|&row| row != 5).for_each(|row| case.1[row * k + 9] = 1e30);
    case.is_accurate(true);
}

#[test]
fn a_row_that_cannot_be_scaled_spoils_no_other() {
    let (mut case, [_, k, _]) = (Case::new(&mut Random(45), SHAPE), SHAPE);
    for (at, odd) in
        [(k + 3, f32::NAN), (8 * k, f32::INFINITY), (21 * k - 1, f32::NEG_INFINITY), (129 * k, 1e37)]
    {
        case.1[at] = odd;
    }
    case.1[30 * k..][..k].iter_mut().for_each(|a| *a *= 1e-30);
    case.is_accurate(true);
}

#[test]
fn weights_with_a_pattern_are_multiplied_plainly() {
    let [m, k, n] = SHAPE;
    let patterns: [fn(usize, usize) -> f32; 5] = [
        |column, depth| f32::from(depth.abs_diff(2 * column) < 9),
        |column, depth| (-0.1 * depth.abs_diff(column) as f32).exp(),
        |column, depth| f32::from(column != 77 || depth > 40),
        |column, depth| f32::from(depth != 3 || column > 40),
        |column, depth| if (column, depth) == (1, 2) { f32::INFINITY } else { 1.0 },
    ];
    for pattern in patterns {
        let mut case = Case::new(&mut Random(46), SHAPE);
        indices([n, k]).zip(&mut case.2).for_each(|([column, depth], b)| *b *= pattern(column, depth));
        (0..m).for_each(|row| case.1[row * k + 3] *= 1e9);
        case.is_accurate(false);
    }
}
