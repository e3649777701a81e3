//! Work that has not been given a place to put its result, so that more can still be fused into it.

use pteron_graph::{Node, ValueId};
use pteron_runtime::plan::Lineage;
use pteron_runtime::{DType, Result};

use super::{ArrayId, Entry, Lowering, Order, Store, StoreId, Task, Work};
use crate::array::{Array, volume};
use crate::device::MAX_BINDINGS;
use crate::lanes::Lane;
use crate::shader::{Expr, Kernel, Launch, Parameters, wgsl};

/// Longer chains gain nothing, and take long to compile.
const MAX_CALLS: usize = 32;

/// Kernels that compute something other than a function of elements.
pub(super) struct Head {
    pub kernels: Vec<Kernel>,
    /// A dense array with the shape of what they emit.
    pub own: ArrayId,
    pub lane: Lane,
    pub operands: Vec<ArrayId>,
}

pub(super) struct Job {
    pub name: &'static str,
    pub head: Option<Head>,
    pub expr: Expr,
    /// The array whose shape the head and the loads broadcast to.
    pub space: ArrayId,
    /// Whether the result has the same elements under another shape.
    pub is_reshaped: bool,
    pub value: Option<ValueId>,
    pub lineage: Lineage,
}

/// Some of an axis of a dense array.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub array: ArrayId,
    pub axis: usize,
}

impl Job {
    fn loads(&self) -> Vec<ArrayId> {
        let mut loads = Vec::new();
        self.expr.list_loads(&mut loads);
        loads
    }

    /// The buffers that it reads, in the kernel that reads the most.
    fn binding_count(&self) -> usize {
        let kernels = self.head.iter().flat_map(|head| &head.kernels).filter(|kernel| kernel.emits);
        kernels.map(|kernel| kernel.bindings.len()).max().unwrap_or(0) + self.loads().len()
    }
}

/// A job whose terms are being gathered.
pub(super) struct Draft {
    pub job: Job,
    /// The most buffers that it would read, were nothing more fused into it, and the calls that have been fused.
    bindings: usize,
    calls: usize,
}

