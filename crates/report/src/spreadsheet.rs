//! Result tables as CSV and XLSX. Text from a log or a description never becomes a formula.

use std::io;

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use trainmark_mllog::Value;
use trainmark_results::{Cell, Ranking, Table};

use crate::json::RankRow;

/// The most that Excel holds in a cell.
const MAX_CELL_CHARS: usize = 32_767;
/// No column is fitted to more than this.
const MAX_COLUMN_PIXELS: u32 = 300;

/// The tables as CSV. Each follows the last under its own header, as in the official summarizer's file.
pub fn csv(tables: &[&Table]) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
    for table in tables {
        writer.write_record(table.columns.iter().map(|name| as_text(name)))?;
        for row in &table.rows {
            writer.write_record(row.iter().map(|cell| match cell {
                Cell::Text(text) => as_text(text),
                Cell::Count(count) => count.to_string(),
                Cell::Number(number) => Value::Float(*number).to_string(),
                Cell::Empty => String::new(),
            }))?;
        }
    }
    writer.into_inner().map_err(|error| error.into_error())
}

/// A ranking as CSV, with the columns of its JSON rows.
pub fn ranking_csv(ranking: &Ranking) -> io::Result<Vec<u8>> {
    let fields = |row: &RankRow| match serde_json::to_value(row) {
        Ok(serde_json::Value::Object(fields)) => fields,
        _ => unreachable!("a row is a struct"),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields(&RankRow::default()).keys())?;
    for row in RankRow::all(ranking) {
        writer.write_record(fields(&row).values().map(|value| match value {
            serde_json::Value::Null => String::new(),
            serde_json::Value::String(text) => as_text(text),
            other => other.to_string(),
        }))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

/// A spreadsheet evaluates a field that starts like a formula, unless an apostrophe comes first.
fn as_text(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && text != "-" { format!("'{text}") } else { text.to_owned() }
}

/// A workbook with one sheet for each named table.
pub fn xlsx(sheets: &[(&str, &Table)]) -> io::Result<Vec<u8>> {
    let mut workbook = Workbook::new();
    for (name, table) in sheets {
        fill(workbook.add_worksheet(), name, table).map_err(io::Error::other)?;
    }
    workbook.save_to_buffer().map_err(io::Error::other)
}

fn fill(sheet: &mut Worksheet, name: &str, table: &Table) -> Result<(), XlsxError> {
    let fitting = |text: &str| text.chars().take(MAX_CELL_CHARS).collect::<String>();
    sheet.set_name(name)?.set_freeze_panes(1, 0)?;
    let bold = Format::new().set_bold();
    for (column, name) in (0..).zip(&table.columns) {
        sheet.write_string_with_format(0, column, fitting(name), &bold)?;
    }
    for (row, cells) in (1..).zip(&table.rows) {
        for (column, cell) in (0..).zip(cells) {
            match cell {
                Cell::Text(text) => sheet.write_string(row, column, fitting(text))?,
                Cell::Count(count) => sheet.write_number(row, column, *count as f64)?,
                Cell::Number(number) => sheet.write_number(row, column, *number)?,
                Cell::Empty => continue,
            };
        }
    }
    sheet.set_autofit_max_width(MAX_COLUMN_PIXELS).autofit();
    Ok(())
}

#[test]
fn text_stays_text_in_csv() {
    let row = vec![
        Cell::Text("=1+1".into()),
        Cell::Text("a,\"b\"".into()),
        Cell::Number(-2.0),
        Cell::Empty,
    ];
    let table = Table { columns: ["a", "b", "c", "d"].map(String::from).to_vec(), rows: vec![row] };
    assert_eq!(
        String::from_utf8(csv(&[&table]).unwrap()).unwrap(),
        "a,b,c,d\n'=1+1,\"a,\"\"b\"\"\",-2.0,\n"
    );
}
