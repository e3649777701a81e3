//! What is done to a layer's input before its product: a norm, quantisation, or both. A kernel for few rows does that
//! itself, since reading a row again costs less than a dispatch. For tiles, another kernel does it first.

use pteron_graph::{Coding, Node, Norm, Op, ValueId};
use pteron_runtime::{DType, Result, ensure};

use super::tiling::FEW_ROWS;
use super::{ArrayId, Entry, Lowering, Store, StoreId};
use crate::array::volume;
use crate::shader::{Kernel, Launch, wgsl};

pub(super) struct Prelude<'a> {
    /// The layer's input, or its norm's.
    pub x: ArrayId,
    /// With the store of its factors and terms, and where the terms start.
    norm: Option<(&'a Norm, StoreId, usize)>,
    coding: &'a Coding,
    /// The leading axes of the input that count what has a prelude of its own.
    pub token_axes: usize,
}

/// A layer's input after its prelude, and the scales of its tokens if it is quantised.
#[derive(Clone, Copy)]
pub(super) struct Prepared {
    pub x: ArrayId,
    pub scales: Option<StoreId>,
}

impl Prelude<'_> {
    pub fn is_empty(&self) -> bool {
        self.norm.is_none() && !self.coding.is_dynamic()
    }

    /// Gives a kernel that reads `x` the functions of `shaders/prelude.wgsl`.
    pub fn apply(&self, kernel: Kernel, has_subgroups: bool) -> Kernel {
        let mut kernel = kernel.with(wgsl!("prelude")).together(has_subgroups);
        if let Some((norm, store, terms)) = self.norm {
            kernel =
                kernel.flag("NORMS", true).flag("CENTRES", norm.subtracts_mean).read_fours("norm", store);
            kernel = kernel.fix("epsilon", norm.epsilon.to_bits()).fix("terms", terms as u32);
        }
        if let Coding::BytesAtOnce(least) = self.coding {
            kernel = kernel.flag("AT_ONCE", true).fix("least_scale", least.to_bits());
        }
        kernel.flag("QUANTIZES", self.coding.is_dynamic())
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn prelude<'b>(
        &mut self,
        layer: &Node,
        coding: &'b Coding,
        has_windows: bool,
    ) -> Result<Prelude<'b>>
    where
        'a: 'b,
    {
        let (input, rank) = (layer.inputs[0], self.graph[layer.inputs[0]].rank());
        let token_axes = match coding {
            Coding::BytesAtOnce(_) => 0,
            _ if has_windows => 1,
            _ => rank - 1,
        };
        let can_take_norm = matches!(layer.op, Op::Linear(_)) && token_axes + 1 == rank;
        let Some((norm, source)) = self.norm_before(input).filter(|_| can_take_norm) else {
            return Ok(Prelude { x: self.dense(input)?, norm: None, coding, token_axes });
        };
        let normed = self.array(input)?;
        if let Some(mut job) = self.waiting.remove(&normed) {
            self.lineage.covers.append(&mut job.lineage.covers);
        }
        let terms = self.graph[input].shape[rank - 1].bound.next_multiple_of(4);
        let mut numbers = Vec::new();
        for (given, neutral) in [(&norm.gamma, 1.0), (&norm.beta, -0.0)] {
            let end = numbers.len() + terms;
            numbers.extend(given.iter().flatten());
            numbers.resize(end, neutral);
        }
        let norm = Some((norm, self.store(Store::Floats(numbers)), terms));
        Ok(Prelude { x: self.dense(source)?, norm, coding, token_axes })
    }

    /// The norm that makes a value for one user, and that norm's input, which is the same until then.
    fn norm_before(&self, value: ValueId) -> Option<(&'a Norm, ValueId)> {
        let (graph, own) = (self.graph, &self.graph[value]);
        let (Op::Norm(norm), &[source]) = graph.made_by(value)? else { return None };
        let stays = self.values.get(&source).is_some_and(|&array| !self.is_state(self.entry(array).store));
        let fits = own
            .shape
            .last()
            .is_some_and(|dim| dim.is_fixed() && self.room(2 * dim.bound + 8, own.dtype).is_ok());
        (own.uses() == 1 && own.dtype == DType::F32 && fits && stays).then_some((norm, source))
    }

    /// The kernel that stores a layer's input after its prelude, for at most `most` tokens. If it `is_shared` with a kernel
    /// for few rows, it leaves those to that.
    pub(super) fn prepare(
        &mut self,
        prelude: &Prelude,
        is_shared: bool,
        most: usize,
    ) -> Result<(Kernel, Prepared)> {
        let &Prelude { x, token_axes, .. } = prelude;
        let store = self.store(Store::Scratch(self.room(self.entry(x).capacity, DType::F32)?));
        let entry = Entry { store, is_aligned: true, ..self.entry(x) };
        let prepared = self.derive(entry, &[x], &[], move |arrays, _| {
            let has_numbers = arrays[0].count() > 0 || arrays[0].shape()[..token_axes.max(1)].contains(&0);
            ensure!(
                has_numbers || token_axes != 1,
                "an image without pixels has no range to be quantised by"
            );
            Ok(arrays[0].packed())
        })?;
        let kernel = prelude.apply(Kernel::new(wgsl!("prepare")), self.abilities.has_subgroups);
        let kernel = kernel.threads(self.abilities.tiles.threads).preparing();
        let mut kernel = kernel.read_fours("x", self.entry(x).store).bind("prepared", store, "f32", true);
        let mut scales = None;
        if prelude.coding.is_dynamic() {
            let store = self.store(Store::Scratch(self.room(most, DType::F32)?));
            (kernel, scales) = (kernel.bind("scales", store, "f32", true), Some(store));
        }
        let kernel = kernel.launch(&[x], move |arrays, p| {
            let (tokens, len) = arrays[0].shape().split_at(token_axes);
            let is_idle = arrays[0].count() == 0 || (is_shared && volume(tokens) <= FEW_ROWS);
            let launch =
                p.step("x_offset", arrays[0].offset).size("len", volume(len)).each(arrays[0].count(), 1);
            if is_idle { Launch::default() } else { Launch { groups: volume(tokens), ..launch } }
        });
        Ok((kernel, Prepared { x: prepared, scales }))
    }
}
