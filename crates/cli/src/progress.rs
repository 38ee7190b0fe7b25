//! Shows a run as it goes: a line for each step that does anything and, on a terminal, a live bar below.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use tablemill_engine::connect::Delivered;
use tablemill_engine::{DeliveryReport, DeliveryStatus, Event, Reporter, Status, StepReport};
use tablemill_model::text::{counted, joined};
use tablemill_model::{TableName, locked};

use crate::diagnostic::{Level, render};
use crate::output::{err, printable, seconds};

type Sink = Box<dyn Fn(&str) + Send + Sync>;

pub struct Progress {
    root: Mutex<PathBuf>,
    sink: Sink,
    is_terminal: bool,
    bar: OnceLock<ProgressBar>,
    running: Mutex<Vec<TableName>>,
    /// A command may load the project more than once.
    noted: Mutex<std::collections::HashSet<String>>,
}

impl Progress {
    pub fn to_stderr(root: &Path) -> Self {
        Self { is_terminal: Term::stderr().is_term(), ..Self::to_sink(root, Box::new(err)) }
    }

    pub fn to_sink(root: &Path, sink: Sink) -> Self {
        Self {
            root: Mutex::new(root.to_owned()),
            sink,
            is_terminal: false,
            bar: OnceLock::new(),
            running: Mutex::default(),
            noted: Mutex::default(),
        }
    }

    /// The folder that locations are relative to.
    pub fn root(&self) -> PathBuf {
        locked(&self.root).clone()
    }

    pub fn set_root(&self, root: &Path) {
        root.clone_into(&mut locked(&self.root));
    }

    /// Removes the bar.
    pub fn finish(&self) {
        self.bar.get().into_iter().for_each(ProgressBar::finish_and_clear);
    }

    fn write(&self, text: &str) {
        match self.bar.get() {
            Some(bar) => bar.suspend(|| (self.sink)(text)),
            None => (self.sink)(text),
        }
    }

    fn change_running(&self, change: impl FnOnce(&mut Vec<TableName>)) {
        if let Some(bar) = self.bar.get() {
            let mut running = locked(&self.running);
            change(&mut running);
            bar.set_message(printable(&joined(running.iter(), ", ")));
        }
    }

    fn finished(&self, step: &StepReport) {
        self.change_running(|running| running.retain(|name| *name != step.name));
        if let Some(bar) = self.bar.get() {
            bar.inc(1);
            bar.set_length(bar.length().unwrap_or_default().max(bar.position()));
        }
        // A thousand lines of steps with nothing to do, or stopped by Ctrl-C, would bury what matters.
        if step.status == Status::Unchanged && step.reasons.is_empty() || step.reasons == ["interrupted"] {
            return;
        }
        let root = self.root();
        let warnings = step.warnings.iter().map(|warning| render(warning, &root, Level::Warning));
        let error = step.error.iter().map(|error| render(error, &root, Level::Error));
        self.write(&[step_line(step)].into_iter().chain(warnings).chain(error).collect::<String>());
    }
}

impl Reporter for Progress {
    fn event(&self, event: Event<'_>) {
        match event {
            Event::Note(note) if !locked(&self.noted).insert(note.to_owned()) => {}
            Event::Note(note) => {
                let note = joined(note.lines().map(printable), "\n");
                self.write(&format!("{} {note}\n", style("note:").cyan().for_stderr()));
            }
            Event::Selected(steps) if self.is_terminal => {
                let layout = ProgressStyle::with_template(
                    "{spinner:>11.cyan} {pos}/{len} {bar:20.cyan/dim} {elapsed} {wide_msg}",
                );
                let bar = ProgressBar::new(steps as u64).with_style(
                    layout.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━━─"),
                );
                self.bar.get_or_init(|| bar).enable_steady_tick(Duration::from_millis(100));
            }
            Event::Selected(_) => {}
            Event::Started(step) => self.change_running(|running| running.push(step.clone())),
            Event::Printed { source, text } => self.write(&printed_line(source, text)),
            Event::Finished(step) => self.finished(step),
            Event::Delivered(delivery) => {
                let error = delivery.error.iter().map(|error| render(error, &self.root(), Level::Error));
                self.write(&(delivery_line(delivery) + &error.collect::<String>()));
            }
        }
    }
}

pub fn printed_line(source: &str, text: &str) -> String {
    let text = printable(&console::strip_ansi_codes(text).replace('\t', "    "));
    format!("{} {text}\n", style(format!("{:>11} {}:", "|", printable(source))).dim().for_stderr())
}

pub fn delivery_line(delivery: &DeliveryReport) -> String {
    let (word, colour) = match delivery.status {
        DeliveryStatus::Delivered => ("delivered", console::Color::Green),
        DeliveryStatus::Failed => ("undelivered", console::Color::Red),
        DeliveryStatus::Waiting => ("owed", console::Color::Yellow),
    };
    let sent = delivery.action.zip(delivery.rows).map(|(action, rows)| match action {
        Delivered::Present => "there already".to_owned(),
        Delivered::Appended => format!("{} appended", counted(rows, "row")),
        Delivered::Created | Delivered::Replaced => counted(rows, "row"),
    });
    let facts = joined(
        sent.into_iter().chain(delivery.bytes.map(crate::output::bytes)).chain([seconds(delivery.seconds)]),
        ", ",
    );
    line(word, colour, &format!("{} to {}", delivery.table, delivery.target), &facts)
}

fn line(word: &str, colour: console::Color, subject: &str, facts: &str) -> String {
    let subject = printable(subject);
    let facts = style(format!("({})", printable(facts))).dim().for_stderr();
    format!("{} {subject} {facts}\n", style(format!("{word:>11}")).fg(colour).bold().for_stderr())
}

pub fn step_line(step: &StepReport) -> String {
    let (word, colour) = match step.status {
        Status::Built => ("built", console::Color::Green),
        Status::Incremental => ("incremental", console::Color::Green),
        Status::Unchanged => ("unchanged", console::Color::Cyan),
        Status::Failed => ("failed", console::Color::Red),
        Status::Blocked => ("blocked", console::Color::Yellow),
    };
    let mut facts: Vec<String> = step.rows.iter().map(|rows| counted(*rows, "row")).collect();
    match step.status {
        Status::Blocked => facts.extend(step.reasons.iter().cloned()),
        _ => facts.push(seconds(step.seconds)),
    }
    facts.extend(step.reused.then(|| "kept from an earlier run".to_owned()));
    facts.extend(
        (matches!(step.status, Status::Built | Status::Incremental) && !step.changed)
            .then(|| "same rows".to_owned()),
    );
    line(word, colour, step.name.as_str(), &facts.join(", "))
}
