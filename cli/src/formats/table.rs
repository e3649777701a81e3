//! Rows of numbers, as spreadsheets, pandas and `numpy.savetxt` write them.

use pteron::{Result, bail, ensure};

use super::numerals::readings;
use super::rows::{self, Row, declared_delimiter, is_number};
use crate::number::Number;
use crate::text::{count, excerpt};

pub struct Table {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<Number>,
    /// What was left out or assumed, for the user to be told.
    pub remarks: Vec<String>,
    pub gaps: Vec<Gap>,
}

/// Rows or columns that were passed over, but that could also be missing values. Only the input's shape can tell.
pub struct Gap {
    pub what: String,
    pub is_column: bool,
}

/// The characters that may separate the cells, the likeliest first. A space stands for any run of blanks.
pub fn delimiters(text: &str) -> Vec<char> {
    if let Some(declared) = declared_delimiter(text) {
        return vec![declared];
    }
    // Titles and comments may hold any punctuation, so only the last row of numbers has a say.
    let is_data = |line: &&str| line.contains(char::is_numeric) && !line.starts_with('#');
    let last = text.lines().rfind(|line| is_data(&line.trim())).unwrap_or(text.trim());
    let unquoted: String = last.trim().split('"').step_by(2).collect();
    match [';', '|', '\t', ',', ' '].into_iter().find(|&mark| unquoted.contains(mark)) {
        Some('\t') if unquoted.contains(",\t") => vec![','],
        // Commas may instead be decimal marks, in one column or between blanks.
        Some(',') => vec![',', '\t', ' '],
        Some(mark) => vec![mark],
        None if last.contains('\t') => vec!['\t'],
        None => vec![',', '\t'],
    }
}

pub fn read(text: &str, delimiter: char) -> Result<Table> {
    let (all, mut remarks) = (rows::split(text, delimiter)?, Vec::new());
    let mut rows: Vec<&Row> = all.iter().filter(|row| row.holds_values()).collect();
    let may_have_index = rows.last().is_some_and(|row| !row.cell(0).is_empty());
    let headings = rows.iter().take_while(|row| row.is_heading(may_have_index)).count();
    ensure!(headings < rows.len(), InvalidInput, "it holds no numbers");
    let header = rows.drain(..headings).next_back();
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    // A column with a heading counts even if it is empty, unless the heading is a title that stands alone.
    let named = header.filter(|row| row.filled().count() > 1);
    let is_used = |&column: &usize| rows.iter().chain(&named).any(|row| !row.cell(column).is_empty());
    ensure!(width.saturating_mul(rows.len()) <= 16 * text.len(), InvalidInput, "its rows differ in length");
    let mut columns: Vec<usize> = (0..width).filter(is_used).collect();
    let mut gaps = Vec::new();
    let unfilled = match named {
        // Words between spaces may be any title.
        Some(_) if delimiter == ' ' => None,
        Some(header) => (width..header.cells.len()).find(|&column| !header.cell(column).is_empty()),
        None => (0..width).find(|column| columns.binary_search(column).is_err()),
    };
    gaps.extend(
        unfilled.map(|column| Gap { what: format!("column {} is empty", column + 1), is_column: true }),
    );
    if let Some(header) = header {
        remarks.push(format!("skipped {} of headings", count(headings, "line")));
        let has_gap = header.cell(0).is_empty() && header.cells.len() == width;
        if has_gap && columns.len() > 1 && columns[0] == 0 {
            columns.remove(0);
            let is_fraction =
                |row: &&Row| matches!(readings(row.cell(0)), [Some(Number::Float(_)), _] | [None, Some(_)]);
            if rows.iter().any(is_fraction) {
                gaps.push(Gap { what: "the heading of column 1 is empty".into(), is_column: true });
            } else {
                remarks.push("skipped the first column, an index without a heading".into());
            }
        }
        // Two headings over cells such as 1,5 show that the comma separates.
        ensure!(
            delimiter == ',' || width > 1 || !header.cell(0).contains(','),
            InvalidInput,
            "it has two columns"
        );
    }
    let below_header = all.iter().filter(|row| header.is_none_or(|header| row.line > header.line));
    gaps.extend(missing_row(below_header.clone(), width));
    let is_like_data =
        |row: &Row| row.line > rows[0].line || (delimiter != ' ' && row.filled().any(is_number));
    if let comments @ 1.. = below_header.filter(|row| row.is_comment() && is_like_data(row)).count() {
        remarks.push(format!("skipped {} among the rows", count(comments, "comment")));
    }

    let mut cells = Vec::new();
    for row in &rows {
        for &column in &columns {
            let (line, cell) = (row.line, row.cell(column));
            ensure!(
                !cell.is_empty(),
                InvalidInput,
                "line {line} has no value in column {}; fill it in",
                column + 1
            );
            ensure!(is_number(cell), InvalidInput, "line {line}: {} is not a number", excerpt(cell));
            cells.push((line, cell));
        }
    }
    let values = numbers(&cells, delimiter)?;
    if columns.len() == 1 && delimiter == '\t' && cells.iter().any(|(_, cell)| cell.contains(',')) {
        remarks.push("read one number from each line, commas included".into());
    }
    Ok(Table { rows: rows.len(), columns: columns.len(), values, remarks, gaps })
}

/// The first row of empty cells. In a single column, a spreadsheet writes one as a blank line.
fn missing_row<'a>(rows: impl Iterator<Item = &'a Row>, width: usize) -> Option<Gap> {
    let mut is_after_comment = false;
    for row in rows {
        let is_empty = match row.cells[..] {
            [] => width == 1 && !is_after_comment,
            _ => row.filled().next().is_none(),
        };
        if is_empty {
            return Some(Gap { what: format!("line {} is empty", row.line), is_column: false });
        }
        is_after_comment = row.is_comment();
    }
    None
}

/// Reads every cell with the one decimal mark that the file's cells agree on.
fn numbers(cells: &[(usize, &str)], delimiter: char) -> Result<Vec<Number>> {
    let read = |mark: usize| {
        cells.iter().map(|cell| readings(cell.1)[mark].ok_or(cell)).collect::<Result<Vec<_>, _>>()
    };
    match (read(0), read(1)) {
        (Ok(values), Err(_)) | (Err(_), Ok(values)) => Ok(values),
        (Err((first, comma)), Err((second, point))) => bail!(
            InvalidInput,
            "line {first} has a decimal comma in {comma}, but line {second} a decimal point in {point}; use one"
        ),
        (Ok(points), Ok(commas)) => {
            let find = |mark: char| cells.iter().find(|(_, cell)| cell.contains(mark));
            // Semicolons go with decimal commas, and other delimiters with points.
            let (usual, unusual) = if delimiter == ';' { (commas, '.') } else { (points, ',') };
            let Some((line, cell)) = find(unusual) else { return Ok(usual) };
            bail!(
                InvalidInput,
                "line {line}: {cell} is ambiguous, as \"{unusual}\" may mark decimals or thousands; add a \
                 decimal place, or leave out the thousands mark"
            )
        }
    }
}
