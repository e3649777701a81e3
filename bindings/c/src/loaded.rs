//! What lies behind a method's handle: the method or its group, its last outputs, and the inputs that wait.
//!
//! An input often lies where an output does. So that C can feed outputs back in any order, such an input waits in a
//! buffer of its own until the run.
#![cfg_attr(not(test), forbid(unsafe_code))]

use std::ops::Range;

use pteron::foreign::Buffer;
use pteron::{
    DType, DimOrder, Method, MethodGroup, Result, Shape, Snapshot, Tensor, Value, ValueInfo, bail, ensure,
};
use pteron_plugin::value::{PTERON_KIND_TENSOR, pteron_tensor, pteron_value};

pub(crate) enum Methods {
    One(Box<Method>),
    Group(MethodGroup),
}

impl Methods {
    pub fn all(&self) -> &[Method] {
        match self {
            Self::One(method) => std::slice::from_ref(method),
            Self::Group(group) => group.methods(),
        }
    }

    fn activate(&mut self, member: usize) -> &mut Method {
        match self {
            Self::One(method) => method,
            Self::Group(group) => group.activate(member),
        }
    }
}

pub(crate) struct Loaded {
    methods: Methods,
    /// One for each method.
    ports: Vec<Ports>,
}

struct Ports {
    /// The last run's, until anything writes where they are.
    outputs: Vec<pteron_value>,
    inputs: Vec<Waiting>,
}

#[derive(Default)]
struct Waiting {
    buffer: Buffer,
    /// The tensor that the buffer holds for the next run, if any, with its size in bytes.
    tensor: Option<(DType, Shape, DimOrder, usize)>,
}

impl Waiting {
    /// Room for `tensor`, out of the `most` bytes that the input can take.
    fn hold(&mut self, tensor: &Tensor, most: usize) -> Result<&mut [u8]> {
        if self.buffer.len() < most {
            self.buffer = Buffer::zeroed(most)?;
        }
        let len = tensor.bytes().len();
        self.tensor = Some((tensor.dtype(), Shape::new(tensor.shape())?, tensor.dim_order(), len));
        Ok(&mut self.buffer[..len])
    }
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

impl Ports {
    /// Whether an input at these addresses has to wait. A sole input need not: nothing is left to feed after it.
    fn must_wait(&mut self, input: Range<usize>) -> bool {
        if self.inputs.len() == 1 {
            self.outputs.clear();
        }
        let mut tensors = self.outputs.iter().filter(|output| output.kind == PTERON_KIND_TENSOR);
        tensors.any(|pteron_value { tensor, .. }| {
            tensor.data.addr() < input.end && input.start < tensor.data.addr() + tensor.bytes
        })
    }
}

/// The type and the most bytes of a tensor input.
fn expected(method: &Method, index: usize) -> Option<(DType, usize)> {
    match method.meta().inputs().get(index)? {
        ValueInfo::Tensor(info) => Some((info.dtype(), info.max_bytes())),
        _ => None,
    }
}

impl Loaded {
    pub fn new(methods: Methods) -> Self {
        let ports = |method: &Method| Ports {
            outputs: Vec::with_capacity(method.meta().outputs().len()),
            inputs: method.meta().inputs().iter().map(|_| Waiting::default()).collect(),
        };
        Self { ports: methods.all().iter().map(ports).collect(), methods }
    }

    pub fn method(&self, member: usize) -> &Method {
        &self.methods.all()[member]
    }

    pub fn set_input(&mut self, member: usize, index: usize, value: Value) -> Result<()> {
        let (method, ports) = (self.methods.activate(member), &mut self.ports[member]);
        let (tensor, most) = match (value, expected(method, index)) {
            (Value::Tensor(tensor), Some((dtype, most))) if tensor.dtype() == dtype => (tensor, most),
            // It is a number or an error, and neither writes where an output is.
            _ => return method.set_input(index, value),
        };
        // The tensor may be an output or an input's buffer, and so lie in the memory that is about to be borrowed.
        let (start, mut copy) = (tensor.bytes().as_ptr().addr(), Vec::new());
        let is_ours = method.owns(tensor.bytes()) || addresses(&ports.inputs[index].buffer).contains(&start);
        let (dtype, shape, order) = (tensor.dtype(), Shape::new(tensor.shape())?, tensor.dim_order());
        let tensor = if is_ours {
            copy.try_reserve_exact(tensor.bytes().len())?;
            copy.extend_from_slice(tensor.bytes());
            Tensor::from_bytes(&copy, dtype, &*shape)?.with_dim_order(order)?
        } else {
            tensor
        };
        let mut place = method.input_mut(index, &shape)?;
        if ports.must_wait(addresses(place.as_tensor().bytes())) {
            ports.inputs[index].hold(&tensor, most)?.copy_from_slice(tensor.bytes());
            return Ok(());
        }
        ports.inputs[index].tensor = None;
        place.copy_from(&tensor)
    }

    pub fn input_buffer(&mut self, member: usize, index: usize, shape: &[usize]) -> Result<pteron_tensor> {
        let (method, ports) = (self.methods.activate(member), &mut self.ports[member]);
        let most = expected(method, index).map_or(0, |(_, most)| most);
        let mut place = method.input_mut(index, shape)?;
        ports.inputs[index].tensor = None;
        let must_wait = ports.must_wait(addresses(place.as_tensor().bytes()));
        let mut tensor = pteron_tensor::of_output(&mut place);
        if must_wait {
            tensor.data = ports.inputs[index].hold(&place.as_tensor(), most)?.as_mut_ptr().cast();
        }
        Ok(tensor)
    }

