//! A table of C functions as a [`Backend`].

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use pteron::{Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Result, ensure};

use crate::call::{self, Role};
use crate::library::Shared;
use crate::pointers::{self, c_string, text};
use crate::status::{Failure, PTERON_OK, pteron_status};
use crate::tables::{pteron_backend, pteron_compile_spec, pteron_init};

pub(crate) struct ForeignBackend {
    id: String,
    table: Shared<pteron_backend>,
}

impl ForeignBackend {
    /// `table` must keep to `pteron.h`: every call below rests on that.
    pub fn new(id: &str, table: pteron_backend) -> Result<Self> {
        let is_complete = table.init.is_some() && table.execute.is_some();
        ensure!(is_complete, InvalidInput, "backend \"{id}\" must have `init` and `execute`");
        let state = [table.state_size.is_some(), table.save_state.is_some(), table.restore_state.is_some()];
        ensure!(
            state == [state[0]; 3],
            InvalidInput,
            "backend \"{id}\" must have all of `state_size`, `save_state` and `restore_state`, or none"
        );
        Ok(Self { id: id.into(), table: Shared::new(table) })
    }
}

/// C gets a pointer to the first field, from which the callbacks find the rest.
#[repr(C)]
struct Init<'a> {
    public: pteron_init,
    cx: &'a InitContext<'a>,
    options: Vec<CString>,
    lent: Vec<Bytes>,
    failure: Failure,
}

unsafe extern "C" fn option(init: *mut pteron_init, key: *const c_char) -> *const c_char {
    // SAFETY: C passes back the pointer that it was given, and a string.
    let (init, key) = unsafe { (&mut *init.cast::<Init>(), text(key, "key")) };
    let Some(value) = key.ok().and_then(|key| init.cx.option(key)) else { return null() };
    init.options.push(c_string(value));
    init.options.last().map_or(null(), |value| value.as_ptr())
}

unsafe extern "C" fn named_data(
    init: *mut pteron_init,
    key: *const c_char,
    data: *mut *const u8,
    size: *mut usize,
) -> pteron_status {
    // SAFETY: as in `option`.
    let (init, key) = unsafe { (&mut *init.cast::<Init>(), text(key, "key")) };
    init.failure.record(key.and_then(|key| {
        ensure!(!data.is_null() && !size.is_null(), InvalidInput, "`data` or `size` is NULL");
        let bytes = init.cx.named_data(key)?;
        // SAFETY: C gave room for both.
        unsafe { (*data, *size) = (bytes.as_ptr(), bytes.len()) };
        init.lent.push(bytes);
        Ok(())
    }))
}

unsafe extern "C" fn fail(
    init: *mut pteron_init,
    status: pteron_status,
    message: *const c_char,
) -> pteron_status {
    // SAFETY: as in `option`.
    unsafe { (*init.cast::<Init>()).failure.describe(status, message) }
}

impl Backend for ForeignBackend {
    fn id(&self) -> &str {
        &self.id
    }

    fn init(
        &self,
        cx: &mut InitContext,
        processed: Bytes,
        specs: &[CompileSpec],
    ) -> Result<Box<dyn Delegate>> {
        let keys: Vec<CString> = specs.iter().map(|spec| c_string(&spec.key)).collect();
        let describe = |(key, CompileSpec { value, .. }): (&CString, &CompileSpec)| pteron_compile_spec {
            key: key.as_ptr(),
            value: value.as_ptr(),
            size: value.len(),
        };
        let specs: Vec<_> = keys.iter().zip(specs).map(describe).collect();
        let public = pteron_init {
            processed: processed.as_ptr(),
            processed_size: processed.len(),
            specs: specs.as_ptr(),
            spec_count: specs.len(),
            delegate: null_mut(),
            input_count: usize::MAX,
            option,
            named_data,
            fail,
        };
        let mut init =
            Init { public, cx, options: Vec::new(), lent: vec![processed], failure: Failure::default() };
        let table = self.table.get();
        let function = table.init.ok_or_else(|| pointers::null("init"))?;
        // SAFETY: the table keeps to `pteron.h`, and all that `init` points to outlives the call.
        let status = unsafe { function(table.user, (&raw mut init).cast()) };
        init.failure.into_result(status)?;
        let (handle, input_count) = (Shared::new(init.public.delegate), init.public.input_count);
        let delegate = ForeignDelegate { table: self.table, handle, input_count, _lent: init.lent };
        ensure!(input_count != usize::MAX, "the backend's `init` must set `input_count`");
        Ok(Box::new(delegate))
    }
}

struct ForeignDelegate {
    table: Shared<pteron_backend>,
    handle: Shared<*mut c_void>,
    input_count: usize,
    /// What C may read until `destroy`.
    _lent: Vec<Bytes>,
}

fn check(status: pteron_status, function: &str) -> Result<()> {
    Failure::default()
        .into_result(status)
        .map_err(|error| error.within(format_args!("a delegate's `{function}`")))
}

impl Delegate for ForeignDelegate {
    fn input_count(&self) -> usize {
        self.input_count
    }

    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()> {
        let execute = self.table.get().execute.ok_or_else(|| pointers::null("execute"))?;
        let role = |args: &Args, index| Role::of_delegate(args, index, self.input_count);
        // SAFETY: the handle is from this table's `init`, and has not been destroyed.
        call::invoke(cx, args, role, |call| unsafe { execute(self.handle.get(), call) })
    }

    fn save_state(&self) -> Result<Vec<u8>> {
        let (table, mut state) = (self.table.get(), Vec::new());
        if let (Some(size), Some(save)) = (table.state_size, table.save_state) {
            // SAFETY: as in `execute`.
            let size = unsafe { size(self.handle.get()) };
            state.try_reserve_exact(size)?;
            state.resize(size, 0);
            // SAFETY: as in `execute`, and there is the room that it asked for.
            check(unsafe { save(self.handle.get(), state.as_mut_ptr()) }, "save_state")?;
        }
        Ok(state)
    }

    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        let Some(restore) = self.table.get().restore_state else { return Ok(()) };
        // SAFETY: as in `execute`.
        check(unsafe { restore(self.handle.get(), state.as_ptr(), state.len()) }, "restore_state")
    }

    fn reset(&mut self) -> Result<()> {
        // SAFETY: as in `execute`.
        check(self.table.get().reset.map_or(PTERON_OK, |reset| unsafe { reset(self.handle.get()) }), "reset")
    }
}

impl Drop for ForeignDelegate {
    fn drop(&mut self) {
        if let Some(destroy) = self.table.get().destroy {
            // SAFETY: as in `execute`, and this is the handle's last use.
            unsafe { destroy(self.handle.get()) }
        }
    }
}
