//! `--plugin` and `--backend-option`.

use std::path::PathBuf;

use pteron::{Registry, Result, standard_registry};

use crate::claims;

/// Backends and kernels from outside.
#[derive(clap::Args)]
pub struct PluginArgs {
    /// A shared library with more backends or kernels; its code is run (repeatable)
    #[arg(long, value_name = "LIBRARY")]
    plugin: Vec<PathBuf>,
}

impl PluginArgs {
    pub fn claim(&self) -> Result<()> {
        self.plugin.iter().try_for_each(|path| claims::map(path))
    }

    pub fn registry(&self) -> Result<Registry> {
        self.claim()?;
        let mut registry = standard_registry();
        for path in &self.plugin {
            #[allow(unsafe_code)]
            // SAFETY: the user asked for this code to be run.
            unsafe { pteron_plugin::load(&mut registry, path) }?;
        }
        Ok(registry)
    }
}

/// A backend's id, a key and a value.
pub fn backend_option(text: &str) -> Result<[String; 3], &'static str> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.split_once(':')?, value)));
    match parts.map(|((backend, key), value)| [backend.trim(), key.trim(), value]) {
        Some(parts @ [backend, key, _]) if !backend.is_empty() && !key.is_empty() => {
            Ok(parts.map(String::from))
        }
        _ => Err("write BACKEND:KEY=VALUE, such as MyBackend:precision=low"),
    }
}