impl Lowering<'_> {
    pub(super) fn job(&self, space: ArrayId, head: Option<Head>, expr: Expr) -> Job {
        Job {
            name: self.name,
            head,
            expr,
            space,
            is_reshaped: false,
            value: None,
            lineage: self.lineage.clone(),
        }
    }

    /// The job of kernels that emit the elements of `own`.
    pub(super) fn headed(&self, own: ArrayId, operands: &[ArrayId], kernels: Vec<Kernel>) -> Job {
        self.job(
            own,
            Some(Head { kernels, own, lane: self.lane(own), operands: operands.into() }),
            Expr::First,
        )
    }

    /// Goes on with a job, which is to have these values among its terms.
    pub(super) fn draft(&self, job: Job, values: &[ValueId]) -> Draft {
        let loaded = values.iter().filter(|&&value| self.graph.element(value).is_none());
        Draft { bindings: job.binding_count() + loaded.count(), calls: 0, job }
    }

    /// How a draft gets one of its values: as a number, by taking in the job that makes it, or from memory.
    pub(super) fn term(&mut self, draft: &mut Draft, value: ValueId) -> Result<Expr> {
        if let Some(number) = self.graph.element(value) {
            return Ok(Expr::number(Lane::of(self.graph[value].dtype)?, number));
        }
        let (array, job) = (self.array(value)?, &mut draft.job);
        // One that is broadcast would be computed many times.
        let is_whole = self.entry(array).capacity == self.entry(job.space).capacity;
        let is_static = self.entry(job.space).is_known;
        let can_join = |other: &Job| {
            // The result and the faults take a binding each.
            draft.bindings + other.binding_count() < MAX_BINDINGS
                && draft.calls + other.expr.call_count() <= MAX_CALLS
                && (other.head.is_none() || job.head.is_none())
                // A fill reads nothing, so nothing would tell a head that it has to be broadcast to that.
                && (is_static || other.head.is_some() || other.binding_count() > 0)
                && (!other.is_reshaped || (draft.bindings == 1 && job.head.is_none()))
        };
        if !(is_whole && self.waiting.get(&array).is_some_and(can_join)) {
            return self.stored(value).map(Expr::Load);
        }
        let Some(mut other) = self.waiting.remove(&array) else { return Ok(Expr::Load(array)) };
        draft.bindings = draft.bindings + other.binding_count() - 1;
        draft.calls += other.expr.call_count();
        if other.is_reshaped {
            (job.space, job.is_reshaped) = (other.space, true);
        }
        if other.head.is_some() {
            (job.name, job.head) = (other.name, other.head.take());
            std::mem::swap(&mut job.lineage, &mut other.lineage);
        } else if job.head.is_none() {
            job.name = "elementwise";
        }
        job.lineage.covers.append(&mut other.lineage.covers);
        Ok(other.expr)
    }

    /// Makes a job the maker of a node's result, whose array has been defined. It computes in the result's lane, so it
    /// ends by rounding or wrapping to the type.
    pub(super) fn compute(&mut self, node: &Node, mut job: Job) -> Result<()> {
        let (value, dtype) = (node.outputs[0], self.graph[node.outputs[0]].dtype);
        let may_widen = node.may_widen && self.must_round.get(value.index()) == Some(&false);
        if !(self.graph[value].is_narrow() && may_widen) {
            job.expr = narrowed(job.expr, dtype)?;
        }
        self.offer(value, job)
    }

    /// The same for a job whose result is of its type as it is.
    pub(super) fn offer(&mut self, value: ValueId, job: Job) -> Result<()> {
        let array = self.array(value)?;
        self.waiting.insert(array, Job { value: Some(value), ..job });
        if self.graph[value].uses() == 1 { Ok(()) } else { self.stored(value).map(drop) }
    }

    /// A value's array, once its elements are in its store.
    pub(super) fn stored(&mut self, value: ValueId) -> Result<ArrayId> {
        let array = self.array(value)?;
        self.settle(array).map(|()| array)
    }

    fn settle(&mut self, array: ArrayId) -> Result<()> {
        self.waiting.remove(&array).map_or(Ok(()), |job| self.emit(job, array, None))
    }

    /// The same, in row-major order.
    pub(super) fn dense(&mut self, value: ValueId) -> Result<ArrayId> {
        let array = self.stored(value)?;
        if self.entry(array).order == Order::Dense { Ok(array) } else { self.duplicate(value, array) }
    }

    /// Copies a value to a store of its own, where it is found from now on.
    fn duplicate(&mut self, value: ValueId, array: ArrayId) -> Result<ArrayId> {
        let copy = self.define(value, None, (&[array], &[]), |arrays, _| Ok(arrays[0].packed()))?;
        self.emit(Job { value: Some(value), ..self.copy_of(array) }, copy, None).map(|()| copy)
    }

    fn copy_of(&self, array: ArrayId) -> Job {
        let lineage = Lineage { main: self.lineage.main, covers: Vec::new() };
        Job { name: "copy", lineage, ..self.job(array, None, Expr::Load(array)) }
    }

    /// A value's array, in any store but `other`: no dispatch may both read and write one.
    pub(super) fn apart_from(&mut self, value: ValueId, other: StoreId) -> Result<ArrayId> {
        let array = self.stored(value)?;
        if self.entry(array).store != other {
            return Ok(array);
        }
        let copy = self.duplicate(value, array);
        self.values.insert(value, array);
        copy
    }

    /// Puts a value's elements in a dense array, or in a window of one.
    pub(super) fn put(&mut self, value: ValueId, target: ArrayId, window: Option<Window>) -> Result<()> {
        let array = self.array(value)?;
        let job = match self.waiting.remove(&array) {
            Some(mut job) => {
                job.lineage.covers.append(&mut self.lineage.covers);
                Job { value: None, ..job }
            }
            None => {
                let source = self.apart_from(value, self.entry(target).store)?;
                self.job(source, None, Expr::Load(source))
            }
        };
        self.emit(job, target, window)
    }

    pub(super) fn is_state(&self, store: StoreId) -> bool {
        matches!(self.schedule.stores[store.0], Store::State(_))
    }

    /// What reads state cannot wait past an update.
    pub(super) fn finish_readers_of_state(&mut self) -> Result<()> {
        let reads_state = |job: &Job| {
            let bound = job.head.iter().flat_map(|head| &head.kernels).flat_map(|kernel| &kernel.bindings);
            let loaded = job.loads().into_iter().map(|array| self.entry(array).store);
            bound.map(|binding| binding.store).chain(loaded).any(|store| self.is_state(store))
        };
        let readers =
            Vec::from_iter(self.waiting.iter().filter(|(_, job)| reads_state(job)).map(|(&array, _)| array));
        readers.into_iter().try_for_each(|array| self.settle(array))
    }

    /// Makes a stage of a job.
    pub(super) fn emit(&mut self, job: Job, target: ArrayId, window: Option<Window>) -> Result<()> {
        let (loads, Entry { store, .. }) = (job.loads(), self.entry(target));
        let repeats = job.head.as_ref().is_some_and(|head| head.own != job.space && !loads.is_empty());
        let Head { kernels, own, lane, mut operands } = job.head.unwrap_or_else(|| {
            let kernel =
                Kernel::for_each(wgsl!("map")).launch(&[job.space], |arrays, p| p.each(arrays[0].count(), 1));
            Head { kernels: vec![kernel], own: job.space, lane: Lane::Real, operands: Vec::new() }
        });
        self.has_updated |= self.is_state(store);
        let faults = self.faults.filter(|_| self.is_state(store));
        let chain = Chain { expr: &job.expr, loads: &loads, own, space: job.space, repeats, window };
        let finish = |kernel: Kernel| {
            let kernel = kernel
                .with(wgsl!("emit"))
                .define(format_args!(
                    "alias First = {};\nalias Last = {};",
                    lane.wgsl(),
                    self.lane(target).wgsl()
                ))
                .bind("out", store, "Last", true)
                .flag("STOPS_AT_FAULT", faults.is_some());
            let kernel =
                faults.into_iter().fold(kernel, |kernel, faults| kernel.bind("faults", faults, "u32", false));
            self.attach(kernel, &chain)
        };
        let kernels =
            kernels.into_iter().map(|kernel| if kernel.emits { finish(kernel) } else { kernel }).collect();
        operands.extend(loads);
        let origin = job.value.and_then(|value| self.graph[value].origin);
        let result = Some(window.map_or(target, |window| window.array));
        self.stage(
            Work::Task(Task {
                name: job.name,
                kernels,
                operands,
                result,
                target: Some(self.crossing(target)),
                origin,
            }),
            job.lineage,
        );
        Ok(())
    }

    /// Writes a kernel's `chain`, and has its launcher fill the tables of that too.
    fn attach(&self, mut kernel: Kernel, chain: &Chain) -> Kernel {
        let &Chain { expr, loads, own, space, repeats, window } = chain;
        // The first array of the first table is the result.
        let tables = if loads.is_empty() { 0 } else { (1 + loads.len()).div_ceil(3) };
        let mut body: String =
            (1..=tables).map(|table| format!("let at{table} = walk({table}u, i);\n")).collect();
        for (index, &load) in loads.iter().enumerate() {
            kernel = kernel.read(&format!("operand{index}"), self.source(load));
            let (table, entry) = (1 + (1 + index) / 3, (1 + index) % 3);
            body += &format!("let loaded{index} = operand{index}[at{table}[{entry}]];\n");
        }
        let (result, position) = (expr.render(loads, &mut kernel), if tables == 0 { "i" } else { "at1.x" });
        let mut kernel = kernel
            .define(format_args!("fn chain(i: u32, first: First) {{\n{body}store({position}, {result});\n}}"))
            .flag("REPEATS", repeats)
            .flag("WINDOW", window.is_some());
        kernel.tables += tables;

        let (head_count, load_count) = (kernel.arrays.len(), loads.len());
        kernel
            .arrays
            .extend([own, space].iter().chain(loads).chain(window.as_ref().map(|window| &window.array)));
        let head = kernel.launcher;
        kernel.launcher = Box::new(move |arrays, p| {
            let (own, space, rest) =
                (&arrays[head_count], &arrays[head_count + 1], &arrays[head_count + 2..]);
            if space.count() == 0 {
                return Launch::default();
            }
            if load_count > 0 {
                set_tables(p, own, space, &rest[..load_count]);
            }
            if let Some(Window { axis, .. }) = window {
                let (window, run) = (&rest[load_count], volume(&rest[load_count].shape()[axis..]));
                let pitch = axis.checked_sub(1).map_or(0, |outer| window.strides()[outer]);
                p.step("window_offset", window.offset).size("window_run", run).step("window_pitch", pitch);
            }
            head(&arrays[..head_count], p)
        });
        kernel
    }
}

