//! The kernels and backends that programs may name.

use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::plan::Optimizer;
use crate::{Args, Backend, Context, Kernel, Param, Result, error, prim};

type Closure = dyn Fn(&mut Context, &mut Args) -> Result<()> + Send + Sync;

/// An explicit list of kernels and backends. What is never added is never linked.
///
/// Of two with the same name, the one added later wins.
#[derive(Clone)]
pub struct Registry {
    kernels: Vec<Kernel>,
    closures: Vec<(&'static str, Arc<Closure>)>,
    backends: Vec<Arc<dyn Backend>>,
    pub(crate) optimizer: Option<&'static dyn Optimizer>,
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

impl Registry {
    /// A registry with only the prim operators, which do the arithmetic of shapes and loops.
    pub fn new() -> Self {
        Self { kernels: prim::KERNELS.into(), ..Self::empty() }
    }

    /// A registry without even the prim operators, for a build that links only what one model calls.
    pub fn empty() -> Self {
        Self { kernels: Vec::new(), closures: Vec::new(), backends: Vec::new(), optimizer: None }
    }

    /// Adds a kernel made by [`kernel!`](crate::kernel).
    pub fn add_kernel(&mut self, kernel: Kernel) -> &mut Self {
        self.add_kernels([kernel])
    }

    /// Adds several kernels.
    pub fn add_kernels(&mut self, kernels: impl IntoIterator<Item = Kernel>) -> &mut Self {
        self.kernels.extend(kernels);
        self
    }

    /// Adds a kernel that is only known at run time, for bindings to other languages.
    #[doc(hidden)]
    pub fn add_closure(&mut self, name: &'static str, signature: &'static [Param], run: Arc<Closure>) {
        self.closures.retain(|(other, _)| *other != name);
        self.closures.push((name, run));
        self.add_kernel(Kernel::of_closure(name, signature));
    }

    pub(crate) fn closure(&self, name: &str) -> Result<&Closure> {
        let found = self.closures.iter().find(|(other, _)| *other == name);
        found.map(|(_, run)| &**run).ok_or_else(|| error!(Unsupported, "{name} belongs to another registry"))
    }

    /// Adds a backend.
    pub fn add_backend(&mut self, backend: impl Backend + 'static) -> &mut Self {
        self.backends.retain(|other| other.id() != backend.id());
        self.optimizer = backend.optimizer().or(self.optimizer);
        self.backends.push(Arc::new(backend));
        self
    }

    /// The kernel with this name, such as `aten::add.out`.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().rev().find(|kernel| kernel.name() == name)
    }

    /// pteron's own kernel with this name, even if an application's has taken its place for the file's instructions.
    #[doc(hidden)]
    pub fn standard_kernel(&self, name: &str) -> Option<Kernel> {
        self.kernels.iter().rev().find(|kernel| kernel.name() == name && kernel.is_standard()).copied()
    }

    /// The backend with this id.
    pub fn backend(&self, id: &str) -> Option<&dyn Backend> {
        self.backends().find(|backend| backend.id() == id)
    }

    /// The kernels, in the order they were added.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> + Clone {
        self.kernels.iter()
    }

    /// The backends, in the order they were added.
    pub fn backends(&self) -> impl Iterator<Item = &dyn Backend> + Clone {
        self.backends.iter().map(|backend| &**backend)
    }
}
