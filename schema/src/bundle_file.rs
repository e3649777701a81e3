//! The `.bpte` container, which holds a program and test cases for it.

use crate::foreign::expect_identifier;
use crate::verifier::root;
use crate::{FormatError, bpte};

/// Verifies a `.bpte` file. The program inside it is not looked at.
pub fn parse_bundle_file(file: &[u8]) -> Result<bpte::Bundle<'_>, FormatError> {
    expect_identifier(file, b"BP08", "a bundled program")?;
    root::<bpte::Bundle>(file)
}
