//! Reads direct buffers in place.
#![allow(unsafe_code)]

use jni::Env;
use jni::objects::{JByteBuffer, JObject};
use jni::refs::Global;

use crate::errors::Result;

/// The whole of a direct `java.nio.Buffer`, which is kept from the garbage collector.
pub struct Direct {
    _buffer: Global<JObject<'static>>,
    start: *const u8,
    len: usize,
}

// SAFETY: the memory is only read, and a global reference may be dropped on any thread.
unsafe impl Send for Direct {}
// SAFETY: as above.
unsafe impl Sync for Direct {}

impl Direct {
    /// Holds `buffer`, whose elements have `element_size` bytes: only Java knows that without a look-up.
    pub fn new(env: &mut Env, buffer: &JObject, element_size: usize) -> Result<Self> {
        // SAFETY: the cast is only used for two JNI functions that take any object, and that fail unless it is a
        // direct buffer of some element type.
        let any = unsafe { env.as_cast_unchecked::<JByteBuffer>(buffer) };
        let len = env.get_direct_buffer_capacity(&any)? * element_size;
        let start =
            if len == 0 { std::ptr::dangling() } else { env.get_direct_buffer_address(&any)?.cast_const() };
        Ok(Self { _buffer: env.new_global_ref(buffer)?, start, len })
    }
}

impl pteron::Source for Direct {
    fn bytes(&self) -> &[u8] {
        // SAFETY: a direct buffer's memory does not move, and lasts as long as the buffer. The Java API tells
        // callers not to write to it while it is in use.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}
