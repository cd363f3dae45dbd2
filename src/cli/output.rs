//! Prints tables or JSON to standard output, and diagnostics to standard error.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    ops::ControlFlow,
};

use comfy_table::presets;
use serde::Serialize;

#[derive(clap::Args, Clone, Copy)]
pub struct OutputFormat {
    /// Print JSON, in the format of the HTTP API's replies
    #[arg(long, global = true)]
    pub json: bool,
}

impl OutputFormat {
    /// Prints `reply` as JSON if `--json` is set, and otherwise the result of `render_text`.
    pub fn print_reply<T: Serialize, Text: Display>(
        self,
        reply: &T,
        render_text: impl FnOnce(&T) -> Text,
    ) -> anyhow::Result<()> {
        match self.json {
            true => print_line(serde_json::to_string(reply)?),
            false => print_line(render_text(reply)),
        }
    }
}

/// Prints a line to standard output. A closed pipe is not an error.
pub fn print_line(text: impl Display) -> anyhow::Result<()> {
    Ok(print_line_or_break(text).map(drop)?)
}

/// Prints a line to standard output. Returns `Break` if the reader, such as `head`, has closed the
/// pipe.
pub fn print_line_or_break(text: impl Display) -> io::Result<ControlFlow<()>> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        result => result.map(ControlFlow::Continue),
    }
}

/// Prints `holdfast: MESSAGE` to standard error. Unlike `eprintln!`, it does not panic if the write
/// fails.
pub fn print_diagnostic(message: impl Display) {
    let _ = io::stderr().write_all(format!("holdfast: {message}\n").as_bytes());
}

pub fn render_table<Row: IntoIterator<Item = String>>(
    header: impl IntoIterator<Item = &'static str>,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.into_iter().map(escape_control_characters));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Formats `None` as a dash, so that a script that splits a row at whitespace sees every column.
pub fn format_cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Escapes control characters, which a terminal would interpret, and Unicode bidirectional
/// controls, which would reorder the rest of the line.
pub fn escape_control_characters(text: impl Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        let is_bidi_control =
            matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match is_bidi_control || character.is_control() {
            true => escaped.extend(character.escape_unicode()),
            false => escaped.push(character),
        }
    }
    escaped
}
