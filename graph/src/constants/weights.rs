//! A layer's parameters, with the arithmetic that passes have folded into them left until packing.

use std::sync::Arc;

use pteron_runtime::{Buffer, Bytes, DType, Result, ensure};

use super::{Coded, Constant};

/// How a layer's weights are stored, and what it does to its input.
#[derive(Clone, Debug)]
pub enum Coding {
    /// Floats or signed bytes, on an input as it comes.
    Plain,
    /// Codes with parameters, on an input as it comes. There is one for each part, whose codes that part is.
    Blocks(Arc<[Coded]>),
    /// Signed bytes, on an input whose rows or images are first quantised, each by its own range.
    Bytes,
    /// Signed bytes, on an input that is first quantised as a whole, by its range and with a scale of at least this.
    BytesAtOnce(f32),
    /// As `Bytes`, with two weights in a byte: the low nibble first, and 8 for zero.
    Nibbles,
    /// Such nibbles in groups of this size, with a float scale for each; there is a constant for each part.
    Groups(usize, Vec<Constant>),
}

impl Coding {
    /// Whether the layer quantises its input.
    pub fn is_dynamic(&self) -> bool {
        !matches!(self, Self::Plain | Self::Blocks(_))
    }

    /// The coding of this layer's outputs followed by another's, if they can be one layer.
    fn join(self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Groups(size, mut scales), Self::Groups(other, more)) => {
                let is_alike = size == *other && scales.first()?.dtype() == more.first()?.dtype();
                scales.extend_from_slice(more);
                is_alike.then_some(Self::Groups(size, scales))
            }
            (Self::Blocks(first), Self::Blocks(more)) => {
                let kind = |coded: &Coded| (coded.codes.bits(), coded.palettes.is_some(), coded.group());
                (kind(first.first()?) == kind(more.first()?))
                    .then(|| Self::Blocks([&*first, more].concat().into()))
            }
            (Self::BytesAtOnce(least), Self::BytesAtOnce(other)) => {
                (least == *other).then_some(Self::BytesAtOnce(least))
            }
            (first, _) => (std::mem::discriminant(&first) == std::mem::discriminant(other)).then_some(first),
        }
    }
}

/// `filter × scale` and a bias. Output channels are outermost in the filter.
///
/// Keeping the factors apart means that only one layer at a time has a scaled copy.
#[derive(Clone, Debug)]
pub struct Weights {
    /// Constants, to be joined along their first axis: floats, `i8`, or `u8` that holds nibbles.
    parts: Vec<Constant>,
    shape: Vec<usize>,
    outputs: usize,
    coding: Coding,
    scale: Numbers,
    bias: Numbers,
    /// Whether the file has the layer's input in bf16, so that rounding it to that is what the model does.
    pub takes_bf16: bool,
}

/// One for each output channel. Shared, because each rule that fuses a layer copies it.
type Numbers = Option<Arc<[f32]>>;

impl Weights {
    /// The weights of a layer with this many output channels.
    pub fn new(filter: Constant, outputs: usize, bias: Option<&Constant>) -> Result<Self> {
        let shape = filter.shape().to_vec();
        let is_usable = filter.is_float() || filter.dtype() == DType::I8;
        ensure!(is_usable, Unsupported, "a layer has {} weights", filter.dtype());
        Self::checked(filter, shape, outputs, Coding::Plain, bias)
    }

    /// The weights of a layer with an output channel for each row.
    pub fn of_coded(coded: Coded, bias: Option<&Constant>) -> Result<Self> {
        let (codes, outputs) = (coded.codes.clone(), coded.shape[0]);
        Self::checked(codes.clone(), codes.shape().into(), outputs, Coding::Blocks([coded].into()), bias)
    }

    /// The weights of a dynamic linear layer, from a matrix of bytes with a row of `inputs` nibbles for each output.
    pub fn of_nibbles(
        rows: Constant,
        inputs: usize,
        coding: Coding,
        bias: Option<&Constant>,
    ) -> Result<Self> {
        let outputs = rows.shape()[0];
        Self::checked(rows, vec![outputs, inputs], outputs, coding, bias)
    }

    fn checked(
        filter: Constant,
        shape: Vec<usize>,
        outputs: usize,
        coding: Coding,
        bias: Option<&Constant>,
    ) -> Result<Self> {
        let count = filter.view().count();
        ensure!(
            count > 0 && count.is_multiple_of(outputs),
            "a layer of {outputs} outputs has weights {shape:?}"
        );
        let biases = bias.map_or(outputs, |bias| bias.view().count());
        ensure!(biases == outputs, "a layer of {outputs} outputs has {biases} biases");
        Ok(Self {
            parts: vec![filter],
            shape,
            outputs,
            coding,
            scale: None,
            bias: bias.map(Constant::floats).transpose()?.map(Arc::from),
            takes_bf16: false,
        })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    pub fn coding(&self) -> &Coding {
        &self.coding
    }

    /// Whether they are signed bytes with no parameters but a scale for each output.
    pub fn are_bytes(&self) -> bool {
        !matches!(self.coding, Coding::Blocks(_)) && self.parts.iter().all(|part| part.dtype() == DType::I8)
    }

    /// Says what a layer whose weights [are bytes](Self::are_bytes) does to its input.
    pub fn set_coding(&mut self, coding: Coding) {
        self.coding = coding;
    }

    /// The weights for an input whose channel `i` is channel `order[i]` of the present one. It makes a copy.
    pub fn with_inputs(&self, order: &[usize]) -> Option<Self> {
        let ([only], Coding::Plain | Coding::Bytes) = (&self.parts[..], &self.coding) else { return None };
        let (width, stored) =
            (only.dtype().size(), only.dense().ok().filter(|_| self.shape.last() == Some(&order.len()))?);
        let mut copy = Buffer::zeroed(stored.len()).ok()?;
        for (to, from) in
            copy.chunks_exact_mut(order.len() * width).zip(stored.chunks_exact(order.len() * width))
        {
            to.chunks_exact_mut(width)
                .zip(order)
                .for_each(|(to, &at)| to.copy_from_slice(&from[at * width..][..width]));
        }
        Some(Self {
            parts: vec![Constant::made(Bytes::new(copy), only.dtype(), &self.shape).ok()?],
            ..self.clone()
        })
    }

    /// Gives the filter a factor for each output channel, and leaves the bias as it is.
    pub fn with_scale(self, scale: Vec<f32>) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }

