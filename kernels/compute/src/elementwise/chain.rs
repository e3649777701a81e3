//! Runs several element-wise functions on a tile at a time, so that only their operands and results pass through memory.
#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::ops::Range;

use pteron_parallel::Parallel;

use super::codes::{self, Code, Source};
use super::job::Job;
use super::lanes::Element;
use super::strips::{Copies, Instruction};
use super::tiling::Tiling;
use crate::buffer::Scratch;
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};
use crate::{Binary, Compare, Isa, Math, Unary};

/// The most elements in a tile.
pub(super) const TILE: usize = 1024;
pub(super) const MAX_OPERANDS: usize = Chain::MAX_OPERANDS;
/// The floats of a register, or of a table of offsets. The spare part keeps a load from one and a recent store to
/// another at different offsets in their pages.
pub(super) const REGISTER: usize = 2 * TILE + 208;
/// Converting an operand or a result takes one more.
pub(super) const SPARE: usize = 0;

/// What one link of a chain computes from earlier links, which it names by position.
///
/// Operands have one lane, and arithmetic is that lane's: only a cast rounds or wraps to anything narrower.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// The next operand of the chain, of this type.
    Operand(Element),
    /// A constant f32.
    Float(f32),
    /// A constant i32.
    Int(i32),
    /// A constant i64.
    Long(i64),
    /// On integers, only those that keep them whole.
    Unary(Unary, usize),
    /// Likewise.
    Binary(Binary, usize, usize),
    /// A function of one operand names it twice. On floats, logic takes and gives 0 and 1. Integers divide only as i64,
    /// and not by 0.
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
            Self::Operand(_) | Self::Float(_) | Self::Int(_) | Self::Long(_) => [None; 4],
            Self::Unary(_, x) | Self::Cast(_, x) => [Some(x), None, None, None],
            Self::Binary(_, a, b) | Self::Math(_, a, b) | Self::Compare(_, a, b) => {
                [Some(a), Some(b), None, None]
            }
            Self::Select(a, b, c) => [Some(a), Some(b), Some(c), None],
            Self::Choose(_, [a, b, c, d]) => [Some(a), Some(b), Some(c), Some(d)],
        }
    }
}

/// Where a link's elements are kept.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value {
    /// The narrowest type that is known to hold them.
    pub element: Element,
    pub register: usize,
    /// Its entry in [`Chain::numbers`], if it is a number of which no user needs a whole tile.
    pub number: Option<usize>,
}

#[derive(Debug)]
pub(super) enum Stage {
    /// A part of [`Chain::program`].
    Instructions(Range<usize>),
    Alone(usize, Link),
}

/// Element-wise functions of operands that have any strides.
#[derive(Debug)]
pub struct Chain {
    pub(super) values: Vec<Value>,
    /// In a table of addresses, these follow the values.
    pub(super) numbers: Vec<Copies>,
    pub(super) stages: Vec<Stage>,
    pub(super) program: Vec<Instruction>,
    /// The links that are operands, and those that are stored, as `element`.
    pub(super) operands: Vec<usize>,
    pub(super) results: Vec<usize>,
    pub(super) element: Element,
    pub(super) registers: usize,
}

