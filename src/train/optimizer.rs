//! The rules by which parameters follow their gradients. They compute what `torch.optim` does.

use std::collections::HashMap;

use crate::{DType, DimOrder, Result, Tensor, bail, bf16, ensure, f16};

#[derive(Clone, Copy, Debug)]
enum Rule {
    Sgd { momentum: f64, dampening: f64, is_nesterov: bool },
    AdamW { betas: [f64; 2], epsilon: f64 },
}

/// SGD or AdamW, with what it remembers of each parameter.
#[derive(Clone, Debug)]
pub struct Optimizer {
    rule: Rule,
    learning_rate: f64,
    weight_decay: f64,
    /// What a builder was asked that the rule lacks.
    misfit: Option<&'static str>,
    memories: HashMap<String, Memory>,
}

/// A parameter's steps so far, and its running averages in the order of its memory.
#[derive(Clone, Debug, Default)]
struct Memory {
    steps: i32,
    averages: [Vec<f32>; 2],
}

impl Optimizer {
    /// Stochastic gradient descent, by default without momentum or weight decay.
    pub fn sgd(learning_rate: f64) -> Self {
        let rule = Rule::Sgd { momentum: 0.0, dampening: 0.0, is_nesterov: false };
        Self { rule, learning_rate, weight_decay: 0.0, misfit: None, memories: HashMap::new() }
    }

    /// AdamW, by default with betas of 0.9 and 0.999, an epsilon of 1e-8 and a weight decay of 0.01.
    pub fn adamw(learning_rate: f64) -> Self {
        Self {
            rule: Rule::AdamW { betas: [0.9, 0.999], epsilon: 1e-8 },
            weight_decay: 0.01,
            ..Self::sgd(learning_rate)
        }
    }

    /// SGD adds this multiple of a parameter to its gradient. AdamW shrinks the parameter itself.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// For SGD: the share of each step that the next one keeps.
    pub fn momentum(mut self, share: f64) -> Self {
        match &mut self.rule {
            Rule::Sgd { momentum, .. } => *momentum = share,
            _ => self.misfit = Some("AdamW has betas in place of a momentum"),
        }
        self
    }

    /// For SGD with momentum: the share of each gradient after the first that is left out.
    pub fn dampening(mut self, share: f64) -> Self {
        match &mut self.rule {
            Rule::Sgd { dampening, .. } => *dampening = share,
            _ => self.misfit = Some("AdamW has no dampening"),
        }
        self
    }

    /// For SGD with momentum and no dampening: whether to look ahead, as Nesterov does.
    pub fn nesterov(mut self, is_on: bool) -> Self {
        match &mut self.rule {
            Rule::Sgd { is_nesterov, .. } => *is_nesterov = is_on,
            _ => self.misfit = Some("AdamW has no Nesterov momentum"),
        }
        self
    }

    /// For AdamW: how slowly the averages of the gradient and of its square move.
    pub fn betas(mut self, first: f64, second: f64) -> Self {
        match &mut self.rule {
            Rule::AdamW { betas, .. } => *betas = [first, second],
            _ => self.misfit = Some("SGD has a momentum in place of betas"),
        }
        self
    }

    /// For AdamW: what is added to each divisor.
    pub fn epsilon(mut self, number: f64) -> Self {
        match &mut self.rule {
            Rule::AdamW { epsilon, .. } => *epsilon = number,
            _ => self.misfit = Some("SGD has no epsilon"),
        }
        self
    }

