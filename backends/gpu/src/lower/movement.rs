//! Operations that put elements in a new place, or make them from nothing.

use pteron_graph::{Node, Pad, Size};
use pteron_runtime::{DType, Result, Scalar, Shape, ensure, error};

use super::elementwise::cast;
use super::jobs::{Head, Window};
use super::{ArrayId, Lowering, inference};
use crate::array::Array;
use crate::lanes::Lane;
use crate::shader::{Expr, Kernel, wgsl};

impl Lowering<'_> {
    pub(super) fn fill_like(&mut self, node: &Node, number: Scalar) -> Result<()> {
        let result = self.result(node)?;
        self.fill(node, result, number)
    }

    pub(super) fn full(&mut self, node: &Node, sizes: &[Size], number: Scalar) -> Result<()> {
        let result = self.define(node.outputs[0], None, (&[], sizes), |_, sizes| {
            let mut shape = Shape::default();
            for &size in sizes {
                shape.push(usize::try_from(size).map_err(|_| error!("the size {size} is negative"))?)?;
            }
            Array::dense(&shape)
        })?;
        self.fill(node, result, number)
    }

    fn fill(&mut self, node: &Node, result: ArrayId, number: Scalar) -> Result<()> {
        let dtype = self.entry(result).dtype;
        // The kernel knows which other numbers are errors.
        let is_plain = dtype == DType::F32
            && !matches!(number, Scalar::Double(real) if real.abs() > f32::MAX.into() && real.is_finite());
        let number = match number {
            Scalar::Double(real) if !dtype.is_float() && real == (real as i64) as f64 => {
                Scalar::Int(real as i64)
            }
            Scalar::Bool(truth) => Scalar::Int(truth.into()),
            number => number,
        };
        let fits = match dtype {
            DType::Bool => matches!(number, Scalar::Int(0 | 1)),
            DType::F16 | DType::BF16 if number.to_f64().abs() <= 65504.0 => true,
            _ => is_plain || pteron_graph::Constant::encode(number, dtype).is_some(),
        };
        ensure!(fits, Unsupported, "its number does not fit {dtype}");
        self.compute(node, self.job(result, None, Expr::number(self.lane(result), number)))
    }

    /// Whole numbers from a start to an end, by a step.
    pub(super) fn count(&mut self, node: &Node, [start, end, step]: [Size; 3]) -> Result<()> {
        let dtype = self.graph[node.outputs[0]].dtype;
        ensure!(
            matches!(dtype, DType::I32 | DType::I64),
            Unsupported,
            "the GPU counts only in int32 and int64"
        );
        let result = self.define(node.outputs[0], None, (&[], &[start, end, step]), |_, numbers| {
            let (start, end, step) = (numbers[0], numbers[1], numbers[2]);
            let leads = step != 0 && (start == end || (start < end) == (step > 0));
            ensure!(leads, "steps of {step} do not lead from {start} to {end}");
            Array::dense(&[
                usize::try_from(end.abs_diff(start).div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX)
            ])
        })?;
        // The numbers are where an array with this offset and this stride has its elements.
        let line = self.look(&[result], &[start, step], |arrays, numbers| {
            Ok(Array::of_axes(numbers[0], [(arrays[0].count(), numbers[1])]))
        })?;
        let kernel = Kernel::for_each(wgsl!("count")).launch(&[line], |arrays, p| {
            let (start, step) = (arrays[0].offset, arrays[0].strides()[0]);
            p.step("start_low", start).step("start_high", start >> 32);
            p.step("step_low", step).step("step_high", step >> 32).each(arrays[0].count(), 1)
        });
        let head = Head { kernels: vec![kernel], own: result, lane: Lane::Long, operands: Vec::new() };
        self.offer(node.outputs[0], self.job(result, Some(head), cast(Expr::First, Lane::Long, dtype)?))
    }

    pub(super) fn pad(&mut self, node: &Node, pad: &Pad) -> Result<()> {
        let (x, result, sizes) = (self.stored(node.inputs[0])?, self.result(node)?, pad.sizes.clone());
        let kernel = Kernel::for_each(wgsl!("pad"))
            .read("x", self.source(x))
            .function("padding", "", self.lane(x), &Expr::number(self.lane(x), pad.fill))
            .launch(&[x, result], move |arrays, p| {
                let (x, result) = (&arrays[0], &arrays[1]);
                for (entry, axis) in (0..x.rank()).rev().enumerate() {
                    let words =
                        [x.strides()[axis] as usize, sizes[axis][0], x.shape()[axis], result.shape()[axis]];
                    p.entry(0, entry, words.map(|word| word as u32));
                }
                p.step("x_offset", x.offset).size("rank", x.rank()).each(result.count(), 1)
            });
        self.compute(node, self.headed(result, &[x], vec![kernel]))
    }

    /// Each part is computed right where it belongs, if nothing else needs it.
    pub(super) fn concat(&mut self, node: &Node, axis: usize) -> Result<()> {
        let whole = self.result(node)?;
        let mut before = self.look(&[whole], &[], move |arrays, _| Ok(arrays[0].slice(axis, 0, 0, 1)))?;
        for &part in &node.inputs {
            let from = [before, self.array(part)?];
            before = self.look(&from, &[], move |arrays, _| {
                Ok(arrays[0].slice(axis, arrays[0].shape()[axis], arrays[1].shape()[axis], 1))
            })?;
            self.put(part, whole, Some(Window { array: before, axis }))?;
        }
        Ok(())
    }

    pub(super) fn write_state(&mut self, node: &Node) -> Result<()> {
        let from = [self.array(node.inputs[0])?, self.array(node.inputs[1])?];
        let state = self.derive(self.entry(from[0]), &from, &[], inference(node.op.clone()))?;
        self.put(node.inputs[1], state, None)
    }
}
