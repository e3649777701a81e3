//! Rows of numbers, as spreadsheets, pandas and `numpy.savetxt` write them.

use pteron::{Result, bail, ensure, error};

use super::numerals::readings;
use crate::number::Number;
use crate::text::{count, excerpt};

/// What stands for a missing value, and so is never a header.
const MISSING: [&str; 8] = ["na", "n/a", "#n/a", "null", "none", "-", "?", "missing"];

pub struct Table {
    pub rows: usize,
    pub columns: usize,
    pub values: Vec<Number>,
    /// What was left out or assumed, for the user to be told.
    pub remarks: Vec<String>,
}

struct Row {
    line: usize,
    cells: Vec<String>,
}

/// The characters that may separate the cells, the likeliest first. A space stands for any run of blanks.
pub fn delimiters(text: &str) -> Vec<char> {
    if let Some(declared) = declared_delimiter(text) {
        return vec![declared];
    }
    // Titles and comments may hold any punctuation, so only the last row of numbers has a say.
    let is_data = |line: &&str| line.contains(char::is_numeric) && !line.starts_with('#');
    let last = text.lines().map(str::trim).rfind(is_data).unwrap_or(text.trim());
    let unquoted: String = last.split('"').step_by(2).collect();
    match [';', '|', '\t', ',', ' '].into_iter().find(|&mark| unquoted.contains(mark)) {
        Some('\t') if unquoted.contains(",\t") => vec![','],
        // Commas may instead be decimal marks, in one column or between blanks.
        Some(',') => vec![',', '\t', ' '],
        Some(mark) => vec![mark],
        None => vec![',', '\t'],
    }
}

/// Excel's `sep=;` line.
fn declared_delimiter(text: &str) -> Option<char> {
    text.trim_start_matches('"').strip_prefix("sep=")?.chars().next().filter(char::is_ascii)
}

pub fn read(text: &str, delimiter: char) -> Result<Table> {
    let (mut rows, mut remarks) = (split(text, delimiter)?, Vec::new());
    let may_have_index = rows.last().is_some_and(|row| !row.cell(0).is_empty());
    let headings = rows.iter().take_while(|row| is_heading(row, may_have_index)).count();
    ensure!(headings < rows.len(), InvalidInput, "it holds no numbers");
    let header = rows.drain(..headings).next_back();
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    // A column with a heading counts even if it is empty, unless the heading is a title that stands alone.
    let named = header.iter().filter(|row| row.cells.iter().filter(|cell| !cell.is_empty()).count() > 1);
    let is_used = |&column: &usize| rows.iter().chain(named.clone()).any(|row| !row.cell(column).is_empty());
    ensure!(width.saturating_mul(rows.len()) <= 16 * text.len(), InvalidInput, "its rows differ in length");
    let mut columns: Vec<usize> = (0..width).filter(is_used).collect();
    if let Some(header) = header {
        remarks.push(format!("skipped {} of headings", count(headings, "line")));
        let has_gap = header.cell(0).is_empty() && header.cells.len() == width;
        if has_gap && columns.len() > 1 && columns[0] == 0 {
            remarks.push("skipped the first column, an index without a heading".into());
            columns.remove(0);
        }
        // Two headings over cells such as 1,5 show that the comma separates.
        ensure!(
            delimiter == ',' || width > 1 || !header.cell(0).contains(','),
            InvalidInput,
            "it has two columns"
        );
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
    Ok(Table { rows: rows.len(), columns: columns.len(), values, remarks })
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// The rows that hold anything, without comments.
fn split(text: &str, delimiter: char) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    if delimiter == ' ' {
        let cells =
            |line: &str| line.split_ascii_whitespace().map(|cell| cell.trim_matches('"').into()).collect();
        rows.extend(text.lines().zip(1..).map(|(text, line)| Row { line, cells: cells(text) }));
    } else {
        let mut format = csv::ReaderBuilder::new();
        format.delimiter(delimiter as u8).has_headers(false).flexible(true);
        for record in format.from_reader(text.as_bytes()).records() {
            let record = record.map_err(|why| error!(InvalidInput, "{why}"))?;
            // The reader's position is before any blank lines.
            let (line, byte) =
                record.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
            let line = line + text.bytes().skip(byte).take_while(|&byte| byte == b'\n').count();
            let cells = record.iter().map(|cell| cell.trim().trim_matches('"').into());
            rows.push(Row { line, cells: cells.collect() });
        }
    }
    // Spreadsheets write errors as #N/A and #DIV/0!, which are not comments.
    let is_comment = |cell: &str| cell.starts_with('#') && !cell.ends_with(['!', '?']) && cell != "#N/A";
    rows.retain(|row| row.cells.iter().any(|cell| !cell.is_empty()) && !is_comment(row.cell(0)));
    rows.drain(..usize::from(declared_delimiter(text).is_some()).min(rows.len()));
    Ok(rows)
}

fn is_number(cell: &str) -> bool {
    readings(cell) != [None, None]
}

fn is_heading(row: &Row, may_have_index: bool) -> bool {
    let is_word = |cell: &String| {
        let is_mistyped = cell.starts_with(|c: char| !c.is_alphabetic()) && cell.contains(char::is_numeric);
        !is_number(cell) && !is_mistyped && !MISSING.contains(&cell.to_lowercase().as_str())
    };
    // pandas numbers the columns that have no names, after a gap above the index.
    let is_numbered = || row.cells.iter().skip(1).zip(0..).all(|(cell, number)| cell.parse() == Ok(number));
    row.cells.iter().all(is_word) || (may_have_index && row.cell(0).is_empty() && is_numbered())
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
