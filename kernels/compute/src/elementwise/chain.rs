//! Runs several element-wise functions on a tile at a time, so that only their operands and results pass through memory.
#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ops::Range;
use core::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::{cast_slice, cast_slice_mut};
use pteron_parallel::Parallel;

use super::lanes::{self, Element};
use super::tiling::{Tile, Tiling};
use super::{binary, choices, functions, integers, unary};
use crate::buffer::Scratch;
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};
use crate::{Binary, Compare, Isa, Math, Unary};

/// The most elements in a tile.
pub(super) const TILE: usize = 1024;
pub(super) const MAX_OPERANDS: usize = Chain::MAX_OPERANDS;
/// The floats of a register, or of a table of offsets. A spare cache line keeps them from sharing cache sets.
const REGISTER: usize = 2 * TILE + 16;
/// Converting an operand or a result takes one more.
const SPARE: usize = 0;

/// What one link of a chain computes from earlier links, which it names by position.
///
/// Operands have one lane, and arithmetic is that lane's: only a cast rounds or wraps to anything narrower.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// The next operand of the chain, of this type.
    Operand(Element),
    /// A constant f32.
    Float(f32),
    /// A constant i64.
    Integer(i64),
    /// On integers, only those that keep them whole.
    Unary(Unary, usize),
    /// Likewise.
    Binary(Binary, usize, usize),
    /// A function of one operand names it twice. On floats, logic takes and gives 0 and 1. An integer divisor must not be 0.
    Math(Math, usize, usize),
    /// 1 or 0, as a float.
    Compare(Compare, usize, usize),
    /// The second where the first, a float, is not 0, and elsewhere the third.
    Select(usize, usize, usize),
    /// The third where the first two are so related, and elsewhere the fourth. All are floats.
    Choose(Compare, [usize; 4]),
    /// The nearest, or for an integer the truncated and wrapped, number of this type.
    Cast(Element, usize),
}

