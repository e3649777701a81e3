//! The kit passes a sound backend, and each of its checks catches the fault that it is for.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::ThreadId;

use pteron::{Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Program, Result, ensure};
use pteron_tools::kit::{BackendTest, Outcome};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    WrongAnswer,
    SkipsAnElement,
    GlobalState,
    OneThreadOnly(ThreadId),
    ForgetsState,
    NeverResizes,
    TrustsThePayload,
}

/// Computes exp(sin(x)), as the example's payload asks.
struct Faulty(Fault);

struct Instance(Fault, u32);

static CALLS: AtomicU32 = AtomicU32::new(0);

impl Backend for Faulty {
    fn id(&self) -> &str {
        "ChainBackend"
    }

    fn init(&self, _: &mut InitContext, processed: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
        let is_whole =
            if self.0 == Fault::TrustsThePayload { processed[4] == b'e' } else { processed.len() == 7 };
        ensure!(is_whole, InvalidFile, "the payload is damaged");
        if self.0 == Fault::GlobalState {
            CALLS.store(0, Ordering::Relaxed);
        }
        Ok(Box::new(Instance(self.0, 0)))
    }
}

impl Delegate for Instance {
    fn input_count(&self) -> usize {
        1
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let (x, mut out) = (args.tensor(0)?, args.output(1)?);
        if self.0 != Fault::NeverResizes {
            out.resize(x.shape())?;
        }
        self.1 += 1;
        let error = match self.0 {
            Fault::WrongAnswer => 1,
            Fault::GlobalState => CALLS.fetch_add(1, Ordering::Relaxed),
            Fault::OneThreadOnly(home) => u32::from(std::thread::current().id() != home),
            Fault::ForgetsState => self.1 - 1,
            _ => 0,
        };
        let pairs = out.as_mut_slice::<f32>()?.iter_mut().zip(x.as_slice::<f32>()?);
        pairs
            .skip(usize::from(self.0 == Fault::SkipsAnElement))
            .for_each(|(y, x)| *y = x.sin().exp() + error as f32);
        Ok(())
    }
}

fn example(name: &str) -> Program {
    Program::open(format!("{}/../examples/{name}.pte", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn test(fault: Fault, program: &str) -> BackendTest {
    let mut registry = pteron::standard_registry();
    registry.add_backend(Faulty(fault));
    BackendTest::new(registry, "ChainBackend", example(program))
        .reference(example("custom_backend.reference"))
}

#[test]
fn a_sound_backend_passes_every_check() {
    let test = test(Fault::None, "custom_backend");
    assert!(test.checks().all(|name| test.check(name).unwrap() == Outcome::Passed));
}

#[test]
fn each_fault_is_caught() {
    for (fault, check) in [
        (Fault::WrongAnswer, "matches the reference"),
        (Fault::SkipsAnElement, "writes all of its outputs"),
        (Fault::GlobalState, "keeps instances apart"),
        (Fault::OneThreadOnly(std::thread::current().id()), "runs on several threads"),
        (Fault::ForgetsState, "resets, saves and restores"),
        (Fault::NeverResizes, "takes smaller shapes"),
        (Fault::TrustsThePayload, "survives damaged payloads"),
    ] {
        let message = test(fault, "custom_backend").run().unwrap_err().to_string();
        assert!(message.contains(check) && !message.contains("runs:"), "{check}: {message}");
    }
}

#[test]
fn a_program_that_does_not_use_the_backend_is_no_test() {
    let message = test(Fault::None, "custom_backend.reference").run().unwrap_err().to_string();
    assert!(message.contains("never calls it"), "{message}");
}
