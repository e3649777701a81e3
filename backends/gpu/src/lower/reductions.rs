//! Reductions, softmax and norms.

use std::ops::Range;

use pteron_graph::{GroupNorm, Node, Norm, Reduction};
use pteron_runtime::{DType, Result, Scalar, ensure};

use super::elementwise::activated;
use super::{ArrayId, Lowering, Store};
use crate::array::volume;
use crate::lanes::Lane;
use crate::shader::{Expr, Kernel, Launch, THREADS, wgsl};

/// How a dense array is cut into lines: each item has `count` of them, of `len` elements in runs of `run`.
struct Lines {
    count: usize,
    len: usize,
    run: usize,
}

impl Lowering<'_> {
    pub(super) fn reduce(&mut self, node: &Node, kind: Reduction, axes: Range<usize>) -> Result<()> {
        let (x, result) = (self.dense(node.inputs[0])?, self.result(node)?);
        let (lane, suffix, dtype) = (self.lane(x), self.lane(x).suffix(), self.entry(x).dtype);
        let (combine, start) = match kind {
            Reduction::Sum | Reduction::Mean => ("add", Some(0)),
            Reduction::Product => ("multiply", Some(1)),
            Reduction::Any => ("maximum", Some(0)),
            Reduction::Max | Reduction::ArgMax => ("maximum", None),
            Reduction::Min | Reduction::ArgMin => ("minimum", None),
        };
        let is_typed = match kind {
            Reduction::Mean => lane == Lane::Real,
            Reduction::Any | Reduction::Max | Reduction::Min => true,
            _ => dtype != DType::Bool,
        };
        ensure!(is_typed, Unsupported, "the GPU has none for this type");
        let own = axes.clone();
        self.look(&[x], &[], move |arrays, _| {
            let has_result = start.is_some() || volume(&arrays[0].shape()[own.clone()]) > 0;
            ensure!(has_result, "an empty axis of shape {:?} has no {}", arrays[0].shape(), kind.name());
            Ok(arrays[0])
        })?;
        let order = if kind == Reduction::ArgMax { "b, a" } else { "a, b" };
        let kernel = Kernel::new(wgsl!("reduce"))
            .define(format_args!(
                "alias Element = {};\n\
                 fn combine(a: Element, b: Element) -> Element {{ return {combine}_{suffix}(a, b); }}\n\
                 fn beats(a: Element, b: Element) -> bool {{ return less_{suffix}({order}) != 0; }}\n\
                 fn differ(a: Element, b: Element) -> bool {{ return unequal_{suffix}(a, b) != 0; }}",
                lane.wgsl()
            ))
            .function("start", "", lane, &Expr::number(lane, Scalar::Int(start.unwrap_or(0))))
            .flag("POSITION", matches!(kind, Reduction::ArgMax | Reduction::ArgMin))
            .flag("MEAN", kind == Reduction::Mean)
            .read("x", self.source(x))
            .launch(&[x, result], move |arrays, p| {
                let (shape, count) = (arrays[0].shape(), arrays[1].count());
                let (len, inner) = (volume(&shape[axes.clone()]), volume(&shape[axes.end..]));
                // Neighbouring invocations read neighbouring elements, and none is idle.
                let widest = (THREADS / len.clamp(1, THREADS).next_power_of_two())
                    .max(inner.min(16).next_power_of_two());
                let width = widest.min(count.next_power_of_two());
                p.step("x_offset", arrays[0].offset)
                    .size("len", len)
                    .size("inner", inner)
                    .size("width", width);
                Launch { groups: count.div_ceil(width), ..p.each(count, len) }
            });
        self.compute(node, self.headed(result, &[x], vec![kernel]))
    }

    fn on_lines(
        &self,
        file: &'static str,
        x: ArrayId,
        is_contiguous: bool,
        cut: impl Fn(&[usize]) -> Lines + Send + 'static,
    ) -> Kernel {
        let kernel = Kernel::new(file).with(wgsl!("lines")).together(self.abilities.has_subgroups);
        kernel.flag("CONTIGUOUS", is_contiguous).read("x", self.source(x)).launch(&[x], move |arrays, p| {
            let Lines { count, len, run } = cut(arrays[0].shape());
            p.step("x_offset", arrays[0].offset).size("lines", count).size("len", len).size("run", run);
            Launch { groups: arrays[0].count() / len.max(1), ..p.each(arrays[0].count(), 3) }
        })
    }

    pub(super) fn softmax(&mut self, node: &Node, axis: usize, is_logarithm: bool) -> Result<()> {
        let x = self.dense(node.inputs[0])?;
        let result = self.define(node.outputs[0], None, (&[x], &[]), |arrays, _| Ok(arrays[0].packed()))?;
        let is_last = axis + 1 == self.graph[node.inputs[0]].rank();
        let cut =
            move |shape: &[usize]| Lines { count: volume(&shape[axis + 1..]), len: shape[axis], run: 1 };
        let kernel = self.on_lines(wgsl!("softmax"), x, is_last, cut).flag("LOGARITHM", is_logarithm);
        self.compute(node, self.headed(result, &[x], vec![kernel]))
    }

    pub(super) fn norm(&mut self, node: &Node, norm: &Norm) -> Result<()> {
        let (x, result) = (self.dense(node.inputs[0])?, self.result(node)?);
        let cut = |shape: &[usize]| Lines { count: 1, len: shape[shape.len() - 1], run: 1 };
        let kernel = self.on_lines(wgsl!("norm"), x, true, cut).flag("CENTRES", norm.subtracts_mean);
        let mut job = self.headed(result, &[x], vec![kernel.fix("epsilon", norm.epsilon.to_bits())]);
        job.expr = self.weighted([norm.gamma.as_ref(), norm.beta.as_ref()], 0)?;
        self.compute(node, job)
    }

    pub(super) fn group_norm(&mut self, node: &Node, norm: &GroupNorm) -> Result<()> {
        let (x, result) = (self.dense(node.inputs[0])?, self.result(node)?);
        let (groups, run) = (norm.groups, norm.gamma.len() / norm.groups.max(1));
        let cut =
            move |shape: &[usize]| Lines { count: groups, len: volume(&shape[1..]) / groups.max(1), run };
        let kernel = self.on_lines(wgsl!("norm"), x, norm.is_planar, cut).flag("CENTRES", true);
        let mut job = self.headed(result, &[x], vec![kernel.fix("epsilon", norm.epsilon.to_bits())]);
        let rank = self.graph[node.inputs[0]].rank();
        let weighted = self.weighted([Some(&norm.gamma), Some(&norm.beta)], rank - 1 - norm.axis(rank))?;
        job.expr = activated(weighted, norm.activation)?;
        self.compute(node, job)
    }

    /// A kernel's result times a factor and plus a term for each channel, after which there are so many axes.
    fn weighted(&mut self, numbers: [Option<&Vec<f32>>; 2], axes_after: usize) -> Result<Expr> {
        let mut expr = Expr::First;
        for (name, numbers) in ["multiply", "add"].into_iter().zip(numbers) {
            let Some(numbers) = numbers else { continue };
            let shape = [&[numbers.len()][..], &vec![1; axes_after]].concat();
            let array = self.fresh(&shape, DType::F32, |_| Store::Floats(numbers.clone()))?;
            expr = Expr::call(name, Lane::Real, [expr, Expr::Load(array)])?;
        }
        Ok(expr)
    }
}