impl Link {
    fn operands(self) -> [Option<usize>; 4] {
        match self {
            Self::Operand(_) | Self::Float(_) | Self::Integer(_) => [None; 4],
            Self::Unary(_, x) | Self::Cast(_, x) => [Some(x), None, None, None],
            Self::Binary(_, a, b) | Self::Math(_, a, b) | Self::Compare(_, a, b) => {
                [Some(a), Some(b), None, None]
            }
            Self::Select(a, b, c) => [Some(a), Some(b), Some(c), None],
            Self::Choose(_, [a, b, c, d]) => [Some(a), Some(b), Some(c), Some(d)],
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Step {
    link: Link,
    /// The link's operands, and the lane that it computes in.
    operands: [Option<usize>; 4],
    is_float: bool,
    /// Its result's.
    lane: Element,
    register: usize,
    /// Which result it is.
    result: Option<usize>,
    /// Whether it is a number whose users need no more than one copy.
    is_lone: bool,
    is_used: bool,
}

/// Element-wise functions of operands that have any strides.
#[derive(Debug)]
pub struct Chain {
    steps: Vec<Step>,
    operands: Vec<Element>,
    /// The type of the results, and their number.
    results: (Element, usize),
    registers: usize,
}

impl Chain {
    /// The most operands.
    pub const MAX_OPERANDS: usize = 8;
    /// The most links.
    pub const MAX_LINKS: usize = 96;

    /// The chain whose results are the given links, stored one after another as `element`.
    ///
    /// # Panics
    /// If there are too many links or operands, a link names a later one or mixes lanes, or a result is named twice.
    pub fn new(links: &[Link], results: &[usize], element: Element) -> Self {
        let mut chain =
            Self { steps: Vec::new(), operands: Vec::new(), results: (element, results.len()), registers: 1 };
        let users = |link: usize| {
            links.iter().enumerate().filter(move |(_, user)| user.operands().contains(&Some(link)))
        };
        // The link after which each register is free. An operand keeps its own, since the next tile may need no other.
        let mut busy_until = Vec::from([usize::MAX]);
        for (index, &link) in links.iter().enumerate() {
            let [first, second, third, fourth] =
                link.operands().map(|operand| Some(chain.steps[operand?].lane));
            let lane = match link {
                Link::Operand(element) | Link::Cast(element, _) => element.lane(),
                Link::Float(_) | Link::Compare(..) => Element::F32,
                Link::Integer(_) => Element::I64,
                _ => second.or(first).unwrap_or(Element::F32),
            };
            let fits = if third.is_some() {
                first == Some(Element::F32)
                    && second == third
                    && fourth.is_none_or(|_| [third, fourth] == [first; 2])
            } else {
                second.is_none() || first == second
            };
            let result = results.iter().position(|&result| result == index);
            assert!(fits && (result.is_none() || lane == element.lane()), "a link mixes lanes");
            let until = match link {
                Link::Operand(element) => {
                    chain.operands.push(element);
                    usize::MAX
                }
                _ => users(index).map(|(user, _)| user).max().unwrap_or(index),
            };
            let free = busy_until.iter().position(|&last| last < index).filter(|_| until < usize::MAX);
            let register = free.unwrap_or_else(|| {
                busy_until.push(0);
                busy_until.len() - 1
            });
            busy_until[register] = until;
            let takes_one = |(_, user): (usize, &Link)| match *user {
                Link::Math(Math::Pow, _, power) => link == Link::Float(2.0) && power != index,
                Link::Select(condition, ..) => condition != index,
                _ => matches!(user, Link::Binary(..) | Link::Compare(..) | Link::Choose(..)),
            };
            let is_lone = matches!(link, Link::Float(_)) && result.is_none() && users(index).all(takes_one);
            let is_used =
                matches!(link, Link::Operand(_)) || result.is_some() || users(index).next().is_some();
            chain.steps.push(Step {
                link,
                operands: link.operands(),
                is_float: second.unwrap_or(lane) == Element::F32,
                lane,
                register,
                result,
                is_lone,
                is_used,
            });
        }
        let stored = chain.steps.iter().filter(|step| step.result.is_some()).count();
        assert!(
            links.len() <= Self::MAX_LINKS && chain.operands.len() <= MAX_OPERANDS && stored == results.len(),
            "the chain is not valid"
        );
        Self { registers: busy_until.len(), ..chain }
    }

    fn worker_len(&self) -> usize {
        (self.registers + self.operands.len()) * REGISTER
    }

    /// The scratch that [`run`](Self::run) needs, in floats.
    pub fn scratch_len(&self, threads: usize) -> usize {
        Scratch::len(0, self.worker_len(), threads)
    }

    /// Computes dense results of the tiling's shape.
    ///
    /// # Panics
    /// If an operand is too short or misaligned, the output does not match, or the scratch is too short.
    pub fn run(
        &self,
        isa: Isa,
        tiling: &Tiling,
        operands: &[&[u8]],
        output: &mut [u8],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let (element, results) = self.results;
        assert_eq!(
            output.len(),
            tiling.count * results * element.size(),
            "the output does not match the shape"
        );
        assert_eq!(operands.len(), self.operands.len(), "the operands do not match the chain");
        let (scratch, output) = (
            Scratch::new(scratch, 0, self.worker_len(), threads.threads()),
            Shared::new(output.as_mut_ptr()),
        );
        let task = |tiles: Range<usize>, worker: usize| {
            let mut job = Job {
                chain: self,
                isa,
                tiling,
                operands,
                output: output.get(),
                scratch: scratch.of(worker),
                held: [None; _],
                values: [core::ptr::null(); _],
            };
            // SAFETY: the output was checked, tiles are disjoint, and each worker has its own scratch.
            tiles.for_each(|index| unsafe { job.compute(&tiling.tile(index)) });
        };
        match tiling.tiles {
            0 | 1 => task(0..tiling.tiles, 0),
            tiles => for_ranges(
                threads,
                tiles,
                tiling.tile_len() * (self.steps.len() + 2) * ELEMENT_WORK / 3,
                &task,
            ),
        }
    }
}

/// One worker's part of a run.
struct Job<'a> {
    chain: &'a Chain,
    isa: Isa,
    tiling: &'a Tiling,
    operands: &'a [&'a [u8]],
    output: *mut u8,
    scratch: *mut f32,
    /// The offset and the length of what each operand's register holds, once its table has been made.
    held: [Option<[usize; 2]>; MAX_OPERANDS],
    /// Where each link has its part of the tile.
    values: [*const u8; Chain::MAX_LINKS],
}

impl Job<'_> {
    /// # Safety
    /// Nothing else may use these bytes of the register meanwhile.
    unsafe fn register<'r>(&self, index: usize, bytes: usize) -> &'r mut [u8] {
        // SAFETY: no tile takes more than a register has.
        unsafe { from_raw_parts_mut(self.scratch.add(index * REGISTER).cast(), bytes) }
    }

