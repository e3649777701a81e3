//! Shares packed weights between layers, methods and instances.

use std::any::{Any, TypeId};
use std::ops::Deref;
use std::sync::Arc;

use pteron_compute::{Compressed, Isa, OutOfMemory, Packing, Store, Stored};
use pteron_graph::{Loading, Weights};
use pteron_parallel::Pool;
use pteron_runtime::{Buffer, Bytes, Fill, Parallel, Result, error};

use crate::compressed::Source;
use crate::constants;
use crate::routines::Turns;

/// Whatever some method still holds, by a description of what it was made from.
static PACKED: Pool<(TypeId, Vec<u8>), dyn Any + Send + Sync> = Pool::new();

/// A kernel's weights, in its own layout.
pub(crate) struct Packed<T> {
    kernel: T,
    /// The key names these by address, which nothing else may take while the entry lives.
    _sources: Vec<Bytes>,
}

impl<T> Deref for Packed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.kernel
    }
}

/// Packs the weights of the method that is being loaded.
pub(crate) struct Packer<'a> {
    pub cx: &'a Loading<'a>,
    pub isa: Isa,
    /// Whether the graph keeps state from run to run, as a decoder does.
    pub has_state: bool,
    pub turns: Turns,
}

impl<'a> Packer<'a> {
    pub fn threads(&self) -> &'a dyn Parallel {
        &*self.cx.options.threads
    }

    /// What `pack` makes of a float layer's filter and its strides. `kind` describes everything else that the
    /// result depends on.
    pub fn floats<T: Any + Send + Sync>(
        &self,
        kind: std::fmt::Arguments,
        weights: &Weights,
        pack: impl FnOnce(&[f32], &[usize], Packing) -> Result<T, OutOfMemory>,
    ) -> Result<Arc<Packed<T>>> {
        self.layer(kind, weights, |packing| {
            self.cx.charge(weights.shape().iter().product::<usize>().saturating_mul(size_of::<f32>()))?;
            let mut spare = self.cx.spare();
            let (filter, strides) = constants::filter(weights, &mut spare)?;
            // If that made a copy, the original need not be in memory while a third is made.
            if weights.scale().is_some() || weights.parts().len() > 1 {
                weights.parts().iter().for_each(|part| part.storage().release());
            }
            pack(filter, &strides, packing).map_err(|cause| error!(Limit, "{cause}"))
        })
    }

    /// The same, for a dense filter whose floats are each two bf16.
    pub fn pairs<T: Any + Send + Sync>(
        &self,
        kind: std::fmt::Arguments,
        weights: &Weights,
        pack: impl FnOnce(&[f32], Packing) -> Result<T, OutOfMemory>,
    ) -> Result<Arc<Packed<T>>> {
        self.layer(kind, weights, |packing| {
            self.cx.charge(weights.shape().iter().product::<usize>().saturating_mul(2))?;
            pack(&constants::pairs(weights, &mut self.cx.spare())?, packing)
                .map_err(|cause| error!(Limit, "{cause}"))
        })
    }

    /// The same, for weights that stay compressed.
    pub fn compressed<T: Any + Send + Sync>(
        &self,
        kind: std::fmt::Arguments,
        source: &Source,
        pack: impl FnOnce(&Compressed, Packing) -> Result<T, OutOfMemory>,
    ) -> Result<Arc<Packed<T>>> {
        self.layer(format_args!("compressed {kind}"), source.weights, |packing| {
            self.cx.charge(source.packed_bytes())?;
            source.describe(|weights| pack(weights, packing))?.map_err(|cause| error!(Limit, "{cause}"))
        })
    }

    fn layer<T: Any + Send + Sync>(
        &self,
        kind: std::fmt::Arguments,
        weights: &Weights,
        pack: impl FnOnce(Packing) -> Result<T>,
    ) -> Result<Arc<Packed<T>>> {
        let mut key = format!("{} {kind};", self.isa.name()).into_bytes();
        weights.identify(&mut key);
        self.shared(key, weights.constants().map(|part| part.storage().clone()).collect(), || {
            let store = |len, fill: &mut dyn FnMut(&mut [u8])| {
                let fill = &mut |bytes: &mut [u8]| {
                    fill(bytes);
                    Ok(())
                };
                self.fetch(kind, weights, len, fill).ok().map(|bytes| Arc::new(bytes) as Stored)
            };
            let store = self.cx.options.weight_cache.is_some().then_some(&store as Store);
            pack(Packing { threads: self.threads(), store })
        })
    }

    /// The `len` bytes that `pack` writes for a layer with integer weights. `kind` is as for floats.
    pub fn integers(
        &self,
        kind: std::fmt::Arguments,
        weights: &Weights,
        len: usize,
        mut pack: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Arc<Packed<Bytes>>> {
        let mut key = format!("{kind};").into_bytes();
        weights.identify(&mut key);
        self.shared(key, weights.constants().map(|part| part.storage().clone()).collect(), || {
            self.cx.charge(len)?;
            self.fetch(kind, weights, len, &mut pack)
        })
    }

    /// What `fill` writes, from the weight cache if that has it.
    fn fetch(&self, kind: std::fmt::Arguments, weights: &Weights, len: usize, fill: Fill) -> Result<Bytes> {
        let Some(cache) = &self.cx.options.weight_cache else { return Buffer::filled(len, fill) };
        let mut description = format!("{kind} {:?}", weights.shape());
        let mut sources: Vec<&[u8]> = [weights.scale(), weights.bias()]
            .map(|numbers| bytemuck::cast_slice(numbers.unwrap_or_default()))
            .into();
        for constant in weights.constants() {
            let (view, dtype) = (constant.view(), constant.dtype());
            description += &format!(" {dtype} {:?} {:?}", view.shape, view.strides);
            if constant.has_fields() {
                description +=
                    &format!(" {} {} {}", constant.bits(), view.offset % 8, constant.is_high_first());
            }
            sources.push(constant.reach());
        }
        description.extend(weights.roles().iter().map(|&role| char::from(b'0' + role)));
        sources.push(description.as_bytes());
        cache.packed(&sources, len, self.threads(), fill)
    }

    /// What is known under `key`, or else what `pack` makes. The pages of `sources` are then given back.
    pub fn shared<T: Any + Send + Sync>(
        &self,
        key: Vec<u8>,
        sources: Vec<Bytes>,
        pack: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<Packed<T>>> {
        let make = || -> Result<_> {
            let kernel = pack()?;
            self.cx.release(&sources)?;
            Ok(Arc::new(Packed { kernel, _sources: sources }))
        };
        // A weight cache has to see every layer, and shares them by itself. Nor may its file come to lie under a
        // method that does not watch it.
        if self.cx.options.weight_cache.is_some() {
            return make();
        }
        let packed = PACKED.get_or_make((TypeId::of::<T>(), key), || make().map(|packed| packed as _))?;
        packed.downcast().map_err(|_| error!("the packed weights are of another type"))
    }
}
