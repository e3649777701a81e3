//! `--normalize`

use std::str::FromStr;

/// What is taken from, and then divides, the red, green and blue of a picture, each from 0 to 1.
#[derive(Clone, Debug)]
pub struct Normalize {
    pub mean: [f64; 3],
    pub std: [f64; 3],
}

impl Normalize {
    pub const UNIT: Self = Self { mean: [0.0; 3], std: [1.0; 3] };
    const RAW: Self = Self { mean: [0.0; 3], std: [1.0 / 255.0; 3] };
    const IMAGENET: Self = Self { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };
}

impl FromStr for Normalize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split(',').map(|word| word.trim().parse().ok().filter(|x: &f64| x.is_finite()));
        let parsed = match (text.to_lowercase().as_str(), numbers.collect::<Option<Vec<_>>>().as_deref()) {
            ("unit", _) => Self::UNIT,
            ("raw", _) => Self::RAW,
            ("imagenet", _) => Self::IMAGENET,
            (_, Some(&[mean, std])) => Self { mean: [mean; 3], std: [std; 3] },
            (_, Some(&[r, g, b, x, y, z])) => Self { mean: [r, g, b], std: [x, y, z] },
            _ => {
                return Err(
                    "write unit, raw, imagenet, MEAN,STD (such as 0.5,0.5), or three means and three STDs",
                );
            }
        };
        if parsed.std.contains(&0.0) { Err("STD cannot be 0") } else { Ok(parsed) }
    }
}