    /// # Safety
    /// The output must hold the results, and nothing else may use this tile of it or the scratch.
    unsafe fn compute(&mut self, tile: &Tile) {
        let (Chain { steps, results: (element, _), .. }, isa, len) = (self.chain, self.isa, tile.len);
        let mut operand = 0;
        for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.is_used) {
            let bytes = len * step.lane.size();
            // SAFETY: a link's value has the tile's elements in its lane, or one if it is lone. No link has the register
            // of one that it reads, and each part of the output belongs to one link.
            unsafe {
                let stored = step.result.map(|result| {
                    self.output.add((result * self.tiling.count + tile.start) * element.size())
                });
                let y = match stored {
                    Some(stored) if step.lane == *element && !matches!(step.link, Link::Operand(_)) => {
                        from_raw_parts_mut(stored, bytes)
                    }
                    _ => self.register(step.register, if step.is_lone { 4 } else { bytes }),
                };
                let value = |link: usize| {
                    from_raw_parts(
                        self.values[link],
                        if steps[link].is_lone { 4 } else { len * steps[link].lane.size() },
                    )
                };
                let result = match step.link {
                    Link::Operand(element) => {
                        operand += 1;
                        self.load(operand - 1, element, tile, y)
                    }
                    Link::Cast(to, x) => {
                        lanes::cast(isa, [steps[x].lane, to], value(x), y, self.register(SPARE, 2 * len));
                        y.as_ptr()
                    }
                    link => {
                        let mut operands = [&[][..]; 4];
                        for (operand, link) in operands.iter_mut().zip(&step.operands) {
                            *operand = link.map_or(&[][..], value);
                        }
                        if step.is_float {
                            on_floats(isa, link, &operands, y)
                        } else {
                            on_integers(isa, link, &operands, y)
                        }
                        y.as_ptr()
                    }
                };
                self.values[index] = result;
                if let Some(stored) = stored.filter(|&stored| stored.cast_const() != result) {
                    lanes::narrow(
                        isa,
                        *element,
                        from_raw_parts(result, bytes),
                        from_raw_parts_mut(stored, len * element.size()),
                    );
                }
            }
        }
    }

    /// An operand's elements in its lane: where they lie if they can be, and else in `y`.
    unsafe fn load(&mut self, operand: usize, element: Element, tile: &Tile, y: &mut [u8]) -> *const u8 {
        let (runs, width, offset) = (self.tiling.runs[operand], element.size(), tile.offsets[operand]);
        let source = &self.operands[operand][offset * width..];
        if !runs.repeats && runs.len >= tile.len {
            let source = &source[..tile.len * width];
            if element == element.lane() {
                return source.as_ptr();
            }
            lanes::widen(self.isa, element, source, y);
            self.held[operand] = self.held[operand].map(|_| [usize::MAX; 2]);
            return y.as_ptr();
        }
        // SAFETY: the operand's table and the spare register are apart from each other and from `y`.
        let (starts, spare) = unsafe {
            let starts = self.register(self.chain.registers + operand, TILE * size_of::<usize>());
            (cast_slice_mut(starts), self.register(SPARE, tile.len * width))
        };
        match self.held[operand] {
            Some([held, len]) if held == offset && len >= tile.len => return y.as_ptr(),
            Some(_) => {}
            None => self.tiling.starts(operand, starts),
        }
        self.held[operand] = Some([offset, tile.len]);
        let target = if element == element.lane() { &mut *y } else { &mut *spare };
        match width {
            1 => runs.gather::<1>(source, starts, target),
            2 => runs.gather::<2>(source, starts, target),
            4 => runs.gather::<4>(source, starts, target),
            _ => runs.gather::<8>(source, starts, target),
        }
        if element != element.lane() {
            lanes::widen(self.isa, element, spare, y);
        }
        y.as_ptr()
    }
}

fn floats(bytes: &[u8]) -> &[f32] {
    if bytes.is_empty() { &[] } else { cast_slice(bytes) }
}

fn on_floats(isa: Isa, link: Link, &[a, b, c, d]: &[&[u8]; 4], y: &mut [u8]) {
    let (a, b, c, d, y) = (floats(a), floats(b), floats(c), floats(d), cast_slice_mut(y));
    match link {
        Link::Float(number) => y.fill(number),
        Link::Unary(function, _) => unary::dense(isa, function, a, y),
        Link::Binary(function, ..) => binary::dense(isa, function, a, b, y),
        Link::Math(function, ..) => functions::apply(isa, function, a, b, y),
        Link::Compare(relation, ..) => choices::choose(isa, relation, [a, b, &[1.0], &[0.0]], y),
        Link::Choose(relation, _) => choices::choose(isa, relation, [a, b, c, d], y),
        _ => choices::choose(isa, Compare::Ne, [a, &[0.0], b, c], y),
    }
}

fn on_integers(isa: Isa, link: Link, &[a, b, c, _]: &[&[u8]; 4], y: &mut [u8]) {
    match link {
        Link::Integer(number) => cast_slice_mut(y).fill(number),
        Link::Unary(function, _) => integers::unary(function, cast_slice(a), cast_slice_mut(y)),
        Link::Binary(function, ..) => {
            integers::binary(function, cast_slice(a), cast_slice(b), cast_slice_mut(y))
        }
        Link::Math(function, ..) => {
            integers::math(isa, function, cast_slice(a), cast_slice(b), cast_slice_mut(y))
        }
        Link::Compare(relation, ..) => {
            choices::compare(isa, relation, cast_slice(a), cast_slice(b), cast_slice_mut(y))
        }
        _ => choices::select(cast_slice(a), cast_slice(b), cast_slice(c), cast_slice_mut(y)),
    }
}
