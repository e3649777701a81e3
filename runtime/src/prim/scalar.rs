//! Python's arithmetic on scalars.

use core::cmp::Ordering;

use crate::{Result, Scalar, ensure, error};

/// An integer if both operands are, and otherwise a float.
pub(super) fn arithmetic(
    a: Scalar,
    symbol: &str,
    b: Scalar,
    on_ints: fn(i64, i64) -> Option<i64>,
    on_floats: fn(f64, f64) -> f64,
) -> Result<Scalar> {
    if matches!(a, Scalar::Double(_)) || matches!(b, Scalar::Double(_)) {
        return Ok(Scalar::Double(on_floats(a.to_f64(), b.to_f64())));
    }
    let (a, b) = (a.to_i64(), b.to_i64());
    let why = if b == 0 { "divides by zero" } else { "overflows" };
    on_ints(a, b).map(Scalar::Int).ok_or_else(|| error!("{a} {symbol} {b} {why}"))
}

pub(super) fn floor_divide(a: Scalar, b: Scalar) -> Result<Scalar> {
    let on_ints = |a: i64, b: i64| Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    let on_floats =
        |a: f64, b: f64| if b == 0.0 { a / b } else { libm::round((a - float_remainder(a, b)) / b) };
    arithmetic(a, "//", b, on_ints, on_floats)
}

/// Takes the sign of the divisor, as Python's does. ExecuTorch takes the dividend's.
pub(super) fn remainder(a: Scalar, b: Scalar) -> Result<Scalar> {
    let on_ints = |a: i64, b: i64| {
        let rest = (b != 0).then(|| a.wrapping_rem(b))?;
        Some(if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
    };
    arithmetic(a, "%", b, on_ints, float_remainder)
}

fn float_remainder(a: f64, b: f64) -> f64 {
    let rest = libm::fmod(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
}

pub(super) fn compare(a: Scalar, b: Scalar, holds: fn(Ordering) -> bool) -> Scalar {
    let order = match (a, b) {
        (Scalar::Double(_), _) | (_, Scalar::Double(_)) => a.to_f64().partial_cmp(&b.to_f64()),
        _ => Some(a.to_i64().cmp(&b.to_i64())),
    };
    Scalar::Bool(order.is_some_and(holds))
}

pub(super) fn to_int(value: Scalar, round: fn(f64) -> f64) -> Result<Scalar> {
    let Scalar::Double(float) = value else { return Ok(Scalar::Int(value.to_i64())) };
    ensure!((i64::MIN as f64..i64::MAX as f64).contains(&float), "{value} does not fit in an integer");
    Ok(Scalar::Int(round(float) as i64))
}

pub(super) fn select(condition: Scalar, when_true: Scalar, when_false: Scalar) -> Scalar {
    if condition.to_f64() != 0.0 { when_true } else { when_false }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Scalar::{Double, Int};

    #[test]
    fn division_follows_python() {
        for (a, b, quotient, rest) in [(-7, 2, -4, 1), (7, -2, -4, -1), (-7, -2, 3, -1), (6, -2, -3, 0)] {
            assert_eq!(floor_divide(Int(a), Int(b)).unwrap(), Int(quotient));
            assert_eq!(remainder(Int(a), Int(b)).unwrap(), Int(rest));
            assert_eq!(floor_divide(Double(a as f64), Int(b)).unwrap(), Double(quotient as f64));
        }
        assert_eq!(floor_divide(Double(1.0), Double(0.1)).unwrap(), Double(9.0));
        assert_eq!(remainder(Int(i64::MIN), Int(-1)).unwrap(), Int(0));
    }

    #[test]
    fn impossible_results_are_errors() {
        assert_eq!(alloc::format!("{}", remainder(Int(3), Int(0)).unwrap_err()), "3 % 0 divides by zero");
        assert!(floor_divide(Int(i64::MIN), Int(-1)).is_err());
        assert!(to_int(Double(f64::NAN), libm::ceil).is_err());
        assert_eq!(to_int(Double(2.5), libm::rint).unwrap(), Int(2));
    }
}