    pub fn scale(&self) -> Option<&[f32]> {
        self.scale.as_deref()
    }

    /// Every constant that packing reads.
    pub fn constants(&self) -> impl Iterator<Item = &Constant> {
        let (scales, coded): (&[Constant], &[Coded]) = match &self.coding {
            Coding::Groups(_, scales) => (scales, &[]),
            Coding::Blocks(coded) => (&[], coded),
            _ => (&[], &[]),
        };
        self.parts.iter().chain(scales).chain(coded.iter().flat_map(Coded::parameters))
    }

    pub fn bias(&self) -> Option<&[f32]> {
        self.bias.as_deref()
    }

    pub fn made_bytes(&self) -> usize {
        let numbers = [self.scale(), self.bias()].into_iter().flatten().map(size_of_val);
        numbers.chain(self.constants().map(Constant::made_bytes)).sum()
    }

    pub fn parts(&self) -> &[Constant] {
        &self.parts
    }

    /// Multiplies each output channel's result by its factor.
    pub fn multiply(&mut self, factors: &[f32]) {
        let scale = self.scale.get_or_insert_with(|| vec![1.0; factors.len()].into());
        for numbers in [Some(scale), self.bias.as_mut()].into_iter().flatten() {
            Arc::make_mut(numbers).iter_mut().zip(factors).for_each(|(number, factor)| *number *= factor);
        }
    }

    /// Adds a term to each output channel's result.
    pub fn add(&mut self, terms: &[f32]) {
        let bias = self.bias.get_or_insert_with(|| vec![0.0; terms.len()].into());
        Arc::make_mut(bias).iter_mut().zip(terms).for_each(|(bias, term)| *bias += term);
    }

    /// The same weights as a matrix with a row for each output, if strides can express that.
    pub fn flattened(&self) -> Option<Self> {
        let [only] = &self.parts[..] else { return None };
        let shape = vec![self.outputs, only.view().count() / self.outputs];
        // `Blocks` reads its codes in the same order under either shape.
        Some(Self { parts: vec![only.with_view(only.view().reshape(&shape)?)?], shape, ..self.clone() })
    }

    /// The weights of one layer that gives the outputs of all these, if they differ only in their first axis.
    pub fn join(layers: &[&Self]) -> Option<Self> {
        let mut shape = layers.first()?.shape.clone();
        if layers.iter().any(|layer| layer.shape[1..] != shape[1..] || layer.shape[0] != layer.outputs) {
            return None;
        }
        let joined = |field: fn(&Self) -> &Numbers, absent: f32| {
            let each = layers
                .iter()
                .flat_map(|l| field(l).as_deref().map_or_else(|| vec![absent; l.outputs], Vec::from));
            layers.iter().any(|layer| field(layer).is_some()).then(|| each.collect())
        };
        shape[0] = layers.iter().map(|layer| layer.outputs).sum();
        Some(Self {
            parts: layers.iter().flat_map(|layer| layer.parts.clone()).collect(),
            outputs: shape[0],
            shape,
            coding: layers[1..]
                .iter()
                .try_fold(layers[0].coding.clone(), |all, layer| all.join(&layer.coding))?,
            scale: joined(|layer| &layer.scale, 1.0),
            bias: joined(|layer| &layer.bias, 0.0),
            takes_bf16: layers.iter().all(|layer| layer.takes_bf16),
        })
    }

    /// Which parameters each part has, which [`constants`](Self::constants) does not tell.
    pub fn roles(&self) -> Vec<u8> {
        let Coding::Blocks(coded) = &self.coding else { return Vec::new() };
        let each =
            coded.iter().flat_map(|coded| [&coded.palettes, &coded.scales, &coded.offsets, &coded.terms]);
        each.map(|parameter| parameter.is_some().into()).collect()
    }

    /// Appends bytes that no different weights would, for as long as these live.
    pub fn identify(&self, key: &mut Vec<u8>) {
        key.extend(self.parts.len().to_le_bytes());
        key.extend(self.roles());
        self.constants().for_each(|part| part.identify(key));
        for numbers in [&self.scale, &self.bias] {
            let numbers = numbers.as_deref().unwrap_or_default();
            key.extend(numbers.len().to_le_bytes());
            key.extend_from_slice(bytemuck::cast_slice(numbers));
        }
    }
}
