//! How far a run has come. The store learns of its steps only when it is over.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};
use tablemill_engine::{Event, StepReport};
use tablemill_model::TableName;

#[derive(Default)]
pub struct Progress {
    pub run: Option<String>,
    /// `None` once it is over.
    began: Option<Instant>,
    selected: usize,
    done: usize,
    /// With how many seconds into the run each began.
    running: BTreeMap<TableName, f64>,
    /// Those that had anything to do.
    finished: Vec<StepReport>,
}

impl Progress {
    pub fn note(&mut self, run: &str, event: &Event<'_>) {
        match *event {
            Event::Selected(selected) => {
                *self = Self {
                    run: Some(run.to_owned()),
                    began: Some(Instant::now()),
                    selected,
                    ..Self::default()
                };
            }
            Event::Started(step) => {
                self.running.insert(step.clone(), self.seconds().unwrap_or_default());
            }
            Event::Finished(step) => {
                self.running.remove(&step.name);
                self.done += 1;
                self.finished
                    .extend((!step.reasons.is_empty() || !step.status.succeeded()).then(|| step.clone()));
            }
            _ => {}
        }
    }

    pub fn end(&mut self) {
        self.began = None;
        self.running.clear();
    }

    fn seconds(&self) -> Option<f64> {
        self.began.map(|began| began.elapsed().as_secs_f64())
    }

    pub fn to_json(&self) -> Value {
        let running =
            self.running.iter().map(|(name, start)| json!({ "name": name, "start_seconds": start }));
        json!({
            "run": self.run, "is_over": self.began.is_none(), "seconds": self.seconds(), "selected": self.selected,
            "done": self.done, "running": running.collect::<Value>(), "steps": self.finished,
        })
    }
}
