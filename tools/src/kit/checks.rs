//! What a backend must do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pteron::{Method, Result, ValueInfo, ensure};

use super::probe::{DAMAGES, Tamper};
use super::values::{FIRST, Inputs, Outputs, SECOND};
use super::{BackendTest, Outcome};

type Check = fn(&BackendTest) -> Result<Outcome>;

pub(super) const ALL: [(&str, Check); 9] = [
    ("runs", runs),
    ("matches the reference", matches_reference),
    ("writes all of its outputs", writes_outputs),
    ("leaves its inputs alone", leaves_inputs),
    ("keeps instances apart", keeps_instances_apart),
    ("runs on several threads", runs_on_threads),
    ("resets, saves and restores", follows_state),
    ("takes smaller shapes", takes_smaller_shapes),
    ("survives damaged payloads", survives_damage),
];

fn load(test: &BackendTest) -> Result<Method> {
    test.load(1, Tamper::Nothing)
}

/// Two, so that state shows.
fn two_runs(method: &mut Method) -> Result<[Outputs; 2]> {
    Ok([FIRST.run(method)?, SECOND.run(method)?])
}

fn agree(test: &BackendTest, found: &[Outputs], expected: &[Outputs]) -> Result<()> {
    found.iter().zip(expected).try_for_each(|(found, expected)| found.agree_with(expected, test.tolerance))
}

fn runs(test: &BackendTest) -> Result<Outcome> {
    let calls = Arc::new(AtomicUsize::new(0));
    two_runs(&mut test.load(1, Tamper::CountCalls(Arc::clone(&calls)))?)?;
    let was_called = calls.load(Ordering::Relaxed) > 0;
    ensure!(
        was_called,
        InvalidInput,
        "`{}` never calls it; give a program that was lowered to it",
        test.method
    );
    Ok(Outcome::Passed)
}

fn matches_reference(test: &BackendTest) -> Result<Outcome> {
    let Some(reference) = test.load_reference() else {
        return Ok(Outcome::Skipped("no reference was given"));
    };
    agree(test, &two_runs(&mut load(test)?)?, &two_runs(&mut reference?)?)?;
    Ok(Outcome::Passed)
}

fn writes_outputs(test: &BackendTest) -> Result<Outcome> {
    let [zeros, ones] = [0, 0xFF].map(|byte| two_runs(&mut test.load(1, Tamper::FillOutputs(byte))?));
    ensure!(
        zeros? == ones?,
        "the results depend on what the outputs held before; write every element, and read none"
    );
    Ok(Outcome::Passed)
}

fn leaves_inputs(test: &BackendTest) -> Result<Outcome> {
    two_runs(&mut test.load(1, Tamper::WatchInputs)?)?;
    Ok(Outcome::Passed)
}

fn keeps_instances_apart(test: &BackendTest) -> Result<Outcome> {
    let alone = two_runs(&mut load(test)?)?;
    let (mut one, mut other) = (load(test)?, load(test)?);
    SECOND.run(&mut other)?;
    let first = FIRST.run(&mut one)?;
    FIRST.run(&mut other)?;
    drop(other);
    let is_same = [first, SECOND.run(&mut one)?] == alone;
    ensure!(is_same, "one instance changes another's results; keep state in the delegate, not in a global");
    Ok(Outcome::Passed)
}

fn runs_on_threads(test: &BackendTest) -> Result<Outcome> {
    let alone = two_runs(&mut load(test)?)?;
    let work = |threads| {
        (0..8).try_for_each(|_| agree(test, &two_runs(&mut test.load(threads, Tamper::Nothing)?)?, &alone))
    };
    std::thread::scope(|scope| {
        let workers = [1, 1, 2, 3].map(|threads| scope.spawn(move || work(threads)));
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    Ok(Outcome::Passed)
}

fn follows_state(test: &BackendTest) -> Result<Outcome> {
    let (mut method, mut fresh) = (load(test)?, load(test)?);
    let first = FIRST.run(&mut method)?;
    let snapshot = method.snapshot()?;
    let second = SECOND.run(&mut method)?;
    for method in [&mut method, &mut fresh] {
        method.restore(&snapshot)?;
        ensure!(
            SECOND.run(method)? == second,
            "a restored snapshot gives other results; save and restore all state"
        );
    }
    method.reset()?;
    ensure!(FIRST.run(&mut method)? == first, "a run after `reset` differs from the first; reset all state");
    Ok(Outcome::Passed)
}

/// A file does not say which axes are dynamic, so a backend may refuse some of these shapes, but not all.
fn takes_smaller_shapes(test: &BackendTest) -> Result<Outcome> {
    let meta = test.program.meta(&test.method)?;
    let bounds = meta.inputs().iter().flat_map(|info| match info {
        ValueInfo::Tensor(info) if info.is_dynamic() => info.shape(),
        _ => &[],
    });
    let (mut outcome, mut is_taken) = (Ok(Outcome::Skipped("no input is dynamic")), false);
    for &bound in BTreeSet::from_iter(bounds.filter(|&&bound| bound > 1)) {
        let (smaller, mut method) = (Inputs { halved: Some(bound), ..FIRST }, load(test)?);
        let found = smaller.run(&mut method);
        let after =
            SECOND.run(&mut method).map_err(|why| why.within(format_args!("after a smaller shape")))?;
        match (found, test.load_reference().transpose()?) {
            (Err(error), _) if !is_taken => outcome = Err(error),
            (Err(_), _) => {}
            (Ok(found), reference) => {
                if let Some(mut reference) = reference
                    && let Ok(expected) = smaller.run(&mut reference)
                {
                    agree(test, &[found, after], &[expected, SECOND.run(&mut reference)?])?;
                }
                (outcome, is_taken) = (Ok(Outcome::Passed), true);
            }
        }
    }
    outcome
}

/// An error is as good as a result here. What fails is a panic, or in C a crash.
fn survives_damage(test: &BackendTest) -> Result<Outcome> {
    for way in 0..DAMAGES {
        _ = test.load(1, Tamper::Damage(way)).and_then(|mut method| FIRST.run(&mut method));
    }
    FIRST.run(&mut load(test)?).map_err(|why| why.within(format_args!("after damaged payloads")))?;
    Ok(Outcome::Passed)
}
