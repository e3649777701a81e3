//! Reads and writes by arrays of indices. A dispatch of its own looks at those first.

use std::sync::Arc;

use pteron_graph::passes::stored::Stored;
use pteron_graph::{Coded, Constant, Node, Op, ValueId};
use pteron_runtime::{DType, Result, Shape, ensure, error};

use super::{ArrayId, Check, Counted, Lowering, Task, Work};
use crate::array::{Array, MAX_AXES};
use crate::shader::{Kernel, Launch, wgsl};
use crate::weights::Matrix;

/// Indices, and the axis of a table that they count.
#[derive(Clone, Copy)]
pub(super) struct Indices {
    pub value: ValueId,
    pub axis: usize,
    /// Whether negative ones count from the end.
    pub wraps: bool,
    pub counted: Counted,
}

impl Indices {
    pub fn plain(value: ValueId, axis: usize) -> Self {
        Self { value, axis, wraps: false, counted: Counted::Axis(axis) }
    }
}

fn declare_wrapping(kernel: Kernel, wraps: bool) -> Kernel {
    kernel.define(format_args!("const WRAPS = {wraps};"))
}

impl Lowering<'_> {
    /// The array of some indices, which are checked against an array of the table's shape. That is skipped while
    /// `unless_empty` is.
    fn checked(
        &mut self,
        indices: Indices,
        table: ArrayId,
        unless_empty: Option<ArrayId>,
    ) -> Result<ArrayId> {
        let (Indices { value, axis, wraps, counted }, own) = (indices, &self.graph[indices.value]);
        ensure!(
            matches!(own.dtype, DType::I32 | DType::I64),
            Unsupported,
            "the GPU has no {} indices",
            own.dtype
        );
        let array = self.stored(value)?;
        if self.entry(table).is_known {
            let size = self.schedule.arrays[table.0].shape()[axis] as i64;
            let range = if wraps { -size } else { 0 }..size;
            if let Some(constant) = &own.constant
                && constant.numbers()?.iter().all(|index| range.contains(&index.to_i64()))
            {
                return Ok(array);
            }
            // The caches of all layers take the same positions, and only the first fault is reported.
            if unless_empty.is_none() && !self.checked.insert((value, range)) {
                return Ok(array);
            }
        }
        let kernel = declare_wrapping(Kernel::new(wgsl!("check")), wraps)
            .indices("first_index", self.source(array))
            .bind("faults", self.faults(), "u32", true)
            .fix("check", self.schedule.checks.len() as u32)
            .launch(&[array, table, unless_empty.unwrap_or(array)], move |arrays, p| {
                let launch =
                    p.walk(0, &arrays[..1]).size("size", arrays[1].shape()[axis]).each(arrays[0].count(), 1);
                Launch { groups: launch.groups.min(arrays[2].count()).min(1), ..launch }
            });
        self.schedule.checks.push(Check {
            culprit: self.culprit(),
            counted,
            follows_update: self.has_updated,
        });
        let task = Task {
            name: "check_indices",
            kernels: vec![kernel],
            operands: vec![array],
            result: None,
            target: None,
            origin: None,
        };
        self.stage(
            Work::Task(task),
            pteron_runtime::plan::Lineage { main: self.lineage.main, covers: Vec::new() },
        );
        Ok(array)
    }

    /// Reads a table by one or two arrays of indices. `spread` gives the table and then each of them in the result's shape.
    fn fetch(
        &mut self,
        node: &Node,
        (table, result): (ArrayId, ArrayId),
        indices: &[Indices],
        spread: impl Fn(&[Array]) -> [Array; 3] + Send + 'static,
    ) -> Result<()> {
        let (mut arrays, wraps) = (vec![result, table], indices[0].wraps);
        let mut kernel =
            declare_wrapping(Kernel::for_each(wgsl!("gather")), wraps).read("x", self.source(table));
        for (&own, name) in indices.iter().zip(["first_index", "second_index"]) {
            arrays.push(self.checked(own, table, Some(result).filter(|_| wraps))?);
            kernel = kernel.indices(name, self.source(arrays[arrays.len() - 1]));
        }
        let axes = Vec::from_iter(indices.iter().map(|own| own.axis));
        let kernel = kernel.flag("TWO", indices.len() == 2).launch(&arrays, move |arrays, p| {
            for (&axis, [size, stride]) in
                axes.iter().zip([["first_size", "first_stride"], ["second_size", "second_stride"]])
            {
                p.size(size, arrays[1].shape()[axis]).step(stride, arrays[1].strides()[axis]);
            }
            p.walk(0, &spread(arrays)[..=axes.len()]).each(arrays[0].count(), 1)
        });
        self.offer(node.outputs[0], self.headed(result, &arrays[1..], vec![kernel]))
    }

    pub(super) fn take(&mut self, node: &Node, axis: usize) -> Result<()> {
        let (table, mut indices) = (node.inputs[0], Indices::plain(node.inputs[1], axis));
        let (result, rank) = (self.result(node)?, self.graph[table].rank());
        if (axis, rank) == (0, 2) {
            (self.name, indices.counted) = ("aten::embedding.out", Counted::Rows);
        }
        let packed = Stored::of(self.graph, table).filter(|_| axis == 0 && rank >= 2);
        if let Some(coded) = packed.and_then(|stored| stored.matrix(rank - 1)) {
            let lines = coded.shape[0] / self.graph[table].shape[0].bound;
            return self.rows(node, result, (coded, lines), indices);
        }
        let table = self.stored(table)?;
        self.fetch(node, (table, result), &[indices], move |arrays| {
            let (table, indices) = (&arrays[1], &arrays[2]);
            let spread = table.still_at(indices.offset).splice(axis, 1, indices.axes());
            [table.splice(axis, 1, indices.still_at(0).axes()), spread, spread]
        })
    }

    /// Takes from a packed table, which has `lines` rows for each index.
    fn rows(
        &mut self,
        node: &Node,
        result: ArrayId,
        (coded, lines): (Coded, usize),
        indices: Indices,
    ) -> Result<()> {
        let (size, matrix) = (coded.shape[0] / lines, Arc::new(Matrix::of_parts(vec![coded])));
        ensure!(u32::try_from(matrix.rows).is_ok(), Unsupported, "the table has too many rows");
        let table = self.look(&[result], &[], move |_, _| Array::dense(&[size]))?;
        let (indices, mut kernels) = (self.checked(indices, table, None)?, Vec::new());
        for (piece, stores) in self.pieces(&matrix)? {
            let kernel = matrix.read_by(Kernel::for_each(wgsl!("rows")), stores, piece.len());
            let sizes = [("size", size), ("lines", lines), ("first_row", piece.start), ("rows", piece.len())];
            let kernel = kernel.fix_sizes(sizes);
            kernels.push(
                kernel
                    .indices("first_index", self.source(indices))
                    .launch(&[indices, result], |arrays, p| {
                        p.walk(0, &arrays[..1]).each(arrays[1].count(), 1)
                    }),
            );
        }
        self.compute(node, self.headed(result, &[indices], kernels))
    }

    /// An embedding whose table has so many bits for each weight, with a scale and perhaps a zero for each group.
    pub(super) fn embedding(
        &mut self,
        node: &Node,
        bits: usize,
        [table, scales, indices]: [ValueId; 3],
        zeros: Option<ValueId>,
    ) -> Result<()> {
        let constant = |value: ValueId| self.graph[value].constant.as_deref();
        let coded = || {
            let (table, scales) = (constant(table)?, constant(scales)?);
            let (&[rows @ (1..), width @ (1..)], DType::I8 | DType::U8) = (table.shape(), table.dtype())
            else {
                return None;
            };
            let (shape, groups) = ([rows, width * (8 / bits)], scales.view().count() / rows);
            let is_fit = scales.shape().first() == Some(&rows) && scales.shape().len() <= 2;
            let matrix = |own: &Constant| own.with_view(own.view().reshape(&[rows, groups])?);
            let scales =
                matrix(scales).filter(|_| is_fit && groups > 0 && shape[1].is_multiple_of(groups))?;
            let zeros = match zeros.filter(|&zeros| self.graph[zeros].count() > 0) {
                Some(zeros) => matrix(constant(zeros)?)?.floats().ok()?,
                None => vec![0.0],
            };
            // Fields are unsigned, and the first of two nibbles is the high one.
            let fields = || Constant::of_fields(table.contiguous()?, DType::U8, bits, &shape).ok();
            let (codes, centre) =
                if bits == 8 { (table.clone(), 0) } else { (fields()?.high_first(), 1 << (bits - 1)) };
            let offsets = Vec::from_iter(zeros.iter().map(|zero| zero + centre as f32));
            let offsets =
                Constant::of_floats(&offsets, &if zeros.len() == 1 { [1, 1] } else { [rows, groups] }).ok();
            Some(Coded { scales: Some(scales), offsets: Some(offsets?), ..Coded::plain(codes, shape) })
        };
        let coded = coded().filter(|_| self.graph[node.outputs[0]].dtype.is_float());
        let coded =
            coded.ok_or_else(|| error!(Unsupported, "its table and scales are not constants that fit"))?;
        let (from, columns) = ([self.array(indices)?], coded.shape[1]);
        let result = self.define(node.outputs[0], None, (&from, &[]), move |arrays, _| {
            let mut shape = Shape::new(arrays[0].shape())?;
            shape.push(columns).and_then(|()| Array::dense(&shape))
        })?;
        self.rows(node, result, (coded, 1), Indices { counted: Counted::Rows, ..Indices::plain(indices, 0) })
    }

    pub(super) fn gather(&mut self, node: &Node, axis: usize) -> Result<()> {
        let (table, result) = (self.stored(node.inputs[0])?, self.result(node)?);
        self.name = "aten::gather.out";
        self.fetch(node, (table, result), &[Indices::plain(node.inputs[1], axis)], move |arrays| {
            let (table, indices) = (&arrays[1], arrays[2]);
            [table.cropped(indices.shape()).splice(axis, 1, [(indices.shape()[axis], 0)]), indices, indices]
        })
    }

    /// NumPy's indexing, by one or two arrays for neighbouring axes.
    pub(super) fn index(&mut self, node: &Node, indices: &[Indices]) -> Result<()> {
        let (axis, count) = (indices[0].axis, indices.len());
        let mut from = vec![self.stored(node.inputs[0])?];
        indices.iter().try_for_each(|own| self.array(own.value).map(|array| from.push(array)))?;
        let mut broadcast = super::inference(Op::Compare(pteron_graph::Compare::Eq));
        let result = self.define(node.outputs[0], None, (&from, &[]), move |arrays, _| {
            let common = broadcast(&[arrays[1], arrays[count]], &[])?;
            ensure!(arrays[0].rank() - count + common.rank() <= MAX_AXES, "the result has too many axes");
            Ok(arrays[0].splice(axis, count, common.axes()).packed())
        })?;
        self.fetch(node, (from[0], result), indices, move |arrays| {
            let (result, table) = (&arrays[0], &arrays[1]);
            let common = &result.shape()[axis..][..result.rank() + count - table.rank()];
            let spread = |own: &Array| {
                result.still_at(own.offset).splice(axis, common.len(), own.repeated(common).axes())
            };
            [
                table.splice(axis, count, common.iter().map(|&size| (size, 0))),
                spread(&arrays[2]),
                spread(&arrays[count + 1]),
            ]
        })
    }

    pub(super) fn scatter(&mut self, node: &Node, axis: usize, adds: bool) -> Result<()> {
        let result = self.result(node)?;
        self.put(node.inputs[0], result, None)?;
        let indices = Indices::plain(node.inputs[1], axis);
        self.write_by(result, indices, (node.inputs[2], adds), |_, indices, source| {
            let source = if source.rank() == 0 {
                source.repeated(indices.shape())
            } else {
                source.cropped(indices.shape())
            };
            Ok([*indices, source])
        })
    }

    /// `x[.., indices] = values` for a list of indices, in place if `x` is state.
    pub(super) fn index_put(
        &mut self,
        node: &Node,
        indices: Indices,
        values: ValueId,
        adds: bool,
    ) -> Result<()> {
        let (x, id, axis) = (node.inputs[0], node.outputs[0], indices.axis);
        let mut target = self.array(x)?;
        if self.graph[id].state.is_none() {
            target = self.define(id, None, (&[target], &[]), |arrays, _| Ok(arrays[0].packed()))?;
            self.put(x, target, None)?;
        }
        self.write_by(target, indices, (values, adds), move |target, indices, values| {
            let spread = target.still_at(indices.offset).splice(axis, 1, indices.axes());
            // Values may have more axes of size 1 in front.
            let extra = values.shape().iter().take(values.rank().saturating_sub(spread.rank()));
            let values = values.splice(0, extra.take_while(|&&size| size == 1).count(), []);
            Ok([spread, values.broadcast(spread.shape())?])
        })
    }

    /// Puts or adds values in a dense array. `spread` gets that, the indices and the values, and gives the last two in one
    /// shape, which lies within the target's on all other axes.
    pub(super) fn write_by(
        &mut self,
        target: ArrayId,
        indices: Indices,
        (values, adds): (ValueId, bool),
        spread: impl Fn(&Array, &Array, &Array) -> Result<[Array; 2]> + Copy + Send + 'static,
    ) -> Result<()> {
        let (entry, lane, axis) = (self.entry(target), self.lane(target), indices.axis);
        ensure!(self.graph[values].dtype == entry.dtype, Unsupported, "its values have another type");
        // The CPU sums narrower types before it rounds them.
        let can_add = matches!(entry.dtype, DType::F32 | DType::I32 | DType::I64);
        ensure!(!adds || can_add, Unsupported, "the GPU has none for this type");
        let from =
            [target, self.apart_from(indices.value, entry.store)?, self.apart_from(values, entry.store)?];
        let [positions, source] = [0, 1].map(|which| {
            self.look(&from, &[], move |arrays, _| Ok(spread(&arrays[0], &arrays[1], &arrays[2])?[which]))
        });
        let (positions, source) = (positions?, source?);
        let has_elements = entry.is_known && entry.capacity > 0;
        self.checked(indices, target, Some(positions).filter(|_| !has_elements))?;
        let combine = if adds { format!("add_{}(old, given)", lane.suffix()) } else { "given".into() };
        let kernel = declare_wrapping(Kernel::for_each(wgsl!("scatter")), indices.wraps)
            .define(format_args!(
                "fn combine(old: {0}, given: {0}) -> {0} {{ return {combine}; }}",
                lane.wgsl()
            ))
            .indices("first_index", self.source(from[1]))
            .read("x", self.source(from[2]))
            .bind("faults", self.faults(), "u32", false)
            .bind("out", entry.store, lane.wgsl(), true)
            .launch(&[target, positions, source], move |arrays, p| {
                let (target, len) = (&arrays[0], arrays[1].shape()[axis]);
                let lines = [target.cropped(arrays[1].shape()), arrays[1], arrays[2]]
                    .map(|own| own.slice(axis, 0, 1, 1));
                p.size("len", len)
                    .size("size", target.shape()[axis])
                    .step("out_stride", target.strides()[axis]);
                p.step("index_stride", arrays[1].strides()[axis]).step("x_stride", arrays[2].strides()[axis]);
                p.walk(0, &lines).each(if len == 0 { 0 } else { lines[0].count() }, len)
            });
        self.has_updated |= self.is_state(entry.store);
        let task = Task {
            name: self.name,
            kernels: vec![kernel],
            operands: from.into(),
            result: Some(target),
            target: None,
            origin: None,
        };
        self.stage(Work::Task(task), self.lineage.clone());
        Ok(())
    }
}
