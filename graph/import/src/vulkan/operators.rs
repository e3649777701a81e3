//! The table from the payload's names to translations.

use pteron_graph::{Binary, Compare, Op, Unary};
use pteron_runtime::{DType, Result, Scalar};

use super::{Call, custom, quantized};
use crate::array::{Array, Int, Item, items};

/// Operators whose `out` form has the same name and leading arguments.
const PLAIN: &str = "_log_softmax _native_batch_norm_legit_no_training _softmax abs acos addmm amax amin argmax argmin \
    asin atan avg_pool2d bitwise_not bmm cat ceil clamp constant_pad_nd convolution copy cos cosh cumsum elu embedding \
    erf exp expand_copy flip floor full full_like gather gelu grid_sampler_2d hardsigmoid hardswish hardtanh \
    index_select leaky_relu log log10 log1p log2 logical_and logical_not logical_or logical_xor max_pool2d_with_indices \
    maximum minimum mm native_group_norm native_layer_norm neg ones permute_copy pixel_shuffle reciprocal relu repeat \
    round rsqrt scalar_tensor sigmoid sign silu sin sinh split_with_sizes_copy sqrt t_copy tan tanh unfold_copy \
    unsqueeze_copy view_copy zeros";
/// Overloads whose `out` form only adds `_out`.
const OVERLOADS: &str = "add.Scalar sub.Scalar mul.Scalar div.Scalar bitwise_and.Tensor bitwise_or.Tensor \
    bitwise_xor.Tensor eq.Scalar eq.Tensor ge.Scalar ge.Tensor gt.Scalar gt.Tensor le.Scalar le.Tensor lt.Scalar \
    lt.Tensor ne.Scalar ne.Tensor index.Tensor pow.Tensor_Scalar pow.Tensor_Tensor select_copy.int squeeze_copy.dim \
    squeeze_copy.dims transpose_copy.int upsample_bilinear2d.vec upsample_nearest2d.vec where.self";

pub(super) enum Rule {
    /// A call of this operator's kernel, on the same leading arguments.
    Operator(String),
    One(for<'b> fn(&Call<'b>) -> Result<Array<'b>>),
    Several(for<'b> fn(&Call<'b>) -> Result<Vec<Item<'b>>>),
    Size(fn(&Call, Int, Int) -> Result<Int>),
    /// A check of sizes, which each operation makes for itself.
    Nothing,
}

impl Rule {
    pub fn apply<'b>(&self, c: &Call<'b>) -> Result<Vec<Item<'b>>> {
        match self {
            Self::Operator(name) => c.operator(name, &c.args),
            Self::One(rule) => Ok(vec![rule(c)?.into()]),
            Self::Several(rule) => rule(c),
            Self::Size(rule) => Ok(vec![Item::Int(rule(c, c.arg(0).int()?, c.arg(1).int()?)?)]),
            Self::Nothing => Ok(Vec::new()),
        }
    }
}

/// The name without what exporters vary in.
fn bare(name: &str) -> &str {
    let name = name.strip_suffix(".default").unwrap_or(name);
    ["aten.", "llama."].into_iter().find_map(|space| name.strip_prefix(space)).unwrap_or(name)
}

