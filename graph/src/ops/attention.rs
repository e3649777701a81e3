//! The attention operation, and where its heads lie.

use crate::shapes::{is_permutation, product};
use crate::{Dim, View};

/// `softmax(scale × Q K + mask) V`, of `Q [batch, heads, t, d]`, `K [.., d, s]`, `V [.., s, e]` and perhaps a mask
/// that broadcasts to `[batch, heads, t, s]`. Where `batch`, `t` or `s` is 1 in an operand, that one broadcasts too.
#[derive(Clone, Debug)]
pub struct Attention {
    pub heads: usize,
    /// The heads of K and V, which divide those of Q. Neighbours share one.
    pub shared_heads: usize,
    pub scale: f32,
    /// Whether a row that is wholly masked gives zeros rather than NaN.
    pub zero_masked_rows: bool,
    /// Whether the mask's elements that are not zero take the place of their scores, which hides a NaN.
    pub mask_replaces: bool,
    /// How the first three operands hold Q, K and V.
    pub layouts: [Layout; 3],
    /// The result is `[batch, heads, t, e]` with its first three axes permuted thus. Without them it has the
    /// leading axes of a dense Q.
    pub output_axes: Option<[usize; 3]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// Whatever the leading axes, they count `batch × heads` matrices.
    Dense,
    /// Axis `j` is axis `axes[j]` of the operand, which may have other heads before and after.
    Permuted { axes: [usize; 4], first_head: usize },
    /// A view of four axes, of an operand whose shape is static.
    View(View),
}

/// Four axes inside an operand.
pub struct Heads {
    pub offset: usize,
    pub shape: [usize; 4],
    pub strides: [usize; 4],
}

impl Layout {
    /// The four axes that it finds in an operand, if it fits one of that shape.
    pub fn shape(&self, operand: &[Dim], heads: usize) -> Option<[Dim; 4]> {
        match self {
            Self::Dense => {
                let (stack, &[rows, columns]) = operand.split_last_chunk()?;
                let count = product(stack).filter(|count| heads > 0 && count.bound.is_multiple_of(heads))?;
                Some([count.becomes(count.bound / heads), Dim::fixed(heads), rows, columns])
            }
            Self::Permuted { axes, first_head } => {
                let operand: &[Dim; 4] = operand.try_into().ok().filter(|_| is_permutation(axes))?;
                let [batch, all, rows, columns] = axes.map(|axis| operand[axis]);
                (first_head + heads <= all.bound).then_some([batch, Dim::fixed(heads), rows, columns])
            }
            Self::View(view) => {
                let shape: [usize; 4] = view.shape[..].try_into().ok()?;
                let count = product(operand).filter(|count| count.is_fixed())?;
                (view.end() <= count.bound && shape[1] == heads).then(|| shape.map(Dim::fixed))
            }
        }
    }

    /// Where those axes are in an operand that [`shape`](Self::shape) accepts.
    pub fn locate(&self, operand: &[usize], heads: usize) -> Heads {
        let dense = |[_, b, c, d]: [usize; 4]| [b * c * d, c * d, d, 1];
        match self {
            Self::Dense => {
                let (stack, matrix) = operand.split_at(operand.len() - 2);
                let shape = [stack.iter().product::<usize>() / heads, heads, matrix[0], matrix[1]];
                Heads { offset: 0, shape, strides: dense(shape) }
            }
            Self::Permuted { axes, first_head } => {
                let own = dense(std::array::from_fn(|axis| operand[axis]));
                let (mut shape, strides) = (axes.map(|axis| operand[axis]), axes.map(|axis| own[axis]));
                shape[1] = heads;
                Heads { offset: first_head * strides[1], shape, strides }
            }
            Self::View(View { offset, shape, strides }) => {
                let [shape, strides] = [shape, strides].map(|items| std::array::from_fn(|axis| items[axis]));
                Heads { offset: *offset, shape, strides }
            }
        }
    }
}

impl Attention {
    /// The heads of Q, K or V.
    pub fn heads_of(&self, operand: usize) -> usize {
        if operand == 0 { self.heads } else { self.shared_heads }
    }

    /// `[batch, t, s, d, e]`, for operands that fit.
    pub fn sizes(&self, operands: [&[Dim]; 3], mask: &[Dim]) -> Option<[Dim; 5]> {
        let [q, k, v] =
            [0, 1, 2].map(|index| self.layouts[index].shape(operands[index], self.heads_of(index)));
        let (q, k, v) = (q?, k?, v?);
        let mut m = [Dim::ONE; 4];
        m.get_mut(4usize.checked_sub(mask.len())?..)?.copy_from_slice(mask);
        let all = |dims: &[Dim]| dims.iter().try_fold(Dim::ONE, |all, &dim| all.broadcast(dim));
        (m[1] == Dim::ONE || m[1].meet(q[1]).is_some()).then_some([
            all(&[q[0], k[0], v[0], m[0]])?,
            all(&[q[2], m[2]])?,
            all(&[k[3], v[2], m[3]])?,
            q[3].meet(k[2])?,
            v[3],
        ])
    }

    pub(crate) fn infer(&self, operands: [&[Dim]; 3], mask: &[Dim], out: &mut Vec<Dim>) -> Option<()> {
        let ([batch, t, _, _, e], heads) = (self.sizes(operands, mask)?, Dim::fixed(self.heads));
        out.clear();
        match self.output_axes {
            Some(axes) => out.extend(axes.map(|axis| [batch, heads, t][axis])),
            None => {
                out.extend(&operands[0][..operands[0].len() - 2]);
                if batch != Dim::ONE && product(&*out)? == heads {
                    *out.first_mut()? = product([&batch, out.first()?])?;
                }
                out.push(t);
            }
        }
        out.push(e);
        Some(())
    }
}
