//! What the bindings to other languages share. It changes with them: it is not part of the stable API.

mod argument;
mod schema;

use std::sync::Arc;

pub use argument::Argument;
pub use pteron_parallel::fork;
pub use pteron_runtime::Buffer;

pub use crate::file::map_range;
use crate::{Args, Context, Param, Registry, Result};

/// Adds a kernel for the operator with this PyTorch schema, such as
/// `mine::scale.out(Tensor x, float by, *, Tensor(a!) out) -> Tensor(a!)`.
///
/// `run` gets the schema's parameters, with which [`Argument::take`] gives each argument.
pub fn add_kernel(
    registry: &mut Registry,
    schema: &str,
    run: impl Fn(&mut Context, &mut Args, &[Param]) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let (name, params) = schema::intern(schema)?;
    registry.add_closure(name, params, Arc::new(move |cx, args| run(cx, args, params)));
    Ok(())
}
