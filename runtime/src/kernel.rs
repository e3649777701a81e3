//! An operator is one declaration: a name, and a function whose parameter types are its signature.

use core::fmt;

use crate::{Args, Context, Param, Parameter, Result};

/// An operator's implementation, made by [`kernel!`](crate::kernel).
#[derive(Clone, Copy)]
pub struct Kernel {
    name: &'static str,
    signature: &'static [Param],
    /// A set of the bits below.
    properties: u8,
    /// The positions of the parameters that older releases lacked, the newest first. 0 is none.
    pub(crate) newest: [u8; 2],
    /// `None` for a closure, which the registry holds.
    run: Option<fn(&mut Context, &mut Args) -> Result<()>>,
}

const STANDARD: u8 = 1;
const RANDOM: u8 = 1 << 1;
const COSTLY: u8 = 1 << 2;
const LAYOUT_DEPENDENT: u8 = 1 << 3;
const BLIND_TO_ZERO_SIGNS: u8 = 1 << 4;

/// Makes the method that declares a property, and the one that asks for it.
macro_rules! properties {
    ($($(#[$doc:meta])+ $declare:ident, $ask:ident, $bit:ident;)+) => {$(
        $(#[$doc])+
        #[doc(hidden)]
        pub const fn $declare(self) -> Self {
            Self { properties: self.properties | $bit, ..self }
        }

        #[doc(hidden)]
        pub const fn $ask(&self) -> bool {
            self.properties & $bit != 0
        }
    )+};
}

impl Kernel {
    #[doc(hidden)]
    pub const fn of<F: KernelFn<P>, P>(
        name: &'static str,
        _function: &F,
        run: fn(&mut Context, &mut Args) -> Result<()>,
    ) -> Self {
        Self { name, signature: F::SIGNATURE, properties: 0, newest: [0; 2], run: Some(run) }
    }

    pub(crate) fn of_closure(name: &'static str, signature: &'static [Param]) -> Self {
        Self { name, signature, properties: 0, newest: [0; 2], run: None }
    }

    #[doc(hidden)]
    #[inline]
    pub fn run(&self, cx: &mut Context, args: &mut Args) -> Result<()> {
        match self.run {
            Some(run) => run(cx, args),
            None => cx.resources.registry.closure(self.name)?(cx, args),
        }
    }

    properties! {
        /// Vouches that the kernel means what PyTorch means by its name, so an optimiser may replace it, and that it
        /// declares each of the next three properties that it has.
        standard, is_standard, STANDARD;
        /// It can draw from the random sequence, so a call may be neither dropped, shared nor run at load.
        random, is_random, RANDOM;
        /// With some arguments its work is far more than linear in the bytes that it reads and writes. It must not
        /// run at load, or a small file could buy much time.
        costly, is_costly, COSTLY;
        /// With some arguments a row-major copy of an operand gives another result, beyond rounding, or is refused.
        layout_dependent, is_layout_dependent, LAYOUT_DEPENDENT;
        /// No bit of a result depends on the sign of a zero in a tensor. Leaving this out is safe: it only keeps
        /// the optimiser from rewrites before the call.
        blind_to_zero_signs, is_blind_to_zero_signs, BLIND_TO_ZERO_SIGNS;
    }

    /// Names the parameters that older releases lacked, the newest first. A call that is short by so many gives them None.
    #[doc(hidden)]
    pub const fn added(self, newest: u8, before: u8) -> Self {
        Self { newest: [newest, before], ..self }
    }

    /// The operator's name and overload, such as `aten::add.out`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The parameters, in the order of the operator's schema.
    pub const fn signature(&self) -> &'static [Param] {
        self.signature
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Declares a [`Kernel`] from an operator's name and a function. It can initialise a constant.
///
/// The function takes a [`Context`], then one [`Parameter`] for each of the schema's, outputs included. The
/// loader checks every call against those types.
///
/// ```
/// use pteron_runtime::{Context, Kernel, Result, Tensor, TensorMut, kernel};
///
/// fn scale(_: &mut Context, x: Tensor, factor: f64, mut out: TensorMut) -> Result<()> {
///     out.resize(x.shape())?;
///     for (y, x) in out.as_mut_slice::<f32>()?.iter_mut().zip(x.as_slice::<f32>()?) {
///         *y = x * factor as f32;
///     }
///     Ok(())
/// }
///
/// const SCALE: Kernel = kernel!("mine::scale.out", scale);
/// assert_eq!(SCALE.signature().len(), 3);
/// ```
#[macro_export]
macro_rules! kernel {
    ($name:expr, $function:expr $(,)?) => {
        $crate::Kernel::of($name, &$function, |cx, args| $crate::KernelFn::invoke(&$function, cx, args))
    };
}

/// A function that [`kernel!`](crate::kernel) accepts. `P` is the tuple of its parameter types.
pub trait KernelFn<P> {
    #[doc(hidden)]
    const SIGNATURE: &'static [Param];

    #[doc(hidden)]
    fn invoke(&self, cx: &mut Context, args: &mut Args) -> Result<()>;
}

macro_rules! kernel_fns {
    ([$($P:ident $i:literal)*]) => {};
    ([$($P:ident $i:literal)*] $Next:ident $next:literal $($rest:tt)*) => {
        kernel_fns!(@impl $($P $i)* $Next $next);
        kernel_fns!([$($P $i)* $Next $next] $($rest)*);
    };
    (@impl $($P:ident $i:literal)*) => {
        // The first bound infers the parameter types; the second lets them borrow from the arguments.
        impl<Function, $($P: Parameter),*> KernelFn<($($P,)*)> for Function
        where
            Function: Fn(&mut Context, $($P),*) -> Result<()>,
            Function: for<'a> Fn(&mut Context, $($P::Borrowed<'a>),*) -> Result<()>,
        {
            const SIGNATURE: &'static [Param] = &[$($P::PARAM),*];

            #[inline]
            #[allow(non_snake_case, clippy::too_many_arguments)]
            fn invoke(&self, cx: &mut Context, args: &mut Args) -> Result<()> {
                // Picks the second bound, which a direct call could not tell from the first.
                #[inline(always)]
                fn call<$($P),*>(
                    function: impl Fn(&mut Context, $($P),*) -> Result<()>,
                    cx: &mut Context,
                    $($P: $P),*
                ) -> Result<()> {
                    function(cx, $($P),*)
                }
                call(self, cx, $($P::take(args, $i)?),*)
            }
        }
    };
}

kernel_fns!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15 Q 16 R 17 S 18 T 19);