struct Chain<'a> {
    expr: &'a Expr,
    loads: &'a [ArrayId],
    own: ArrayId,
    space: ArrayId,
    /// Whether the head's result may be broadcast.
    repeats: bool,
    window: Option<Window>,
}

/// The axes along which the head's result repeats come first, so that the others count its elements as it does.
fn set_tables(p: &mut Parameters, own: &Array, space: &Array, loads: &[Array]) {
    let (shape, spread) = (space.shape(), own.packed().repeated(space.shape()));
    let repeats = |axis: &usize| spread.strides()[*axis] == 0;
    let order = (0..shape.len()).filter(repeats).chain((0..shape.len()).filter(|axis| !repeats(axis)));
    let mut all = [Array::default(); MAX_BINDINGS];
    let arrays = [space.packed()].into_iter().chain(loads.iter().map(|load| load.repeated(shape)));
    all.iter_mut().zip(arrays).for_each(|(entry, array)| *entry = array.permute(order.clone()));
    all[..=loads.len()].chunks(3).enumerate().for_each(|(table, three)| _ = p.walk(1 + table, three));
    p.size("own_count", own.count()).size("repeats", space.count() / own.count().max(1));
}

/// Rounds or wraps a number in a lane to a type that the lane holds.
pub(super) fn narrowed(expr: Expr, dtype: DType) -> Result<Expr> {
    match dtype {
        DType::F32 | DType::I32 | DType::I64 => Ok(expr),
        DType::Bool => Expr::call("truth", Lane::Whole, [expr]),
        _ => Expr::exactly(&format!("as_{dtype}"), [expr]),
    }
}
