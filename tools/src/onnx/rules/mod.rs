//! The rules for instructions that stay calls in the graph: operators that it lacks, and the rarer forms of those that
//! it has. An operator that the importer always translates needs none.
//!
//! A rule returns the operator's results in order, and may leave out the last ones. They are cast to their dtypes.

mod elementwise;
mod index;
mod layers;
mod pool;
mod quantize;
mod reduce;
mod shape;

use pteron::Result;

pub use self::elementwise::scalar_type;
use super::call::Call;
use super::graph::Wire;

type Results<'g> = Result<Vec<Wire<'g>>>;
type Rule = for<'g> fn(&Call<'g>) -> Results<'g>;
/// Each entry has the names of its operators, without `aten::`, with spaces between.
type Table = &'static [(&'static str, Rule)];

const TABLES: [Table; 7] = [
    elementwise::RULES,
    index::RULES,
    layers::RULES,
    pool::RULES,
    quantize::RULES,
    reduce::RULES,
    shape::RULES,
];

pub fn find(operator: &str) -> Option<Rule> {
    let mut entries = TABLES.into_iter().flatten();
    entries.find(|(names, _)| names.split_whitespace().any(|name| name == operator)).map(|entry| entry.1)
}

fn one(result: Wire<'_>) -> Results<'_> {
    Ok(vec![result])
}
