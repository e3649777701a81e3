//! Turns errors and panics into `PteronException`s.

use std::any::Any;

use jni::errors::ErrorPolicy;
use jni::objects::JThrowable;
use jni::{Env, JValue, jni_sig, jni_str};

pub enum Failure {
    Runtime(pteron::Error),
    Jni(jni::errors::Error),
    Closed,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<pteron::Error> for Failure {
    fn from(error: pteron::Error) -> Self {
        Self::Runtime(error)
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        Self::Jni(error)
    }
}

/// The cures that the runtime names, as a Java caller would write them.
const CURES: [(&str, &str); 1] = [("with --data (in code, `with_data`)", "with `Module.Options.addData`")];

/// How every native method ends when it fails.
pub struct Throw;

impl<T: Default> ErrorPolicy<T, Failure> for Throw {
    type Captures<'env: 'call, 'call> = ();

    fn on_error<'env: 'call, 'call>(
        env: &mut Env<'env>,
        _: &mut (),
        failure: Failure,
    ) -> jni::errors::Result<T> {
        match failure {
            Failure::Runtime(error) => {
                let message =
                    CURES.iter().fold(error.to_string(), |text, (rust, java)| text.replace(rust, java));
                throw(env, kind(&error), &message)
            }
            Failure::Jni(error) => throw(env, "INTERNAL", &format!("a JNI call failed: {error}")),
            Failure::Closed => {
                let class = jni_str!("java/lang/IllegalStateException");
                thrown(env.throw_new(class, jni_str!("the module is closed")))
            }
        }
    }

    fn on_panic<'env: 'call, 'call>(
        env: &mut Env<'env>,
        _: &mut (),
        payload: Box<dyn Any + Send>,
    ) -> jni::errors::Result<T> {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        throw(env, "INTERNAL", &format!("this is a bug in pteron: {}", text.unwrap_or("a panic")))
    }
}

/// The name of a constant of `PteronException.Kind`.
fn kind(error: &pteron::Error) -> &'static str {
    use pteron::ErrorKind::*;
    match error.kind() {
        Io => "IO",
        InvalidFile => "INVALID_FILE",
        NotFound => "NOT_FOUND",
        Unsupported => "UNSUPPORTED",
        InvalidInput => "INVALID_INPUT",
        Execution => "EXECUTION",
        Limit => "LIMIT",
        Cancelled => "CANCELLED",
        _ => "INTERNAL",
    }
}

fn throw<T: Default>(env: &mut Env, kind: &str, message: &str) -> jni::errors::Result<T> {
    // What the JVM has thrown itself, such as an OutOfMemoryError, says more.
    if env.exception_check() {
        return Ok(T::default());
    }
    let (kind, message) = (env.new_string(kind)?, env.new_string(message)?);
    let exception = env.new_object(
        jni_str!("org/pteron/PteronException"),
        jni_sig!("(Ljava/lang/String;Ljava/lang/String;)V"),
        &[JValue::Object(&kind), JValue::Object(&message)],
    )?;
    let exception = env.cast_local::<JThrowable>(exception)?;
    thrown(env.throw(exception))
}

/// The `jni` crate reports a throw that worked as the error that an exception is pending.
fn thrown<T: Default>(result: jni::errors::Result<()>) -> jni::errors::Result<T> {
    match result {
        Ok(()) | Err(jni::errors::Error::JavaException) => Ok(T::default()),
        Err(error) => Err(error),
    }
}
