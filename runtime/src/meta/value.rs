//! The types of inputs and outputs.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use pteron_schema::pte;

use crate::{DType, DimOrder, MAX_RANK, Result, Scalar, bail, element_count, ensure, error, table};

/// A tensor's type and shape.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    pub(crate) dim_order: DimOrder,
    pub(crate) dynamic: bool,
}

impl TensorInfo {
    #[doc(hidden)]
    pub fn new(dtype: DType, shape: Vec<usize>, dim_order: DimOrder, dynamic: bool) -> Result<Self> {
        ensure!(
            shape.len() <= MAX_RANK,
            Unsupported,
            "a tensor has {} axes; {MAX_RANK} is the most",
            shape.len()
        );
        ensure!(dim_order.fits(shape.len()), InvalidFile, "a tensor's dim order does not fit its shape");
        let bytes = element_count(&shape).and_then(|count| element_count(&[count, dtype.size()]));
        // An intact file can ask for more than 32 bits address.
        if usize::BITS < 64 {
            ensure!(
                bytes.is_some(),
                Limit,
                "a tensor of shape {shape:?} takes over {} bytes; export it smaller",
                isize::MAX
            );
        }
        ensure!(bytes.is_some(), InvalidFile, "a tensor of shape {shape:?} is too large to address");
        Ok(Self { dtype, shape, dim_order, dynamic })
    }

    pub(crate) fn read(tensor: pte::Tensor) -> Result<Self> {
        let code = tensor.dtype();
        let dtype =
            DType::from_code(code.into()).ok_or_else(|| error!(InvalidFile, "{code} is not a dtype"))?;
        let size =
            |size| usize::try_from(size).map_err(|_| error!(InvalidFile, "a tensor has a negative size"));
        let shape = table::collect(tensor.sizes().unwrap_or_default().iter().map(size))?;
        // Up to 0.5, the empty tensor that stands for None has no dim order.
        let axes = tensor.dim_order().unwrap_or_default();
        let order = DimOrder::new(axes.iter().map(usize::from));
        let order = order.filter(|_| axes.len() == shape.len() || (axes.is_empty() && shape.contains(&0)));
        let order =
            order.ok_or_else(|| error!(InvalidFile, "a dim order is not a permutation of its axes"))?;
        ensure!(
            tensor.storage_offset() == 0,
            Unsupported,
            "a tensor has a storage offset; export it without"
        );
        ensure!(
            tensor.extra().is_none_or(|extra| extra.device() == 0),
            Unsupported,
            "a tensor is planned in GPU memory; export the model for the CPU, with XnnpackPartitioner"
        );
        match tensor.dynamism() {
            dynamism @ (0 | 1) => Self::new(dtype, shape, order, dynamism == 1),
            2 => bail!(Unsupported, "a tensor's size has no bound; give each torch.export.Dim a `max`"),
            _ => bail!(InvalidFile, "a tensor's shape is neither static nor dynamic"),
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The sizes, in logical order. For a dynamic tensor, each axis's upper bound.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How the method lays the axes out in memory.
    pub fn dim_order(&self) -> DimOrder {
        self.dim_order
    }

    /// Whether the shape may be smaller than [`shape`](Self::shape). Files do not say along which axes.
    pub fn is_dynamic(&self) -> bool {
        self.dynamic
    }

    /// The size in bytes, at the bounds.
    pub fn max_bytes(&self) -> usize {
        element_count(&self.shape).unwrap_or(0) * self.dtype.size()
    }
}

/// What an input takes, or an output gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ValueInfo {
    /// None. An integer input that was exported as dynamic looks the same, and takes any integer.
    None,
    /// A number: the only value that an input takes, or what an output holds before a run.
    Scalar(Scalar),
    /// A fixed string.
    Text(String),
    /// A tensor.
    Tensor(TensorInfo),
}

impl ValueInfo {
    /// Describes a value, unless it is a list.
    pub(crate) fn read(value: pte::Value) -> Result<Option<Self>> {
        Ok(Some(if let Some(tensor) = value.data_as_tensor() {
            Self::Tensor(TensorInfo::read(tensor)?)
        } else if let Some(int) = value.data_as_int() {
            Self::Scalar(Scalar::Int(int.value()))
        } else if let Some(double) = value.data_as_double() {
            Self::Scalar(Scalar::Double(double.value()))
        } else if let Some(truth) = value.data_as_bool() {
            Self::Scalar(Scalar::Bool(truth.value() != 0))
        } else if let Some(text) = value.data_as_text() {
            Self::Text(text.value().unwrap_or_default().into())
        } else if value.data_type() == pte::ValueData::Null {
            Self::None
        } else {
            return Ok(None);
        }))
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}{:?}", self.dtype, if self.dynamic { "up to " } else { "" }, self.shape)
    }
}

impl fmt::Display for ValueInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::Tensor(tensor) => tensor.fmt(f),
        }
    }
}
