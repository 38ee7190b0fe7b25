//! The one way in which errors and warnings are shown.
//!
//! ```text
//! error: unknown column `amuont`
//!   --> tables/sales/daily.sql:2
//!    2 | select sum(amuont) from raw.orders
//!   hint: did you mean `amount`?
//! ```

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use console::{style, truncate_str};
use tablemill_model::{Error, Location};

use crate::grid::Grid;
use crate::output::printable;

#[derive(Clone, Copy)]
pub enum Level {
    Error,
    Warning,
}

pub fn render(error: &Error, root: &Path, level: Level) -> String {
    let label = match level {
        Level::Error => style("error:").red(),
        Level::Warning => style("warning:").yellow(),
    };
    let mut lines = error.message.lines().map(printable);
    let mut text = format!("{} {}\n", label.bold().for_stderr(), lines.next().unwrap_or_default());
    text.extend(lines.map(|line| format!("  {line}\n")));
    if let Some(location) = &error.location {
        text += &format!("  {} {}\n", style("-->").blue().for_stderr(), printable(&location.to_string()));
        if let Some((number, line)) = location.line.zip(source_line(root, location)) {
            text += &format!("  {} {line}\n", style(format!("{number:>3} |")).blue().for_stderr());
        }
    }
    text.extend(
        error
            .detail
            .iter()
            .flat_map(|detail| detail.lines())
            .map(|line| format!("  {}\n", printable(&line.replace('\t', "    ")))),
    );
    text.extend(error.sample.iter().map(|sample| Grid::of_sample(sample).take("    ")));
    text.extend(
        error
            .hint
            .iter()
            .map(|hint| format!("  {} {}\n", style("hint:").cyan().for_stderr(), printable(hint))),
    );
    text.extend(error.others.iter().map(|other| render(other, root, level)));
    text
}

fn source_line(root: &Path, location: &Location) -> Option<String> {
    // Settings may hold credentials, which must not reach a log.
    if location.file.ends_with("tablemill.toml") || location.file.ends_with(".gz") {
        return None;
    }
    let file = BufReader::new(fs_err::File::open(root.join(&location.file)).ok()?.take(16 << 20));
    let line = file.split(b'\n').nth(location.line?.checked_sub(1)?)?.ok()?;
    let line =
        printable(&String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().replace('\t', " "));
    Some(truncate_str(&line, 120, "…").into_owned()).filter(|line| !line.is_empty())
}
