//! The native methods of `org.pteron.NativeModule` and `NativeTask`, which are all that the Java classes in `../java` call.

mod direct;
mod errors;
mod exports;
mod module;
#[cfg(feature = "tasks")]
mod tasks;
mod training;
mod wire;
