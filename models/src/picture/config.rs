//! Reads a picture's preparation from the files of Transformers or of timm.

use fast_image_resize::{FilterType, ResizeAlg};
use pteron::{Result, bail, ensure, error};
use serde_json::Value;

use super::transform::{Layout, Scale, Transform};
use crate::Files;

/// Transformers' processors for which a bare number in `size` is the shorter side. For the others it is a square's.
const KEEP_PROPORTIONS: [&str; 9] =
    ["Bit", "CLIP", "ChineseCLIP", "ConvNext", "Levit", "MobileNet", "MobileViT", "PoolFormer", "ViTHybrid"];

/// Steps that are not built. Leaving one out would give a plausible, wrong answer.
const MISSING_STEPS: [&str; 4] = ["do_color_quantize", "do_pan_and_scan", "include_top", "rescale_offset"];

impl Transform {
    /// The one that a model's files describe, if they do.
    pub fn read(files: &Files, layout: Layout) -> Result<Option<Self>> {
        let (processor, config) = (files.preprocessor("image_processor")?, files.object("config.json")?);
        // Early versions of timm wrote these settings at the top.
        let timm = config.get("pretrained_cfg").or(config.get("crop_pct").map(|_| &config));
        let describes = ["size", "crop_size", "image_mean"].iter().any(|key| !processor[key].is_null());
        let (name, transform) = match timm {
            _ if describes => ("preprocessor_config.json", transformers(&processor, layout)),
            Some(settings) => ("config.json", self::timm(settings, layout)),
            None => return Ok(None),
        };
        transform.map(Some).map_err(|why| why.within(format_args!("{}", files.path(name).display())))
    }
}

fn timm(settings: &Value, layout: Layout) -> Result<Transform> {
    let Layout { height, width, .. } = layout;
    let is_ours = |key: &str| settings[key][1] == height && settings[key][2] == width;
    let is_test =
        is_ours("test_input_size") && !is_ours("input_size") && settings["test_crop_pct"].is_number();
    let share = share(&settings[if is_test { "test_crop_pct" } else { "crop_pct" }], 0.875)?;
    let grown = |side: usize| (side as f64 / share) as usize;
    let scale = match settings["crop_mode"].as_str().unwrap_or("center") {
        "center" if height == width => Scale::Shorter(grown(height)),
        "squash" => Scale::Exact(grown(height), grown(width)),
        mode => bail!(Unsupported, "cropping by \"{mode}\" to {width}x{height} is not supported; {BY_HAND}"),
    };
    let filter = match settings["interpolation"].as_str().unwrap_or("bicubic") {
        "nearest" => 0,
        "lanczos" => 1,
        "bilinear" => 2,
        "bicubic" => 3,
        "box" => 4,
        "hamming" => 5,
        name => bail!(Unsupported, "the interpolation \"{name}\" is not supported; {BY_HAND}"),
    };
    let affine = affine(1.0 / 255.0, channels(settings, "mean")?, channels(settings, "std")?)?;
    Ok(Transform {
        layout,
        scale,
        filter: pillow_filter(filter)?,
        rounds_to_even: true,
        affine,
        is_bgr: false,
    })
}

const BY_HAND: &str = "prepare the pixels yourself, and run the program on them";

