//! The operations that resize or warp images, whose last two axes are the height and the width.

use pteron_graph::Dim;
use pteron_runtime::plan::Operand;
use pteron_runtime::{Result, ensure};

use super::node::Node;
use super::operators::Rule;
use crate::array::{Array, Int, Item, items, natural};

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::One;
    Some(match name {
        "upsample_nearest_neighbor" | "resize_nearest_neighbor" => One(|n| resize(n, None)),
        "upsample_bilinear" => One(|n| {
            let aligns_corners = n.whole("align_corners", 1)? != 0;
            let is_centred = n.whole("half_pixel_centers", (!aligns_corners).into())? != 0;
            if is_centred == aligns_corners {
                n.refuse("half_pixel_centers")
            } else {
                resize(n, Some(aligns_corners))
            }
        }),
        "resize_bilinear" => One(|n| match n.text("sampling_mode", "DEFAULT")? {
            "STRICT_ALIGN_CORNERS" => resize(n, Some(true)),
            "UNALIGN_CORNERS" => resize(n, Some(false)),
            _ => n.refuse("sampling_mode"),
        }),
        "resample" => One(|n| sample(n, n.tensor("coordinates")?)),
        "affine" => One(|n| {
            let (x, matrices) =
                (n.x()?, n.tensor("transform_matrix")?.reshape(&[-1i64, 1, 1, 2, 3].map(Int::from))?);
            let aligns_corners = n.flag("align_corners")?;
            let line = |name: &str, trailing: &[i64]| {
                let len = n.size(name, 1)? as f64;
                let (step, all) =
                    (2.0 / (len - f64::from(u8::from(aligns_corners))).max(1.0), n.size(name, 1)?);
                let positions = n.b.arange(&0i64.into(), &all.into(), &1i64.into())?.float()?;
                positions.plus((1.0 - len) / 2.0)?.times(step)?.unsqueeze(trailing)
            };
            let column = |index: i64| matrices.pick(4, &index.into());
            let across = column(0)?.affine(Some(line("output_width", &[1])?), Some(column(2)?))?;
            let grid = column(1)?.affine(Some(line("output_height", &[1, 2])?), Some(across))?;
            sample(n, grid.broadcast(&[x.size(0)?, (-1i64).into(), (-1i64).into(), (-1i64).into()])?)
        }),
        _ => return None,
    })
}

/// Takes the nearest pixel, or else interpolates, with aligned corners or without.
fn resize<'b>(n: &Node<'b, '_>, aligns_corners: Option<bool>) -> Result<Array<'b>> {
    let (x, declared) = (n.x()?, n.declared()?.sizes()?);
    ensure!(
        (3..=4).contains(&x.rank()) && declared.len() == x.rank(),
        Unsupported,
        "it resizes a tensor of shape {:?}",
        x.dims()
    );
    let (images, factors) =
        (x.with_rank(4)?, [n.float("scale_factor_height", 1.0)?, n.float("scale_factor_width", 1.0)?]);
    let mut dims = images.dims();
    // The converter nudges a factor so that it gives the size that PyTorch was asked for.
    let (size, factors) = if let [.., Some(height), Some(width)] = declared[..] {
        dims[2..].copy_from_slice(&[height, width].map(Dim::fixed));
        (Item::from(&[height, width][..]), Item::None)
    } else {
        for (dim, factor) in dims[2..].iter_mut().zip(factors) {
            *dim = dim.becomes(natural((dim.bound as f64 * factor) as i64)?);
        }
        (Item::None, Item::Literal(Operand::Doubles(factors.into())))
    };
    let resized = match aligns_corners {
        Some(aligns_corners) => {
            images.map_to("upsample_bilinear2d.vec_out", &[size, aligns_corners.into(), factors], dims)?
        }
        None => images.map_to("upsample_nearest2d.vec_out", &[size, factors], dims)?,
    };
    if x.rank() == 3 { resized.squeeze(&[0]) } else { Ok(resized) }
}

fn sample<'b>(n: &Node<'b, '_>, grid: Array<'b>) -> Result<Array<'b>> {
    let (x, aligns_corners) = (n.x()?, n.flag("align_corners")?);
    ensure!(x.rank() == 4 && grid.rank() == 4, InvalidFile, "it samples {:?} at {:?}", x.dims(), grid.dims());
    let Some(mode) = ["bilinear", "nearest"]
        .iter()
        .position(|&mode| n.text("sampling_mode", "").is_ok_and(|own| own == mode))
    else {
        return n.refuse("sampling_mode");
    };
    let padding = match (n.text("padding_mode", "constant")?, aligns_corners) {
        ("constant", _) => 0usize,
        ("border", _) => 1,
        ("reflection", true) | ("symmetric", false) => 2,
        _ => return n.refuse("padding_mode"),
    };
    let grid = match n.text("coordinates_mode", "")? {
        "normalized_minus_one_to_one" => grid.float()?,
        "normalized_zero_to_one" => grid.float()?.times(2.0)?.plus(-1.0)?,
        _ => return n.refuse("coordinates_mode"),
    };
    let (fill, dims) = (n.float("padding_value", 0.0)?, [&x.dims()[..2], &grid.dims()[1..3]].concat());
    x.plus(-fill)?
        .map_to("grid_sampler_2d.out", &items![grid, mode, padding, aligns_corners], dims)?
        .plus(fill)
}
