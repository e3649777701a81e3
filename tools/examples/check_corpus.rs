//! Checks that rewriting, splitting and lowering keep the results of every program in a folder, bit for bit.
//!
//! `cargo run -p pteron-tools --example check_corpus -- CORPUS [PATTERN [REWRITTEN]]`
//!
//! A case is `NAME.pte` with `NAME.case`: a safetensors file in which `in.C.P` is input P of call C, and whose
//! metadata has `method` and perhaps `data`. Only paths that contain PATTERN are checked. The rewritten programs
//! are saved under REWRITTEN, beside copies of their cases, for other runtimes to try.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pteron::{DType, DimOrder, Options, Scalar, Tensor, Value, ValueInfo};
use pteron_tools::model::{Instruction, Method, Program};
use pteron_tools::verify::{Runnable, verify};
use pteron_tools::{lower, split};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Case<'a> {
    method: String,
    data: Option<PathBuf>,
    tensors: SafeTensors<'a>,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let root = Path::new(arguments.first().ok_or("usage: check_corpus CORPUS [PATTERN [REWRITTEN]]")?);
    let (mut paths, mut tally) = (Vec::new(), BTreeMap::<&str, [usize; 2]>::new());
    find_cases(root, &mut paths)?;
    paths.retain(|path| arguments.get(1).is_none_or(|pattern| path.to_string_lossy().contains(pattern)));
    paths.sort();
    for (seed, path) in paths.iter().enumerate() {
        let copy =
            arguments.get(2).map(|folder| Path::new(folder).join(path.strip_prefix(root).unwrap_or(path)));
        check(path, copy.as_deref(), seed as u64, &mut |name, result| {
            tally.entry(name).or_default()[usize::from(result.is_err())] += 1;
            result.unwrap_or_else(|why| println!("FAIL {name} {}: {why}", path.display()));
        })?;
    }
    tally
        .iter()
        .for_each(|(name, [passed, failed])| println!("{name:16} {passed:6} passed {failed:6} failed"));
    let passes = !tally.is_empty() && tally.values().all(|[_, failed]| *failed == 0);
    if passes { Ok(()) } else { Err("some checks failed, or there were no cases".into()) }
}

fn find_cases(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => find_cases(&path, found)?,
            path => {
                found.extend(path.extension().is_some_and(|extension| extension == "case").then_some(path))
            }
        }
    }
    Ok(())
}

fn check(
    path: &Path,
    copy: Option<&Path>,
    seed: u64,
    report: &mut dyn FnMut(&'static str, Result<()>),
) -> Result<()> {
    let (case_file, file) = (fs::read(path)?, fs::read(path.with_extension("pte"))?);
    let metadata = SafeTensors::read_metadata(&case_file)?.1.metadata().clone().unwrap_or_default();
    let (method, data) =
        (metadata.get("method").ok_or("a case names no method")?.clone(), metadata.get("data"));
    let data = data.map(|name| path.with_file_name(name));
    let case = Case { method, data, tensors: SafeTensors::deserialize(&case_file)? };
    let program = Program::read(file.clone())?;
    if let Some(copy) = copy {
        fs::create_dir_all(copy.with_file_name(""))?;
        fs::write(copy.with_extension("pte"), program.to_bytes()?)?;
        fs::write(copy, &case_file)?;
        if let Some(data) = &case.data {
            fs::write(copy.with_file_name(data.file_name().unwrap_or_default()), fs::read(data)?)?;
        }
    }
    let expected = match case.run(file.clone()) {
        Ok(expected) => expected,
        Err(why) => {
            report("original", Err(why));
            return Ok(());
        }
    };
    let same = |program: pteron::Result<Program>| -> Result<()> {
        let file = program?.to_bytes()?;
        if let Some(violation) = verify(file.clone(), &Runnable::default()).first() {
            return Err(violation.to_string().into());
        }
        if case.run(file)? == expected { Ok(()) } else { Err("the results differ".into()) }
    };
    report("rewritten", same(Ok(program.clone())));
    for id in ["backend_demo", "ExecutorBackend"] {
        let lowered = lower::lower(&program, lower::built_in(id)?, &[]);
        if !lowered.as_ref().is_ok_and(|lowered| lowered.calls == 0) {
            report(id, same(lowered.map(|lowered| lowered.program)));
        }
    }
    let method = program.method(&case.method)?;
    if method.instructions.len() < 2
        || method.instructions.iter().any(|i| matches!(i, Instruction::JumpFalse { .. }))
    {
        return Ok(());
    }
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..3 {
        let mut cuts = random.choose_multiple(1..method.instructions.len(), random.clone().usize(1..5));
        cuts.sort_unstable();
        let top = split::split_at(&program, &case.method, &cuts).and_then(|split| split.top_level());
        report("split", same(top).map_err(|why| format!("at {cuts:?}: {why}").into()));
    }
    if let Some(split) = interleaved(&program, method, &mut random) {
        report("split by tags", same(split.top_level()));
    }
    Ok(())
}

/// Gives random instructions the tag of another stage, wherever the splitter accepts that.
fn interleaved(program: &Program, method: &Method, random: &mut fastrand::Rng) -> Option<split::Split> {
    const ORDER: [&str; 3] = ["a", "b", "c"];
    let count = method.instructions.len();
    let mut tags: Vec<_> = (0..count).map(|at| Some(ORDER[at * ORDER.len() / count])).collect();
    let attempts = (0..12).filter_map(|_| {
        let at = random.usize(..count);
        let old = std::mem::replace(&mut tags[at], random.choice(ORDER));
        split::split_by_tags(program, &method.name, &ORDER, &tags).inspect_err(|_| tags[at] = old).ok()
    });
    attempts.last()
}

impl Case<'_> {
    /// Every output of every call, as its description and its row-major bytes.
    fn run(&self, file: Vec<u8>) -> Result<Vec<(String, Vec<u8>)>> {
        let program =
            self.data.iter().try_fold(pteron::Program::from_bytes(file)?, pteron::Program::with_data)?;
        let mut method = program.method_with(&self.method, &Options::new().optimize(false).threads(1))?;
        let (meta, mut results) = (method.meta().clone(), Vec::new());
        let calls = self.tensors.names().into_iter().filter_map(|name| name.split('.').nth(1)?.parse().ok());
        for call in 0..=calls.max().unwrap_or(0usize) {
            let views = Vec::from_iter(
                (0..meta.inputs().len()).map(|p| self.tensors.tensor(&format!("in.{call}.{p}")).ok()),
            );
            let inputs = meta.inputs().iter().zip(&views).map(|(info, view)| input(info, view.as_ref()));
            for output in method.run(&inputs.collect::<Result<Vec<_>>>()?)? {
                let mut bytes = Vec::new();
                if let Value::Tensor(tensor) = output {
                    bytes.resize(tensor.bytes().len(), 0);
                    tensor.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
                }
                results.push((output.to_string(), bytes));
            }
        }
        Ok(results)
    }
}

fn input<'a>(info: &'a ValueInfo, view: Option<&'a TensorView<'a>>) -> Result<Value<'a>> {
    Ok(match (info, view) {
        (ValueInfo::Tensor(info), Some(view)) => {
            Tensor::from_bytes(view.data(), info.dtype(), view.shape())?.into()
        }
        (ValueInfo::Scalar(stored), _) => (*stored).into(),
        (ValueInfo::Text(text), _) => Value::Text(text),
        (_, Some(view)) if view.dtype() == Dtype::I64 && view.data().len() == DType::I64.size() => {
            Scalar::Int(i64::from_le_bytes(view.data().try_into()?)).into()
        }
        _ => Value::None,
    })
}
