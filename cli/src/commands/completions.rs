//! `pteron completions`

use clap::CommandFactory;
use clap_complete::Shell;
use pteron::Result;

use crate::files;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn execute(&self) -> Result<()> {
        // The generator panics if it cannot write, so it is not given stdout.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Arguments::command(), "pteron", &mut script);
        files::print(String::from_utf8_lossy(&script))
    }
}
