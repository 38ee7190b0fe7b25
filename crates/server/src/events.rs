//! What happens, told to the terminal and to whoever listens.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tablemill_engine::{Event, Reporter, RunReport};
use tablemill_model::{Error, locked};
use tokio::sync::broadcast;

use crate::Console;
use crate::progress::Progress;

/// A listener that falls further behind is told so, and costs no more memory.
const BACKLOG: usize = 1024;

pub struct Events {
    console: Arc<dyn Console>,
    sender: broadcast::Sender<Arc<Value>>,
    /// The run that the engine's events belong to.
    run: Mutex<String>,
    /// The latest that has begun. Most rounds find nothing to do, and are no run.
    begun: Mutex<Progress>,
}

impl Events {
    pub fn new(console: Arc<dyn Console>) -> Self {
        Self {
            console,
            sender: broadcast::Sender::new(BACKLOG),
            run: Mutex::default(),
            begun: Mutex::default(),
        }
    }

    pub fn listen(&self) -> broadcast::Receiver<Arc<Value>> {
        self.sender.subscribe()
    }

    pub fn send(&self, event: impl FnOnce() -> Value) {
        if self.sender.receiver_count() > 0 {
            let _ = self.sender.send(Arc::new(crate::operations::masked(event())));
        }
    }

    pub fn announce(&self, run: &str) {
        run.clone_into(&mut locked(&self.run));
    }

    pub fn has_begun(&self, run: &str) -> bool {
        self.progress().run.as_deref() == Some(run)
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        locked(&self.begun)
    }

    pub fn finished(&self, report: &RunReport) {
        self.progress().end();
        self.console.finished(report);
        self.send(|| json!({ "type": "run_finished", "run": *locked(&self.run), "report": report }));
    }

    pub fn problems(&self, errors: &[Error]) {
        self.console.errors(errors);
        self.send(|| json!({ "type": "problems", "errors": errors }));
    }
}

impl Reporter for Events {
    fn event(&self, event: Event<'_>) {
        // First, since a listener may ask for it as soon as it is told.
        let run = locked(&self.run).clone();
        self.progress().note(&run, &event);
        self.send(|| match &event {
            Event::Note(text) => json!({ "type": "note", "text": text }),
            Event::Selected(steps) => json!({ "type": "run_started", "run": run, "steps": steps }),
            Event::Started(step) => json!({ "type": "step_started", "run": run, "step": step }),
            Event::Printed { source, text } => {
                json!({ "type": "log", "run": run, "step": source, "text": text })
            }
            Event::Finished(step) => {
                json!({ "type": "step_finished", "run": run, "step": step.name, "report": step })
            }
            Event::Delivered(delivery) => json!({ "type": "delivery", "run": run, "report": delivery }),
        });
        // On the terminal it would start a progress bar, which is for one run.
        if !matches!(event, Event::Selected(_)) {
            self.console.event(event);
        }
    }
}