fn transformers(settings: &Value, layout: Layout) -> Result<Transform> {
    let Layout { height, width, .. } = layout;
    let class = settings["image_processor_type"].as_str().or(settings["feature_extractor_type"].as_str());
    let is = |family: &str| class.is_some_and(|class| class.starts_with(family));
    let flag = |key: &str, default: bool| settings[key].as_bool().unwrap_or(default);
    let pads = (is("Llava") && flag("do_pad", false)).then_some("do_pad");
    if let Some(step) = MISSING_STEPS.into_iter().find(|step| flag(step, false)).or(pads) {
        bail!(Unsupported, "`{step}` is not supported; {BY_HAND}");
    }
    let side =
        |value: &Value| value.as_u64().filter(|side| (1..1 << 20).contains(side)).map(|side| side as usize);
    let size = &settings["size"];
    let bare = side(size).filter(|_| KEEP_PROPORTIONS.into_iter().any(is));
    let exact = side(&size["height"]).zip(side(&size["width"])).or(side(size).map(|side| (side, side)));
    let crops = flag("do_center_crop", !settings["crop_size"].is_null()) || is("ConvNext");
    let scale = match (side(&size["shortest_edge"]).or(bare), exact) {
        _ if !flag("do_resize", true) => Scale::Unchanged,
        (Some(side @ 384..), _) if is("ConvNext") => Scale::Exact(side, side),
        (Some(side), _) if is("ConvNext") || is("PoolFormer") || is("Levit") => {
            Scale::Shorter((side as f64 / share(&settings["crop_pct"], 0.875)?) as usize)
        }
        (Some(side), _) if crops => Scale::Shorter(side),
        // Such a model, as a detector, is meant to see the whole picture.
        (Some(_), _) => Scale::Exact(height, width),
        (_, Some((height, width))) => Scale::Exact(height, width),
        _ => Scale::Exact(height, width),
    };
    let fits = match scale {
        Scale::Shorter(side) => side >= height.max(width),
        Scale::Exact(tall, wide) if crops => tall >= height && wide >= width,
        Scale::Exact(tall, wide) => (tall, wide) == (height, width),
        Scale::Unchanged => true,
    };
    ensure!(
        fits,
        InvalidInput,
        "its size is {size}, but the program takes {width}x{height}; use the file that the model was exported with"
    );
    let factor = if flag("do_rescale", true) {
        settings["rescale_factor"].as_f64().unwrap_or(1.0 / 255.0)
    } else {
        1.0
    };
    let affine = match flag("do_normalize", !is("MobileViT")) {
        true => affine(factor, channels(settings, "image_mean")?, channels(settings, "image_std")?),
        false => affine(factor, [0.0; 3], [1.0; 3]),
    }?;
    let filter = pillow_filter(settings["resample"].as_u64().unwrap_or(2))?;
    let is_bgr = flag("do_flip_channel_order", flag("do_flip_channels", is("MobileViT")));
    Ok(Transform { layout, scale, filter, rounds_to_even: false, affine, is_bgr })
}

/// How much of the scaled picture the crop keeps.
fn share(value: &Value, default: f64) -> Result<f64> {
    let share = value.as_f64().unwrap_or(default);
    ensure!((0.1..=1.0).contains(&share), Unsupported, "`crop_pct` is {share}, not from 0.1 to 1; {BY_HAND}");
    Ok(share)
}

fn channels(settings: &Value, key: &str) -> Result<[f64; 3]> {
    let given = &settings[key];
    let numbers = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
    match numbers.iter().map(Value::as_f64).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[red, green, blue]) => Ok([red, green, blue]),
        _ => Err(error!(
            InvalidInput,
            "`{key}` must be one number or three; add those that the model was trained with"
        )),
    }
}

fn affine(factor: f64, mean: [f64; 3], std: [f64; 3]) -> Result<[(f32, f32); 3]> {
    ensure!(!std.contains(&0.0), InvalidInput, "a standard deviation is 0; download the file again");
    Ok(std::array::from_fn(|channel| {
        ((factor / std[channel]) as f32, (-mean[channel] / std[channel]) as f32)
    }))
}

fn pillow_filter(number: u64) -> Result<ResizeAlg> {
    Ok(ResizeAlg::Convolution(match number {
        0 => return Ok(ResizeAlg::Nearest),
        1 => FilterType::Lanczos3,
        2 => FilterType::Bilinear,
        3 => FilterType::CatmullRom,
        4 => FilterType::Box,
        5 => FilterType::Hamming,
        _ => bail!(InvalidInput, "`resample` is {number}, but Pillow's filters are 0 to 5"),
    }))
}