/// The positions of the arguments that an operator changes in place.
pub(super) fn caches(name: &str) -> &'static [usize] {
    match bare(name) {
        "sdpa_with_kv_cache" => &[3, 4],
        "update_cache" => &[1],
        _ => &[],
    }
}

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::{One, Several, Size};
    let name = bare(name);
    let operator = |name: &str| Rule::Operator(name.into());
    let is_among = |names: &str| names.split_ascii_whitespace().any(|other| other == name);
    Some(match name {
        _ if is_among(PLAIN) => Rule::Operator(format!("{name}.out")),
        _ if is_among(OVERLOADS) => Rule::Operator(format!("{name}_out")),
        "add.Tensor" | "sub.Tensor" | "mul.Tensor" | "div.Tensor" => {
            Rule::Operator(format!("{}.out", &name[..3]))
        }
        "div.Tensor_mode" => operator("div.out_mode"),
        "any.dim" => operator("any.out"),
        "mean.dim" => operator("mean.out"),
        "sum.dim_IntList" => operator("sum.IntList_out"),
        "arange.start_step" => operator("arange.start_out"),
        "permute" => operator("permute_copy.out"),
        "custom_sdpa" | "sdpa_with_kv_cache" | "update_cache" => Rule::Operator(format!("llama::{name}.out")),

        // These only change how the GPU holds a tensor.
        "clone" | "alias_copy" | "dim_order_ops._clone_dim_order" | "et_vk.prepack" => One(|c| c.tensor(0)),
        "_to_copy" | "dim_order_ops._to_dim_order_copy" => One(cast),
        "ones_like" => One(|c| c.tensor(0)?.filled(Scalar::Int(1), c.result()?.0)),
        "zeros_like" => One(|c| c.tensor(0)?.filled(Scalar::Int(0), c.result()?.0)),
        "hardshrink" => One(|c| {
            let x = c.tensor(0)?;
            x.unary(Unary::Abs)?.is(Compare::Le, c.float_or(1, 0.5)?)?.select(x.like(0.0)?, x)
        }),
        "linear" => One(|c| c.tensor(0)?.linear(c.tensor(1)?, c.optional(2)?, false)),
        "max_pool2d" => Several(max_pool),
        "slice_copy.Tensor" => Several(slice),

        "sym_size.int" => {
            Several(|c| Ok(vec![Item::Int(c.tensor(0)?.size(c.tensor(0)?.axis(c.whole(1)?)?)?)]))
        }
        "et_vk.select_as_symint" => Several(|c| {
            let x = c.tensor(0)?;
            Ok(vec![Item::Int(x.pick(x.axis(c.whole(1)?)?, &c.arg(2).int()?)?.item()?)])
        }),
        "add" => Size(|_, a, b| a.add(&b)),
        "sub" => Size(|_, a, b| a.sub(&b)),
        "mul" => Size(|c, a, b| c.b.multiply(&a, &b)),
        "floordiv" => Size(|c, a, b| c.b.floor_divide(&a, &b)),
        "mod" => Size(|c, a, b| c.b.remainder(&a, &b)),
        "eq" => Size(|c, a, b| c.b.prim("eq.Scalar", &[&a, &b])),
        "ge" => Size(|c, a, b| c.b.prim("ge.Scalar", &[&a, &b])),
        "gt" => Size(|c, a, b| c.b.prim("gt.Scalar", &[&a, &b])),
        "le" => Size(|c, a, b| c.b.prim("le.Scalar", &[&a, &b])),
        "lt" => Size(|c, a, b| c.b.prim("lt.Scalar", &[&a, &b])),
        "_assert_scalar" | "sym_constrain_range_for_size" => Rule::Nothing,

        "et_vk.conv_with_clamp" => One(|c| {
            let images = c.operator("convolution.out", &c.args)?[0].tensor()?;
            images.clamp(c.float_or(9, f64::NEG_INFINITY)?, c.float_or(10, f64::INFINITY)?)
        }),
        "et_vk.rms_norm" => One(|c| {
            let x = c.tensor(0)?;
            x.normalise(&[x.axis(-1)?], false, c.float(2)?, [c.optional(1)?, None])
        }),
        "et_vk.swiglu" => {
            One(|c| c.tensor(0)?.unary(Unary::Silu)?.with(Op::Binary(Binary::Mul, None), c.tensor(1)?))
        }
        _ => custom::find(name).or_else(|| quantized::find(name))?,
    })
}

/// The result's type is the only record of a cast. With `force_fp16` floats are f16 on both sides, and nothing rounds.
fn cast<'b>(c: &Call<'b>) -> Result<Array<'b>> {
    let (x, dtype) = (c.tensor(0)?, c.result()?.0);
    if c.given.is_some_and(|given| given.is_float() && given != dtype) {
        x.convert(dtype)
    } else {
        x.cast(dtype)
    }
}

fn max_pool<'b>(c: &Call<'b>) -> Result<Vec<Item<'b>>> {
    let values = c.result()?.clone();
    let results = vec![values.clone(), (DType::I64, values.1)];
    Call { args: c.args.clone(), results, needed: 1, ..*c }.operator("max_pool2d_with_indices.out", &c.args)
}

/// The rows of a table from a position on are as many in every run, which the declared bounds alone would not tell.
fn slice<'b>(c: &Call<'b>) -> Result<Vec<Item<'b>>> {
    if let (Item::Int(start), Item::Int(end)) = (c.arg(2), c.arg(3))
        && start.fixed().is_none()
        && end.sub(start).is_ok_and(|span| span.fixed().is_some())
    {
        let x = c.tensor(0)?;
        return Ok(items![x.slice(x.axis(c.whole(1)?)?, start, end, c.whole(4)?)?].into());
    }
    c.operator("slice_copy.Tensor_out", &c.args)
}
