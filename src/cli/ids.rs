//! Reads ids from arguments, files and standard input.

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{failure::FailureKind, output::print_diagnostic};
use crate::domain::{DatasetId, FeatureId, InvalidValue, scalar::quote_truncated};

const STDIN_PATH: &str = "-";
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A comma, and the space characters that spreadsheets use to group digits.
const THOUSANDS_SEPARATORS: [char; 5] = [',', ' ', '\u{a0}', '\u{2009}', '\u{202f}'];

pub trait Id: FromStr<Err = InvalidValue> + Ord {
    /// Parses the ids in one field of a comma-separated line.
    fn parse_field(field: &str) -> Result<Vec<Self>, InvalidValue>;
}

impl Id for DatasetId {
    fn parse_field(field: &str) -> Result<Vec<Self>, InvalidValue> {
        field.split_whitespace().map(str::parse).collect()
    }
}

impl Id for FeatureId {
    /// Rejects the punctuation of other list formats, such as JSON. Almost any text is a valid
    /// feature id, so such a list would otherwise lock the wrong features.
    fn parse_field(field: &str) -> Result<Vec<Self>, InvalidValue> {
        let punctuation = field.chars().find_map(|character| match character {
            '"' | '\'' | '“' | '”' | '‘' | '’' => Some("a quote"),
            ';' => Some("a semicolon"),
            '[' | ']' => Some("a square bracket"),
            _ => character.is_whitespace().then_some("a space"),
        });
        let Some(punctuation) = punctuation else { return Ok(vec![field.parse()?]) };
        Err(InvalidValue(format!(
            "{} contains {punctuation}; separate unquoted ids with newlines or commas, or pass \
             --literal to read each argument or line as one id",
            quote_truncated(field)
        )))
    }
}

#[derive(clap::Args)]
pub struct IdArgs {
    /// Ids, as separate arguments or separated by commas; - reads them from standard input
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Read ids from this file, separated by newlines or commas
    #[arg(short, long, value_name = "FILE")]
    pub file: Vec<PathBuf>,
    /// Read each argument or line as one id, including its spaces, commas and quotes
    #[arg(long)]
    pub literal: bool,
}

impl IdArgs {
    /// Like `read_optional_ids`, but if there is no id argument and no `--file`, reads standard
    /// input, and fails if that is a terminal or has no ids.
    pub fn read_required_ids<T: Id>(&self) -> anyhow::Result<Vec<T>> {
        if let Some(ids) = self.read_optional_ids()? {
            return Ok(ids);
        }
        let mut ids = BTreeSet::new();
        if !io::stdin().is_terminal() {
            self.read_file(Path::new(STDIN_PATH), &mut ids)?;
        }
        if ids.is_empty() {
            return Err(FailureKind::BadInput
                .with_message("no ids; pass them as arguments, with --file or on standard input"));
        }
        Ok(Vec::from_iter(ids))
    }

    /// Returns the ids in ascending order, without duplicates. Returns `None` if there is no id
    /// argument and no `--file`, and an empty list if they are present but contain no ids.
    pub fn read_optional_ids<T: Id>(&self) -> anyhow::Result<Option<Vec<T>>> {
        if self.ids.is_empty() && self.file.is_empty() {
            return Ok(None);
        }
        let mut ids = BTreeSet::new();
        let is_column = self.ids.iter().filter(|argument| is_grouped_number(argument)).count() > 1;
        for argument in &self.ids {
            match argument.as_str() {
                STDIN_PATH => self.read_file(Path::new(STDIN_PATH), &mut ids)?,
                line => self
                    .parse_line(line, is_column, &mut ids)
                    .map_err(|error| FailureKind::BadInput.with_message(error))?,
            }
        }
        for path in &self.file {
            self.read_file(path, &mut ids)?;
        }
        if ids.is_empty() {
            print_diagnostic("the list of ids is empty");
        }
        Ok(Some(Vec::from_iter(ids)))
    }

    fn read_file<T: Id>(&self, path: &Path, ids: &mut BTreeSet<T>) -> anyhow::Result<()> {
        let (source_name, bytes) = if path == Path::new(STDIN_PATH) {
            let mut bytes = Vec::new();
            ("standard input".into(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), std::fs::read(path))
        };
        let bytes = bytes.map_err(|error| {
            FailureKind::BadInput.with_message(format!("cannot read {source_name}: {error}"))
        })?;
        // A byte-order mark overrides the encoding, so PowerShell's UTF-16 is decoded too.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let text = text.replace("\r\n", "\n");
        // Concatenated files have a byte-order mark at the start of each part.
        let lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BYTE_ORDER_MARK));
        let lines = Vec::from_iter(lines.zip(1..).filter(|(line, _)| !line.trim().is_empty()));
        for &(line, line_number) in &lines {
            let result = match is_malformed && line.contains(char::REPLACEMENT_CHARACTER) {
                true => Err(InvalidValue("invalid UTF-8; save the file as UTF-8".into())),
                false => self.parse_line(line, lines.len() > 1, ids),
            };
            result.map_err(|error| {
                FailureKind::BadInput
                    .with_message(format!("{source_name}, line {line_number}: {error}"))
            })?;
        }
        Ok(())
    }

    /// Adds the ids in `line` to `ids`.
    ///
    /// On its own, `101,102` is two ids. If `is_column`, the line may be a spreadsheet cell with
    /// the number 101102, so it is rejected as ambiguous.
    fn parse_line<T: Id>(
        &self,
        line: &str,
        is_column: bool,
        ids: &mut BTreeSet<T>,
    ) -> Result<(), InvalidValue> {
        if self.literal {
            ids.extend((!line.trim().is_empty()).then(|| line.parse()).transpose()?);
            return Ok(());
        }
        if is_column && is_grouped_number(line) {
            return Err(InvalidValue(format!(
                "{} looks like one number with thousands separators; remove them, or separate ids \
                 with a comma and a space",
                quote_truncated(line)
            )));
        }
        for field in line.split(',').map(str::trim).filter(|field| !field.is_empty()) {
            ids.extend(T::parse_field(field)?);
        }
        Ok(())
    }
}

/// Whether `line` has the form of a number with thousands separators, such as `12,045`.
fn is_grouped_number(line: &str) -> bool {
    let Some((first_group, rest)) = line.trim().split_once(THOUSANDS_SEPARATORS) else {
        return false;
    };
    let is_numeric = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&first_group.len())
        && is_numeric(first_group)
        && rest.split(THOUSANDS_SEPARATORS).all(|group| group.len() == 3 && is_numeric(group))
}
