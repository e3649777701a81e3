//! Uploads what does not change. Methods that have the same source share one copy.

use std::collections::HashMap;
use std::sync::Arc;

use pteron_graph::{Constant, Graph, Loading, Op, ValueId};
use pteron_runtime::{Result, bail, error};

use crate::device::{Gpu, Shared};
use crate::lanes::{Lane, widen};
use crate::lower::Store;

pub(super) struct Uploader<'a> {
    pub gpu: &'a Gpu,
    pub graph: &'a Graph,
    pub cx: &'a Loading<'a>,
    /// What the recipes have come to.
    pub evaluated: HashMap<ValueId, Constant>,
}

/// Counts the device's memory against the method's limit.
pub(super) fn charge(cx: &Loading, bytes: usize) -> Result<()> {
    let limit = cx.options.limits.max_memory;
    if cx.used().saturating_add(bytes) as u64 > limit {
        bail!(Limit, "the method takes over {limit} bytes, counting the GPU's memory; raise `max_memory`");
    }
    cx.charge(bytes)
}

impl Uploader<'_> {
    pub fn upload(&mut self, store: &Store) -> Result<Arc<Shared>> {
        let mut key = Vec::new();
        let (constant, is_real) = match store {
            Store::Codes(matrix, rows) | Store::Numbers(matrix, rows) => {
                let which = usize::from(matches!(store, Store::Numbers(..)));
                charge(self.cx, matrix.bytes(rows.len())[which])?;
                key.extend([which, rows.start, rows.end].iter().flat_map(|number| number.to_le_bytes()));
                matrix.identify(&mut key);
                return self.gpu.share(key, || {
                    let packed = if which == 0 {
                        matrix.pack_codes(rows.clone())
                    } else {
                        matrix.pack_numbers(rows.clone())
                    };
                    let shared = self.filled(&packed?, matrix.clone())?;
                    self.cx.release(&Vec::from_iter(
                        matrix.constants().map(|constant| constant.storage().clone()),
                    ))?;
                    Ok(shared)
                });
            }
            Store::Floats(floats) => {
                charge(self.cx, size_of_val(&floats[..]))?;
                return self.filled(bytemuck::cast_slice(floats), ()).map(Arc::new);
            }
            Store::Constant(value) => {
                (self.evaluate(*value)?, Lane::of(self.graph[*value].dtype)? == Lane::Real)
            }
            Store::Reals(value) => (self.evaluate(*value)?, true),
            _ => bail!("it is no constant"),
        };
        let lane = if is_real { Lane::Real } else { Lane::of(constant.dtype())? };
        charge(self.cx, constant.view().count().saturating_mul(lane.bytes()))?;
        key.extend((2 + usize::from(is_real)).to_le_bytes());
        constant.identify(&mut key);
        self.gpu.share(key, || match is_real {
            true => self.filled(bytemuck::cast_slice(&constant.floats()?), constant.clone()),
            false => {
                self.filled(widen(&constant.dense()?, constant.dtype(), &mut Vec::new())?, constant.clone())
            }
        })
    }

    fn filled(&self, bytes: &[u8], source: impl Send + Sync + 'static) -> Result<Shared> {
        let buffer = self.gpu.storage(bytes.len());
        self.gpu.fill(&buffer, bytes).map(|()| Shared { buffer, _source: Box::new(source) })
    }

    /// A constant, or what a recipe that no layer or table has taken in makes of constants.
    fn evaluate(&mut self, id: ValueId) -> Result<Constant> {
        let value = &self.graph[id];
        if let Some(known) = value.constant.as_deref().or(self.evaluated.get(&id)) {
            return Ok(known.clone());
        }
        let (op, inputs) = self.graph.made_by(id).ok_or_else(|| error!("a constant is missing"))?;
        let operands = inputs.iter().map(|&input| self.evaluate(input)).collect::<Result<Vec<_>>>()?;
        charge(self.cx, value.max_bytes())?;
        let made = match (op, &operands[..]) {
            (Op::Dequantize, [x, scales, rest @ ..]) => x.dequantized(scales, &Vec::from_iter(rest))?,
            (Op::Lookup, [codes, palettes]) => codes.looked_up(palettes)?,
            (Op::Permute(axes), [x]) => {
                x.with_view(x.view().permute(axes)).ok_or_else(|| error!("it has no such view"))?
            }
            (Op::Reshape(_), [x]) => Constant::made(x.dense()?, x.dtype(), &value.bounds())?,
            // The device holds all floats as f32.
            (Op::Cast(_), [x]) => x.clone(),
            _ => bail!("{} is no recipe", op.name()),
        };
        self.evaluated.insert(id, made.clone());
        Ok(made)
    }
}
