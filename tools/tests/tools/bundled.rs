use pteron::Program;
use pteron_tools::bundled::{Bundle, Tolerance};
use pteron_tools::etdump::EtDump;

use crate::fixture;

#[test]
fn cases_are_compared_and_runs_recorded() {
    let bundle = Bundle::read(fixture("cases.bpte"), "cases.bpte").unwrap();
    let mut method = Program::from_bytes(bundle.program).unwrap().method(&bundle.suites[0].method).unwrap();
    let [first, second, wrong] = &bundle.suites[0].cases[..] else { panic!("not three cases") };
    let within = |atol| Tolerance { rtol: 0.0, atol };
    assert!(first.run(&mut method, within(1e-6)).is_ok() && second.run(&mut method, within(1e-6)).is_ok());
    let error = wrong.run(&mut method, within(0.2)).unwrap_err();
    assert_eq!(error.to_string(), "element 0 of output 0 is 0, but should be 0.25");
    assert_eq!(wrong.run(&mut method, within(0.3)).unwrap(), 0.25);

    let mut dump = EtDump::new();
    let outputs = dump.run(&mut method, &first.inputs().unwrap()).unwrap();
    assert!(second.compare(outputs, within(9.0)).unwrap_err().to_string().contains("output 1 differs"));
    let file = dump.to_bytes();
    assert_eq!((&file[..4], &file[8..12]), (&(file.len() as u32 - 4).to_le_bytes()[..], &b"ED00"[..]));
    let text = String::from_utf8_lossy(&file);
    assert!(
        ["Method::execute", "OPERATOR_CALL", "native_call_argmax.out"].iter().all(|name| text.contains(name))
    );
}
