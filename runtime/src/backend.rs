//! The traits through which a backend takes over a lowered submodule.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::any::Any;

use crate::load::{self, Budget};
use crate::{Args, Bytes, Context, Method, Options, Program, Result, ensure};

/// Turns the payloads that one partitioner wrote into something that runs.
pub trait Backend: Send + Sync {
    /// The id that the exporter wrote: the name of the Python `BackendDetails` class.
    fn id(&self) -> &str;

    /// Prepares one lowered submodule, when its method is loaded. `processed` comes from the file: check it.
    fn init(
        &self,
        cx: &mut InitContext,
        processed: Bytes,
        specs: &[CompileSpec],
    ) -> Result<Box<dyn Delegate>>;

    /// What rewrites each method that is loaded with this backend registered.
    #[doc(hidden)]
    fn optimizer(&self) -> Option<&'static dyn crate::plan::Optimizer> {
        None
    }
}

/// One lowered submodule, ready to run.
pub trait Delegate: Any + Send {
    /// How many of a call's arguments are inputs. The rest are outputs; the file does not say where they start.
    fn input_count(&self) -> usize;

    /// Reads the inputs, and resizes and writes the outputs.
    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()>;

    /// What the delegate remembers between runs, for [`Method::snapshot`]. By default nothing.
    fn save_state(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Goes back to a state that [`save_state`](Self::save_state) gave.
    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        let _ = state;
        Ok(())
    }

    /// Whether the calls in the method's last run may have changed the delegate's state. It is asked if that failed.
    #[doc(hidden)]
    fn wrote_state(&self) -> bool {
        !self.save_state().is_ok_and(|state| state.is_empty())
    }

    /// Goes back to the state after loading.
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A setting that was given to the partitioner at export.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompileSpec {
    /// The setting's name.
    pub key: String,
    /// Its value.
    pub value: Bytes,
}

impl CompileSpec {
    /// A setting, for a backend's own tests or for a tool.
    pub fn new(key: impl Into<String>, value: Bytes) -> Self {
        Self { key: key.into(), value }
    }
}

/// What a backend can use while it prepares a delegate.
pub struct InitContext<'a> {
    pub(crate) program: &'a Program,
    pub(crate) options: &'a Options,
    pub(crate) budget: &'a Budget,
    pub(crate) depth: usize,
    /// The id of the backend that is at work.
    pub(crate) backend: &'a str,
}

impl InitContext<'_> {
    /// The options that the method is being loaded with.
    pub fn options(&self) -> &Options {
        self.options
    }

    /// The value that the application set for this backend under `key`, for this load.
    pub fn option(&self, key: &str) -> Option<&str> {
        let mut options = self.options.backend_options.iter();
        options.rfind(|[backend, name, _]| backend == self.backend && name == key).map(|[.., value]| &**value)
    }

    /// The bytes stored under `key`, in the program or one of its data files.
    pub fn named_data(&self, key: &str) -> Result<Bytes> {
        Ok(self.program.data_entry(key)?.bytes.clone())
    }

    /// Loads a method of a program that is nested in this one, and that sees this one's named data.
    pub fn load_nested(&mut self, program: Bytes, method: &str) -> Result<Method> {
        let limit = self.options.limits.max_nesting;
        ensure!(self.depth < limit, Limit, "programs are nested more than {limit} deep; raise `max_nesting`");
        let number = self.budget.charge_nested_program()?;
        let program = &self.program.nested(program)?;
        let cx = &mut InitContext { program, depth: self.depth + 1, ..*self };
        let mut method = load::load(cx, method, None, false)?;
        // A delegate that runs it by itself must not get the random numbers of its siblings.
        method.interpreter.resources.seed ^= crate::context::mix(number);
        Ok(method)
    }
}
