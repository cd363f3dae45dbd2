//! Printing results as Markdown.

use anyhow::Result;
use clap::ValueEnum;
use procfs::{CpuInfo, Current, Meminfo};

/// Prints one table row, with one argument for each cell.
macro_rules! print_row {
    ($($cell:expr),+ $(,)?) => {
        println!("| {} |", [$($cell.to_string()),+].join(" | "))
    };
}
pub(crate) use print_row;

/// Starts a table. `columns` has the column names, separated by `|`. All columns but the first are
/// right-aligned.
pub fn print_table_header(heading: &str, columns: &str) {
    println!("\n### {heading}\n");
    print_row!(columns);
    println!("|---|{}", "--:|".repeat(columns.matches('|').count()));
}

/// Prints the `versions` of the measured systems, and a description of the machine.
pub fn print_preamble(versions: &str) -> Result<()> {
    let core_count = std::thread::available_parallelism()?;
    let cpu_info = CpuInfo::current()?;
    let model = cpu_info.model_name(0).unwrap_or("unknown model");
    let memory_gib = Meminfo::current()?.mem_total as f64 / f64::from(1 << 30);
    let kernel = procfs::KernelVersion::current()?;
    println!("{versions}.");
    println!(
        "Driver and servers share {core_count} cores ({model}) and {memory_gib:.0} GiB, \
         on Linux {}.{}.",
        kernel.major, kernel.minor
    );
    Ok(())
}

/// Returns the doc comment of an enum variant, which is its label in both `--help` and the tables.
pub fn get_label(variant: &impl ValueEnum) -> String {
    let value = variant.to_possible_value().expect("no variant is skipped");
    value.get_help().expect("every variant has a doc comment").to_string()
}

/// Formats `value` with at least three digits, and with thousands separators.
pub fn format_number(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => format_count(value.round() as usize),
    }
}

/// Formats `count` with thousands separators.
pub fn format_count(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", format_count(count / 1000), count % 1000),
    }
}

pub fn format_millis(seconds: f64) -> String {
    format!("{} ms", format_number(seconds * 1e3))
}

pub fn format_micros(seconds: f64) -> String {
    format!("{} µs", format_number(seconds * 1e6))
}

pub fn format_megabytes(bytes: u64) -> String {
    format!("{} MB", format_number(bytes as f64 / 1e6))
}

pub fn format_ratio(ratio: f64) -> String {
    format!("{ratio:.2}×")
}

pub fn format_percent(fraction: f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

pub fn format_yes_no(value: bool) -> String {
    if value { "yes" } else { "no" }.to_owned()
}

/// Formats `None` as a dash.
pub fn format_optional<T>(value: Option<T>, format_value: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "–".to_owned(), format_value)
}
