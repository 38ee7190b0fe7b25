//! `test`: unit tests of steps, for people and as JUnit XML.

use console::style;
use tablemill_engine::TestReport;
use tablemill_model::text::counted;
use tablemill_model::{Error, Kind, Result, TableName};

use super::{Call, FAILED, SUCCEEDED, plain};
use crate::arguments::TestArgs;
use crate::diagnostic::{Level, render};
use crate::output::{self, err, printable, seconds};
use crate::progress::printed_line;

pub fn test(call: &Call, arguments: &TestArgs) -> Result<i32> {
    let root = call.progress.root();
    let names = |table: &TableName, name: &String| {
        *table == TableName::new(name) || table.collection().is_some_and(|own| own.eq_ignore_ascii_case(name))
    };
    let wanted = |test: &tablemill_project::unit_tests::UnitTest| {
        (arguments.tables.is_empty() || arguments.tables.iter().any(|name| names(&test.table, name)))
            && arguments.case.as_ref().is_none_or(|case| *case == test.name)
            && arguments.starlake.allows(test)
    };
    let reports = call.workspace.test(&wanted, &|report| {
        let word = if report.passed { style("passed").green() } else { style("failed").red() };
        err(&format!(
            "{:>11} {} / {} ({})\n",
            word.bold().for_stderr(),
            printable(report.table.as_str()),
            printable(&report.name),
            seconds(report.seconds)
        ));
        if let Some(error) = &report.error {
            err(&(report
                .output
                .iter()
                .map(|line| printed_line(report.table.as_str(), line))
                .collect::<String>()
                + &render(error, &root, Level::Error)));
        }
    })?;
    if reports.is_empty() {
        return Err(Error::usage("there are no tests to run")
            .hint("a test is a folder `tests/<collection>.<table>/<case>/` with a file for each input, and `expected.csv`"));
    }
    if let Some(name) =
        arguments.tables.iter().find(|name| !reports.iter().any(|report| names(&report.table, name)))
    {
        return Err(Error::usage(format!("there are no tests of `{name}` to run")));
    }
    let failed = reports.iter().filter(|report| !report.passed).count();
    err(&format!(
        "{}: {} passed, {failed} failed\n",
        counted(reports.len() as u64, "test"),
        reports.len() - failed
    ));
    if let Some(path) = arguments.junit.clone().or_else(|| super::starlake::report_path(&root)) {
        path.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::write(path, junit(&reports, &|error| plain(&render(error, &root, Level::Error))))?;
    }
    if call.json {
        output::json(
            &serde_json::json!({ "passed": reports.len() - failed, "failed": failed, "tests": reports }),
        )?;
    }
    Ok(if failed == 0 { SUCCEEDED } else { FAILED })
}

fn junit(reports: &[TestReport], render: &dyn Fn(&Error) -> String) -> String {
    // A wrong result is a failure; anything that kept the step from giving one is an error.
    let tag = |error: &Error| if error.kind == Kind::Check { "failure" } else { "error" };
    let count = |wanted: &str| {
        reports.iter().flat_map(|report| &report.error).filter(|error| tag(error) == wanted).count()
    };
    let time: f64 = reports.iter().map(|report| report.seconds).sum();
    let totals = format!(
        r#"tests="{}" failures="{}" errors="{}" time="{time:.3}""#,
        reports.len(),
        count("failure"),
        count("error")
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite name=\"tablemill\" {totals}>\n"
    );
    for TestReport { table, name, seconds, error, output, .. } in reports {
        xml += &format!(
            "    <testcase classname=\"{}\" name=\"{}\" time=\"{seconds:.3}\">\n",
            escaped(table.as_str()),
            escaped(name)
        );
        if let Some(error) = error {
            xml += &format!(
                "      <{0} message=\"{1}\">{2}</{0}>\n",
                tag(error),
                escaped(&error.message),
                escaped(&render(error))
            );
        }
        xml.extend(
            (!output.is_empty())
                .then(|| format!("      <system-out>{}</system-out>\n", escaped(&output.join("\n")))),
        );
        xml += "    </testcase>\n";
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' | '>' | '&' | '"' => format!("&#{};", character as u32),
        // XML has no way to write these.
        '\0'..='\u{8}' | '\u{b}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => {
            character.escape_default().to_string()
        }
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
