//! Which processor a method runs on.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, bail};

/// Where a method's work is done. It parses from, and shows as, `cpu`, `gpu` or `gpu:NAME`.
///
/// A GPU needs the cargo feature `gpu`. Without that, or without such an adapter, loading fails.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The CPU alone.
    #[default]
    Cpu,
    /// The best hardware adapter, and never a software one.
    Gpu,
    /// The best adapter whose name contains this, in any case, whatever kind it is.
    NamedGpu(String),
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.strip_prefix("gpu:")) {
            ("cpu", _) => Ok(Self::Cpu),
            ("gpu", _) => Ok(Self::Gpu),
            (_, Some(name)) if !name.trim().is_empty() => Ok(Self::NamedGpu(name.into())),
            _ => bail!(
                InvalidInput,
                "\"{text}\" is no device; write cpu, gpu, or gpu:NAME with part of an adapter's name"
            ),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu => f.write_str("gpu"),
            Self::NamedGpu(name) => write!(f, "gpu:{name}"),
        }
    }
}

/// How much of a method goes to a GPU. It parses from `auto` or `all`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// What it supports, unless that is too small to pay for its transfers.
    #[default]
    Auto,
    /// All that it supports, however small.
    All,
}

impl FromStr for Placement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "all" => Ok(Self::All),
            _ => bail!(InvalidInput, "\"{text}\" is no placement; write auto or all"),
        }
    }
}

/// A GPU, or a driver that stands in for one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adapter {
    /// What [`Device::NamedGpu`] looks in.
    pub name: String,
    /// `discrete`, `integrated`, `other` or `software`.
    pub kind: &'static str,
    /// `Vulkan`, `Metal`, `DirectX 12` or `WebGPU`.
    pub api: &'static str,
    /// The driver's name and version, if it gives them.
    pub driver: String,
}

/// The adapters of this system, the best first. Without the feature `gpu` there are none.
pub fn adapters() -> Result<Vec<Adapter>> {
    #[cfg(not(feature = "gpu"))]
    return Ok(Vec::new());
    #[cfg(feature = "gpu")]
    {
        use pteron_gpu::Kind;
        let describe = |pteron_gpu::Adapter { name, kind, api, driver }| {
            let kind = match kind {
                Kind::Discrete => "discrete",
                Kind::Integrated => "integrated",
                Kind::Other => "other",
                Kind::Software => "software",
            };
            Adapter { name, kind, api, driver }
        };
        Ok(pteron_gpu::adapters()?.into_iter().map(describe).collect())
    }
}
