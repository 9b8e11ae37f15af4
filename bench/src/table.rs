//! Tables of figures, printed as Markdown.

use std::fmt;

/// One figure.
#[derive(Clone, Copy)]
pub(crate) enum Cell {
    /// A quantity, and how many decimals to show.
    Number(f64, usize),
    /// A ratio. A column of them ends in their geometric mean.
    Ratio(f64),
}

/// A figure under its column's heading.
pub(crate) type Row = Vec<(String, Cell)>;

/// Rows that all have the same headings.
pub(crate) struct Table {
    title: String,
    rows: Vec<(String, Row)>,
}

/// A quantity for a [`Row`].
pub(crate) fn number(heading: impl Into<String>, value: f64, decimals: usize) -> (String, Cell) {
    (heading.into(), Cell::Number(value, decimals))
}

/// A ratio for a [`Row`].
pub(crate) fn ratio(heading: impl Into<String>, value: f64) -> (String, Cell) {
    (heading.into(), Cell::Ratio(value))
}

/// The geometric mean.
pub(crate) fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

impl Table {
    /// An empty table, which prints as nothing.
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rows: Vec::new() }
    }

    /// Adds a row, unless it is empty.
    pub(crate) fn push(&mut self, name: impl Into<String>, row: Row) {
        if !row.is_empty() {
            self.rows.push((name.into(), row));
        }
    }

    /// The means leave out ratios to or of zero.
    fn mean(&self, column: usize) -> String {
        let ratios = self.rows.iter().filter_map(|(_, row)| match row[column].1 {
            Cell::Ratio(ratio) if ratio.is_normal() => Some(ratio),
            _ => None,
        });
        let ratios: Vec<f64> = ratios.collect();
        if ratios.is_empty() {
            String::new()
        } else {
            Cell::Ratio(geometric_mean(&ratios)).to_string()
        }
    }

    fn lines(&self, first: &Row) -> Vec<Vec<String>> {
        let line = |name: &str, cells: Vec<String>| [vec![name.to_owned()], cells].concat();
        let mut lines = vec![line("", first.iter().map(|(heading, _)| heading.clone()).collect())];
        for (name, row) in &self.rows {
            lines.push(line(name, row.iter().map(|(_, cell)| cell.to_string()).collect()));
        }
        let means: Vec<String> = (0..first.len()).map(|column| self.mean(column)).collect();
        if self.rows.len() > 1 && means.iter().any(|mean| !mean.is_empty()) {
            lines.push(line("geometric mean", means));
        }
        lines
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Number(value, _) | Self::Ratio(value) if !value.is_finite() => write!(out, "-"),
            Self::Number(value, decimals) => write!(out, "{value:.decimals$}"),
            Self::Ratio(value) if value < 2.0 => write!(out, "{value:.3}×"),
            Self::Ratio(value) => write!(out, "{value:.2}×"),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some((_, first)) = self.rows.first() else {
            return Ok(());
        };
        let lines = self.lines(first);
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<usize> = (0..=first.len()).filter_map(width).collect();
        writeln!(out, "\n{}\n", self.title)?;
        for (index, line) in lines.iter().enumerate() {
            write!(out, "| {:1$} |", line[0], widths[0])?;
            for (cell, width) in line.iter().zip(&widths).skip(1) {
                write!(out, " {cell:>width$} |")?;
            }
            if index == 0 {
                write!(out, "\n|-{}-|", "-".repeat(widths[0]))?;
                for width in &widths[1..] {
                    write!(out, "-{}:|", "-".repeat(*width))?;
                }
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_end_in_their_geometric_mean() {
        let mut table = Table::new("Title");
        table.push("a", vec![number("n", 1.0, 0), ratio("r", 2.0)]);
        table.push("b", vec![number("n", 20.0, 0), ratio("r", 8.0)]);
        let expected = "\nTitle\n\n\
            |                |  n |     r |\n\
            |----------------|---:|------:|\n\
            | a              |  1 | 2.00× |\n\
            | b              | 20 | 8.00× |\n\
            | geometric mean |    | 4.00× |\n";
        assert_eq!(table.to_string(), expected);
    }
}
