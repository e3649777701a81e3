//! Checks a call's arguments against its kernel's signature.

use alloc::vec::Vec;

use crate::plan::{Arg, Operand, Plan};
use crate::{Kernel, Param, ParamKind, Result, Scalar, bail, error, table};

/// Pairs each operand with its parameter.
#[inline(never)]
pub(super) fn bind(kernel: &Kernel, operands: Vec<Operand>, plan: &mut Plan) -> Result<Vec<Arg>> {
    let (name, params) = (kernel.name(), kernel.signature());
    // Most calls end with one more entry, which repeats the results. It must not stand in for a parameter.
    let repeats =
        matches!(operands[..], [.., Operand::Tensor(result), Operand::Tensor(last)] if result == last);
    let given = operands.len() - usize::from(repeats || operands.len() > params.len());
    let missing =
        kernel.newest.get(..params.len().wrapping_sub(given)).filter(|missing| !missing.contains(&0));
    let Some(missing) = missing else {
        bail!(InvalidFile, "it has {given} arguments, but the kernel for {name} takes {}", params.len());
    };
    let mut operands = operands.into_iter();
    let bind_one = |(position, param): (usize, &Param)| {
        let operand = if missing.contains(&(position as u8)) { None } else { operands.next() };
        let operand = operand.unwrap_or(Operand::None);
        let found = operand.kind();
        let operand = adapt(*param, operand, plan).ok_or_else(|| {
            error!(
                InvalidFile,
                "argument {position} is {found}, but the kernel for {name} takes {:?}", param.kind
            )
        })?;
        Ok(Arg { operand, access: param.kind.access() })
    };
    table::collect(params.iter().enumerate().map(bind_one))
}

/// The operand in the form that the parameter reads, if PyTorch would accept it.
fn adapt(param: Param, operand: Operand, plan: &mut Plan) -> Option<Operand> {
    use ParamKind as Kind;
    let is_empty = match &operand {
        Operand::Ints(list) => plan.int_lists[*list].is_empty(),
        Operand::Doubles(items) => items.is_empty(),
        Operand::Bools(items) => items.is_empty(),
        Operand::Tensors(slots) => slots.is_empty(),
        _ => false,
    };
    Some(match (param.kind, operand) {
        (Kind::Ignored, _) => Operand::None,
        (_, Operand::None) if param.optional => Operand::None,
        (Kind::Tensor | Kind::TensorMut | Kind::InPlace, tensor @ Operand::Tensor(_)) => tensor,
        (Kind::OptionalTensorList, list @ Operand::Tensors(_)) => list,
        (Kind::TensorList | Kind::TensorListMut, Operand::Tensors(slots)) if !slots.contains(&None) => {
            Operand::Tensors(slots)
        }
        (
            Kind::Scalar | Kind::ScalarOut | Kind::Int | Kind::Double | Kind::Bool | Kind::DType,
            scalar @ Operand::Scalar(_),
        ) => scalar,
        // An input that is None.
        (_, Operand::Scalar(scalar)) if param.optional && plan.scalars[scalar].is_none() => {
            Operand::Scalar(scalar)
        }
        (Kind::Text, same @ Operand::Text(_))
        | (Kind::Ints, same @ Operand::Ints(_))
        | (Kind::Doubles, same @ Operand::Doubles(_))
        | (Kind::Bools, same @ Operand::Bools(_)) => same,
        // Python lets one number stand for a list, and whole numbers for floats; an empty list has no type.
        (Kind::Ints, Operand::Scalar(scalar)) => plan.add_int_list([scalar].into()),
        (Kind::Doubles, Operand::Ints(list)) => {
            let mut items = plan.int_lists[list].iter().map(|&scalar| plan.scalars[scalar]);
            let doubles = items.clone().map(|item| item.map_or(0.0, Scalar::to_f64)).collect();
            items.all(|item| item.is_some()).then_some(Operand::Doubles(doubles))?
        }
        (Kind::Ints, _) if is_empty => plan.add_int_list([].into()),
        (Kind::Doubles, _) if is_empty => Operand::Doubles([].into()),
        (Kind::Bools, _) if is_empty => Operand::Bools([].into()),
        (Kind::TensorList | Kind::OptionalTensorList | Kind::TensorListMut, _) if is_empty => {
            Operand::Tensors([].into())
        }
        _ => return None,
    })
}