    /// Changes the learning rate between steps, as a schedule does.
    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.learning_rate = learning_rate;
    }

    /// Fails if a setting is out of range. Each step checks that too.
    pub fn check(&self) -> Result<()> {
        let within = |name: &str, number: f64, end: f64, range: &str| {
            ensure!(
                (0.0..end).contains(&number),
                InvalidInput,
                "the {name} is {number}, but must be {range}"
            );
            Ok(())
        };
        let positive =
            |name, number| within(name, number, f32::MAX.into(), "a finite number that is not negative");
        self.misfit.map_or(Ok(()), |why| bail!(InvalidInput, "{why}"))?;
        positive("learning rate", self.learning_rate)?;
        positive("weight decay", self.weight_decay)?;
        match self.rule {
            Rule::Sgd { momentum, dampening, is_nesterov } => {
                let fits = !is_nesterov || (momentum > 0.0 && dampening == 0.0);
                ensure!(fits, InvalidInput, "Nesterov's method needs a momentum, and no dampening");
                positive("momentum", momentum).and(positive("dampening", dampening))
            }
            Rule::AdamW { betas, epsilon } => {
                betas.into_iter().try_for_each(|beta| within("beta", beta, 1.0, "from 0 to under 1"))?;
                within("epsilon", epsilon - f64::from(f32::MIN_POSITIVE), f32::MAX.into(), "above 0")
            }
        }
    }

    /// Fails unless a step can be taken with this gradient, for a parameter of this dtype and shape.
    pub(super) fn admit(&self, name: &str, parameter: &Tensor, gradient: &Tensor) -> Result<()> {
        let (dtype, shape) = (parameter.dtype(), parameter.shape());
        ensure!(
            (gradient.dtype(), gradient.shape()) == (dtype, shape),
            InvalidInput,
            "`{name}` is {dtype} {shape:?}, but its gradient is {} {:?}",
            gradient.dtype(),
            gradient.shape()
        );
        let is_finite = match dtype {
            DType::F32 => all_finite::<f32, 4>(gradient.bytes()),
            DType::F16 => all_finite::<f16, 2>(gradient.bytes()),
            DType::BF16 => all_finite::<bf16, 2>(gradient.bytes()),
            _ => bail!(Unsupported, "`{name}` is {dtype}, which cannot be trained; export it as float32"),
        };
        ensure!(
            is_finite,
            "the gradient of `{name}` is not finite; lower the learning rate, or look for NaN in the inputs"
        );
        let known = self.memories.get(name).map_or(0, |memory| memory.averages[0].len());
        ensure!(
            known == 0 || known == gradient.numel(),
            InvalidInput,
            "`{name}` had another size; give each model its own optimizer"
        );
        Ok(())
    }

    /// A step for parameters that the caller holds, each with its gradient. It gives their new, row-major bytes.
    #[doc(hidden)]
    pub fn stepped(&mut self, pairs: &[(&str, Tensor, Tensor)]) -> Result<Vec<Vec<u8>>> {
        self.check()?;
        pairs.iter().try_for_each(|(name, parameter, gradient)| self.admit(name, parameter, gradient))?;
        let step = |(name, parameter, gradient): &(&str, Tensor, Tensor)| {
            let mut bytes = vec![0; parameter.bytes().len()];
            parameter.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
            self.update(name, (&mut bytes, DimOrder::CONTIGUOUS), gradient).map(|()| bytes)
        };
        pairs.iter().map(step).collect()
    }

    /// Moves the bytes of a parameter that lies in `order`, after [`check`](Self::check) and [`admit`](Self::admit).
    pub(super) fn update(
        &mut self,
        name: &str,
        (bytes, order): (&mut [u8], DimOrder),
        gradient: &Tensor,
    ) -> Result<()> {
        let mut rearranged = Vec::new();
        if gradient.dim_order() != order {
            rearranged.resize(bytes.len(), 0);
            gradient.copy_to(&mut rearranged, order)?;
        }
        let slopes = if rearranged.is_empty() { gradient.bytes() } else { &rearranged };
        if !self.memories.contains_key(name) {
            self.memories.insert(name.into(), Memory::default());
        }
        let (rule, rate, decay) = (self.rule, self.learning_rate, self.weight_decay);
        let Some(memory) = self.memories.get_mut(name) else { return Ok(()) };
        let count = match rule {
            Rule::Sgd { momentum, .. } => usize::from(momentum != 0.0),
            Rule::AdamW { .. } => 2,
        };
        for average in memory.averages[..count].iter_mut().filter(|average| average.is_empty()) {
            average.try_reserve_exact(gradient.numel())?;
            average.resize(gradient.numel(), 0.0);
        }
        memory.steps = memory.steps.saturating_add(1);
        match gradient.dtype() {
            DType::F16 => step::<f16, 2>(rule, [rate, decay], memory, bytes, slopes),
            DType::BF16 => step::<bf16, 2>(rule, [rate, decay], memory, bytes, slopes),
            _ => step::<f32, 4>(rule, [rate, decay], memory, bytes, slopes),
        }
        Ok(())
    }
}

/// A float of `N` bytes that is computed in f32.
trait Stored<const N: usize> {
    fn read(bytes: &[u8; N]) -> f32;
    fn write(number: f32) -> [u8; N];
}

macro_rules! stored {
    ($($type:ty, $size:literal, $narrow:expr;)+) => {$(
        impl Stored<$size> for $type {
            fn read(bytes: &[u8; $size]) -> f32 {
                Self::from_le_bytes(*bytes).into()
            }

            fn write(number: f32) -> [u8; $size] {
                $narrow(number).to_le_bytes()
            }
        }
    )+};
}

stored! { f32, 4, std::convert::identity; f16, 2, f16::from_f32; bf16, 2, bf16::from_f32; }

fn all_finite<T: Stored<N>, const N: usize>(bytes: &[u8]) -> bool {
    bytes.as_chunks().0.iter().fold(true, |all, number| all & T::read(number).is_finite())
}

fn step<T: Stored<N>, const N: usize>(
    rule: Rule,
    [rate, decay]: [f64; 2],
    memory: &mut Memory,
    weights: &mut [u8],
    slopes: &[u8],
) {
    let pairs = weights.as_chunks_mut().0.iter_mut().zip(slopes.as_chunks().0.iter().map(T::read));
    let Memory { steps, averages: [means, squares] } = memory;
    match rule {
        Rule::Sgd { momentum: 0.0, .. } => {
            let (rate, decay) = (rate as f32, decay as f32);
            pairs.for_each(|(weight, slope)| {
                *weight = T::write(T::read(weight) - rate * (slope + decay * T::read(weight)))
            });
        }
        Rule::Sgd { momentum, dampening, is_nesterov } => {
            let [rate, decay, momentum, share] =
                [rate, decay, momentum, if *steps == 1 { 1.0 } else { 1.0 - dampening }].map(|x| x as f32);
            for ((weight, slope), speed) in pairs.zip(means) {
                let slope = slope + decay * T::read(weight);
                *speed = momentum * *speed + share * slope;
                *weight = T::write(
                    T::read(weight) - rate * if is_nesterov { slope + momentum * *speed } else { *speed },
                );
            }
        }
        Rule::AdamW { betas: [first, second], epsilon } => {
            let (size, correction) =
                (rate / (1.0 - first.powi(*steps)), 1.0 / (1.0 - second.powi(*steps)).sqrt());
            let [size, correction, kept, first, second, epsilon] =
                [size, correction, 1.0 - rate * decay, 1.0 - first, 1.0 - second, epsilon].map(|x| x as f32);
            for ((weight, slope), (mean, square)) in pairs.zip(means.iter_mut().zip(squares)) {
                *mean += first * (slope - *mean);
                *square += second * (slope * slope - *square);
                *weight =
                    T::write(T::read(weight) * kept - size * *mean / (square.sqrt() * correction + epsilon));
            }
        }
    }
}
