//! A table of plain text, which every format escapes in its own way.

use comfy_table::{CellAlignment, ContentLineStyle, LineStyle, TableStyle};

use super::text::{markdown, plain, shorten};

/// The widest cell on a terminal, in columns.
const WIDEST: usize = 100;

/// The formats of every command that prints a table, and of `report --by`. The formats of a whole report are in
/// `formats::FORMATS`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Csv,
    Json,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Empty for none.
    pub title: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
    /// Sentences under the table. CSV leaves them out.
    pub notes: Vec<String>,
    /// Long cells are not shortened for a terminal.
    pub wide: bool,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub header: String,
    /// It holds figures, which are aligned to the right.
    pub figures: bool,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Adds columns of words.
    pub fn left(self, headers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_columns(headers, false)
    }

    /// Adds columns of figures.
    pub fn right(self, headers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_columns(headers, true)
    }

    fn with_columns(mut self, headers: impl IntoIterator<Item = impl Into<String>>, figures: bool) -> Self {
        self.columns.extend(headers.into_iter().map(|header| Column { header: header.into(), figures }));
        self
    }

    pub fn wide(self) -> Self {
        Self { wide: true, ..self }
    }

    /// Adds a row. Cells that it lacks are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        let cells = cells.into_iter().map(Into::into).chain(std::iter::repeat(String::new()));
        self.rows.push(cells.take(self.columns.len()).collect());
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Drops the columns in which no row says anything.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (0..self.columns.len()).rev() {
            if !self.rows.is_empty() && self.rows.iter().all(|row| row[column].is_empty()) {
                self.columns.remove(column);
                for row in &mut self.rows {
                    row.remove(column);
                }
            }
        }
        self
    }

    /// A table of figures with its rows and columns swapped, and `corner` as its first header.
    pub fn transposed(self, corner: &str) -> Self {
        let mut transposed = Self::new(&self.title).left([corner]).right(self.rows.iter().map(|row| &row[0]));
        for (at, header) in self.headers().enumerate().skip(1) {
            transposed.row(std::iter::once(header).chain(self.rows.iter().map(|row| row[at].as_str())));
        }
        Self { notes: self.notes, ..transposed }
    }

    /// The table in `format`. As JSON it is a list of objects of text, keyed by the headers.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Table => self.terminal(),
            Format::Markdown => self.markdown(),
            Format::Csv => self.csv(),
            Format::Json => {
                let object = |row: &Vec<String>| self.headers().zip(row.iter().map(String::as_str)).collect();
                format!("{:#}\n", serde_json::Value::Array(self.rows.iter().map(object).collect()))
            }
        }
    }

    fn headers(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.header.as_str())
    }

    pub fn terminal(&self) -> String {
        const STYLE: TableStyle = TableStyle::new()
            .header_lines(ContentLineStyle::none().junction(' '))
            .header_separator(LineStyle::none().fill('─').junction('─'))
            .content_lines(ContentLineStyle::none().junction(' '));
        let mut grid = comfy_table::Table::new();
        grid.load_style(STYLE).set_header(self.headers().map(|header| shorten(header, WIDEST)));
        grid.add_rows(
            self.rows
                .iter()
                .map(|row| row.iter().map(|cell| shorten(cell, if self.wide { usize::MAX } else { WIDEST }))),
        );
        for (drawn, column) in grid.column_iter_mut().zip(&self.columns) {
            drawn.set_padding((0, 1));
            drawn.set_cell_alignment(if column.figures { CellAlignment::Right } else { CellAlignment::Left });
        }
        let notes: Vec<_> = self.notes.iter().map(|note| plain(note)).collect();
        self.paragraphs(plain(&self.title).into_owned(), grid.trim_fmt(), notes.join("\n"))
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule = self.columns.iter().map(|column| if column.figures { "---:" } else { "---" }.to_owned());
        let mut lines = vec![line(self.headers().map(markdown).collect()), line(rule.collect())];
        lines.extend(self.rows.iter().map(|row| line(row.iter().map(|cell| markdown(cell)).collect())));
        let bullet = if self.notes.len() > 1 { "- " } else { "" };
        let notes: Vec<_> = self.notes.iter().map(|note| format!("{bullet}{}", markdown(note))).collect();
        self.paragraphs(format!("## {}", markdown(&self.title)), lines.join("\n"), notes.join("\n"))
    }

    fn paragraphs(&self, title: String, grid: String, notes: String) -> String {
        let parts = [(self.title.is_empty(), title), (self.rows.is_empty(), grid), (self.notes.is_empty(), notes)];
        let present: Vec<String> = parts.into_iter().filter(|(empty, _)| !empty).map(|(_, part)| part + "\n").collect();
        present.join("\n")
    }

    pub fn csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let lines = self.rows.iter().map(|row| row.iter().map(|cell| escape_formula(cell)).collect::<Vec<_>>());
        for line in std::iter::once(self.headers().map(escape_formula).collect()).chain(lines) {
            writer.write_record(line).expect("every row has a cell for each column");
        }
        String::from_utf8(writer.into_inner().expect("memory takes every write")).expect("the cells are text")
    }
}

/// A cell that no spreadsheet takes for a formula.
fn escape_formula(cell: &str) -> String {
    let cell = plain(cell);
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && !cell.parse().is_ok_and(f64::is_finite);
    if is_formula { format!("'{cell}") } else { cell.into_owned() }
}