/// The narrowest type that is known to hold each link.
fn elements(links: &[Link]) -> Vec<Element> {
    let mut elements = Vec::<Element>::new();
    for &link in links {
        let [first, second, third, fourth] = link.operands().map(|operand| Some(elements[operand?].lane()));
        let fits = if third.is_some() {
            first == Some(Element::F32)
                && second == third
                && fourth.is_none_or(|_| [third, fourth] == [first; 2])
        } else {
            second.is_none() || first == second
        };
        assert!(fits, "a link mixes lanes");
        elements.push(match link {
            Link::Operand(element) | Link::Cast(element, _) => element,
            Link::Compare(..) => Element::Bool,
            Link::Int(_) => Element::I32,
            Link::Long(_) => Element::I64,
            _ => second.or(first).unwrap_or(Element::F32),
        });
    }
    elements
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
        let (values, numbers, stages, program, operands) = Default::default();
        let mut chain = Self {
            values,
            numbers,
            stages,
            program,
            operands,
            results: results.into(),
            element,
            registers: 0,
        };
        let elements = elements(links);
        let encode =
            |link: Link| codes::encode(link, elements[link.operands().into_iter().flatten().last()?]);
        // The link after which each register is free.
        let mut busy_until = Vec::from([usize::MAX]);
        for (index, &link) in links.iter().enumerate() {
            let (is_operand, is_stored) = (matches!(link, Link::Operand(_)), results.contains(&index));
            let (mut last_user, mut needs_tile) = (None, is_stored);
            for (position, &user) in
                links.iter().enumerate().filter(|(_, user)| user.operands().contains(&Some(index)))
            {
                let is_base = matches!(user, Link::Math(Math::Pow, _, power) if link == Link::Float(2.0) && power != index);
                (last_user, needs_tile) =
                    (Some(position), needs_tile || !(is_base || encode(user).is_some()));
            }
            let number = match link {
                Link::Float(number) if !needs_tile => Some(chain.number(number.to_bits())),
                Link::Int(number) if !needs_tile => Some(chain.number(number as u32)),
                _ => None,
            };
            // Operands are read first, and the next tile may need no others. Results are stored last.
            let free = busy_until.iter().position(|&last| last < index).filter(|_| !is_operand);
            let mut register = SPARE;
            if number.is_none() {
                register = free.unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(register + 1), 0);
                busy_until[register] =
                    if is_operand || is_stored { usize::MAX } else { last_user.unwrap_or(index) };
            }
            chain.values.push(Value { element: elements[index], register, number });
            if is_operand {
                chain.operands.push(index);
            } else if number.is_none() && (is_stored || last_user.is_some()) {
                match encode(link) {
                    Some((code, sources)) => chain.push(code, sources, index, links.len()),
                    None => chain.stages.push(Stage::Alone(index, link)),
                }
            }
        }
        let is_result = |(index, link): (usize, &usize)| {
            elements[*link].lane() == element.lane() && !results[..index].contains(link)
        };
        assert!(
            links.len() <= Self::MAX_LINKS
                && chain.operands.len() <= MAX_OPERANDS
                && results.iter().enumerate().all(is_result),
            "the chain is not valid"
        );
        Self { registers: busy_until.len(), ..chain }
    }

    fn number(&mut self, bits: u32) -> usize {
        self.numbers.iter().position(|copies| copies.0[0] == bits).unwrap_or_else(|| {
            self.numbers.push(Copies([bits; _]));
            self.numbers.len() - 1
        })
    }

    /// Adds the instruction that makes `target`, one of so many links.
    fn push(&mut self, code: Code, named: [Source; 4], target: usize, links: usize) {
        let (mut sources, end) = ([(0, 0); 4], self.program.len() + 1);
        for (source, named) in sources.iter_mut().zip(named) {
            *source = match named {
                Source::Link(link) => (link, if self.values[link].number.is_some() { 0 } else { usize::MAX }),
                Source::Bits(bits) => (links + self.number(bits), 0),
            };
        }
        self.program.push(Instruction { code, sources, target });
        match self.stages.last_mut() {
            Some(Stage::Instructions(range)) => range.end = end,
            _ => self.stages.push(Stage::Instructions(end - 1..end)),
        }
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
        assert_eq!(
            output.len(),
            tiling.count * self.results.len() * self.element.size(),
            "the output does not match the shape"
        );
        assert_eq!(operands.len(), self.operands.len(), "the operands do not match the chain");
        let (scratch, output) = (
            Scratch::new(scratch, 0, self.worker_len(), threads.threads()),
            Shared::new(output.as_mut_ptr()),
        );
        let task = |tiles: Range<usize>, worker: usize| {
            let mut job = Job::new(self, isa, tiling, operands, output.get(), scratch.of(worker));
            // SAFETY: the output was checked, tiles are disjoint, and each worker has its own scratch.
            unsafe { job.run(tiles) }
        };
        match tiling.tiles {
            0 | 1 => task(0..tiling.tiles, 0),
            tiles => for_ranges(
                threads,
                tiles,
                tiling.tile_len() * (self.values.len() + 2) * ELEMENT_WORK / 3,
                &task,
            ),
        }
    }
}