    pub fn run(&mut self, member: usize) -> Result<()> {
        let (method, Ports { outputs, inputs }) = (self.methods.activate(member), &mut self.ports[member]);
        outputs.clear();
        for (index, Waiting { buffer, tensor }) in inputs.iter_mut().enumerate() {
            if let Some((dtype, shape, order, len)) = tensor.take() {
                let tensor = Tensor::from_bytes(&buffer[..len], dtype, &*shape)?.with_dim_order(order)?;
                method.set_input(index, tensor.into())?;
            }
        }
        outputs.extend(method.execute()?.iter().copied().map(pteron_value::of));
        Ok(())
    }

    pub fn output(&self, member: usize, index: usize) -> Result<pteron_value> {
        let meta = self.method(member).meta();
        let (name, count) = (meta.name(), meta.outputs().len());
        ensure!(index < count, InvalidInput, "`{name}` has no output {index}: it has {count}");
        match self.ports[member].outputs.get(index) {
            Some(output) => Ok(*output),
            None => bail!(
                InvalidInput,
                "`{name}` has no results; read them after a run, before the next input is set"
            ),
        }
    }

    fn without_outputs(&mut self) -> &mut Methods {
        self.ports.iter_mut().for_each(|ports| ports.outputs.clear());
        &mut self.methods
    }

    pub fn reset(&mut self) -> Result<()> {
        match self.without_outputs() {
            Methods::One(method) => method.reset(),
            Methods::Group(group) => group.reset(),
        }
    }

    pub fn snapshot(&mut self) -> Result<Vec<Snapshot>> {
        match &mut self.methods {
            Methods::One(method) => Ok(vec![method.snapshot()?]),
            Methods::Group(group) => group.snapshot(),
        }
    }

    pub fn restore(&mut self, snapshots: &[Snapshot]) -> Result<()> {
        match (self.without_outputs(), snapshots) {
            (Methods::One(method), [snapshot]) => method.restore(snapshot),
            (Methods::One(_), _) => bail!(InvalidInput, "the snapshot is a group's, not a method's"),
            (Methods::Group(group), _) => group.restore(snapshots),
        }
    }
}

#[cfg(test)]
mod tests {
    use pteron::{Options, Program};
    use pteron_builder::{MethodBuilder, Spec, model};

    use super::*;

    /// (a, b) to (a + b, a - b), planned so that each output lies where an input does.
    fn butterfly(optimize: bool) -> Loaded {
        let m = MethodBuilder::new("forward");
        let [a, b] = [(); 2].map(|()| m.input(Spec::f32([2])));
        let (sum, difference) = (a + b, a - b);
        let outputs = [sum.copy(), difference.copy()];
        let mut method = m.finish(outputs).unwrap();
        for (tensor, offset) in
            [a, b, outputs[0], outputs[1], sum, difference].into_iter().zip([0, 16, 0, 16, 32, 48])
        {
            method.tensor_mut(tensor.index()).unwrap().allocation.as_mut().unwrap().offset = offset;
        }
        method.arena_sizes[1] = 64;
        let program = Program::from_bytes(model::Program::new([method]).to_bytes().unwrap()).unwrap();
        Loaded::new(Methods::One(
            program.method_with("forward", &Options::new().optimize(optimize)).unwrap().into(),
        ))
    }

    #[test]
    fn outputs_can_be_fed_back_swapped_and_beside_new_inputs() {
        let pair = |numbers: &'static [f32; 2]| Tensor::new(numbers, [2]).unwrap().into();
        // SAFETY: each output is read while it is valid, which is what this tests.
        let read = |output| unsafe { pteron_value::read(Box::leak(Box::new(output))) }.unwrap();
        let run = |loaded: &mut Loaded| {
            loaded.run(0).unwrap();
            [0, 1].map(|index| read(loaded.output(0, index).unwrap()))
        };
        let first = |outputs: [Value; 2]| outputs.map(|output| output.as_slice::<f32>().unwrap()[0]);
        for loaded in &mut [true, false].map(butterfly) {
            loaded.set_input(0, 0, pair(&[5.0; 2])).unwrap();
            loaded.set_input(0, 1, pair(&[2.0; 2])).unwrap();
            let [sum, difference] = run(loaded);
            loaded.set_input(0, 0, difference).unwrap();
            loaded.set_input(0, 1, sum).unwrap();
            assert_eq!(first(run(loaded)), [10.0, -4.0]);

            loaded.set_input(0, 0, pair(&[1.0; 2])).unwrap();
            loaded.set_input(0, 1, read(loaded.output(0, 0).unwrap())).unwrap();
            assert_eq!(first(run(loaded)), [11.0, -9.0]);

            let buffer = loaded.input_buffer(0, 1, &[2]).unwrap();
            // SAFETY: the buffer has room for two floats, and is aligned for them.
            unsafe { buffer.data.cast::<[f32; 2]>().write([3.0; 2]) };
            loaded.set_input(0, 0, read(loaded.output(0, 1).unwrap())).unwrap();
            assert_eq!(first(run(loaded)), [-6.0, -12.0]);
        }
    }
}
