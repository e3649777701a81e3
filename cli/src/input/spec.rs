//! One `--input` argument: `[N=]WHAT[:NAME][@SHAPE]`.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use pteron::{Result, bail, ensure, error};

use super::source::{self, Fill, Source};
use crate::formats::literal;
use crate::number::Number;
use crate::text::{excerpt, note};

#[derive(Clone)]
pub struct Spec {
    pub position: Option<usize>,
    what: OsString,
    pub shape: Option<Vec<usize>>,
}

/// The arrays of a file.
type Named = Vec<(String, Source)>;

impl Spec {
    /// The name of a file that exists is never taken apart.
    pub fn parse(argument: &OsStr) -> Result<Self> {
        let mut spec = Self { position: None, what: argument.into(), shape: None };
        let Some(mut text) = argument.to_str().filter(|text| !Path::new(text).exists()) else {
            return Ok(spec);
        };
        if let Some((position, rest)) = text.split_once('=')
            && let Ok(position) = position.parse()
        {
            (spec.position, text) = (Some(position), rest);
        }
        if let Some((rest, shape)) = text.rsplit_once('@').filter(|_| !Path::new(text).exists())
            && shape.starts_with(|c: char| c.is_ascii_digit())
            && !shape.contains('.')
        {
            let sizes = shape.split(['x', 'X', ',']).map(|size| size.parse()).collect::<Result<_, _>>();
            let sizes =
                sizes.map_err(|_| error!(InvalidInput, "@{shape} is not a shape such as @1x3x8x8"))?;
            (spec.shape, text) = (Some(sizes), rest);
        }
        spec.what = text.into();
        Ok(spec)
    }

    /// The file that the argument may name.
    pub fn file(&self) -> Option<PathBuf> {
        let text = self.what.to_string_lossy();
        let path = if text == "-" { Path::new("/dev/stdin") } else { self.file_and_name(&text).0 };
        path.exists().then(|| path.into())
    }

    /// Takes `FILE:NAME` apart.
    fn file_and_name<'a>(&'a self, text: &'a str) -> (&'a Path, Option<&'a str>) {
        let whole = Path::new(&self.what);
        let mut named =
            text.match_indices(':').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
        named.find(|(path, _)| !whole.exists() && path.exists()).unwrap_or((whole, None))
    }

    /// What the argument holds: one input, or several from a file that numbers its arrays.
    pub fn open(&self) -> Result<Vec<Source>> {
        self.open_with(&mut |_| false)
    }

    /// The same, unless `take` says that it has taken what it wants of a whole file's arrays.
    pub fn open_with(&self, take: &mut dyn FnMut(&mut Named) -> bool) -> Result<Vec<Source>> {
        let (text, path) = (self.what.to_string_lossy(), Path::new(&self.what));
        let (typed, exists) = (text.trim(), path.exists());
        let source = match typed.to_lowercase().as_str() {
            "" => bail!(InvalidInput, "an --input is empty"),
            "ones" => Source::Fill(Fill::Ones),
            "zeros" => Source::Fill(Fill::Zeros),
            "random" => Source::Fill(Fill::Random),
            "none" => Source::None,
            _ if Number::parse(typed).is_some() || (typed.starts_with('[') && !exists) => Source::Numbers(
                literal::parse(typed).map_err(|why| why.within(format_args!("--input {self}")))?,
            ),
            _ if !exists
                && typed.split([',', ' ']).all(|word| word.is_empty() || Number::parse(word).is_some()) =>
            {
                let list = literal::parse(&format!("[{typed}]"));
                Source::List(
                    list.map_err(|why| why.within(format_args!("--input {self}")))?.values().collect(),
                )
            }
            _ => {
                let (path, name) = self.file_and_name(&text);
                let mut arrays = source::read(path)?;
                let is_taken = name.is_none() && self.position.is_none() && take(&mut arrays);
                return if is_taken { Ok(Vec::new()) } else { pick(arrays, path, name) };
            }
        };
        if path.is_file() {
            note(format_args!("{typed} is not read as a file; for the file of that name, write ./{typed}"));
        }
        Ok(vec![source])
    }
}

/// The named array, the only one, or all in order if their names are one prefix followed by 0, 1, ...
fn pick(mut arrays: Vec<(String, Source)>, path: &Path, wanted: Option<&str>) -> Result<Vec<Source>> {
    let (path, names) = (path.display(), arrays.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());
    let listed = names.iter().take(20).copied().collect::<Vec<_>>().join(", ");
    ensure!(!names.is_empty(), InvalidInput, "{path} holds no arrays");
    if let Some(wanted) = wanted {
        arrays.retain(|(name, _)| name == wanted);
        ensure!(arrays.len() == 1, InvalidInput, "{path} has no array \"{wanted}\" (it has: {listed})");
    } else if arrays.len() > 1 {
        arrays.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        let first = &arrays[0].0;
        let prefix = first.strip_suffix('0').unwrap_or(first);
        ensure!(
            arrays.iter().enumerate().all(|(index, (name, _))| *name == format!("{prefix}{index}")),
            InvalidInput,
            "{path} holds several arrays ({listed}), and a program's inputs have no names; give each in order, \
             as in --input {path}:{first}"
        );
    }
    Ok(arrays.into_iter().map(|(_, source)| source).collect())
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = self.what.to_string_lossy();
        f.write_str(&if text.starts_with('[') { excerpt(&text) } else { text.into() })
    }
}
