//! The native methods of `org.pteron.NativeModule`, which is all that the Java classes in `../java` call.

mod direct;
mod errors;
mod exports;
mod module;
mod training;
mod wire;
