use serde::Serialize;

const TAIL_LINES: usize = 20;

/// An error that says what to do, or that carries a remote's output. Use it as the error or as its `context`.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    message: String,
    output: Vec<String>,
    hint: Option<String>,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), output: Vec::new(), hint: None }
    }

    pub fn hint(mut self, what_to_do: impl Into<String>) -> Self {
        self.hint = Some(what_to_do.into());
        self
    }

    /// Keeps the last lines, without the control characters that a terminal would obey.
    pub fn output(mut self, text: &str) -> Self {
        let lines = text.lines().rev().filter(|line| !line.trim().is_empty()).take(TAIL_LINES);
        self.output = lines.map(|line| line.replace(char::is_control, " ")).collect();
        self.output.reverse();
        self
    }
}

/// Any error, ready to show.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Failure {
    /// The chain of causes, outermost first.
    pub message: String,
    /// The tail of what a remote command printed.
    pub output: Vec<String>,
    pub hint: Option<String>,
}

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        // A fault that is a context is found only by `downcast_ref`; one that is a cause, only in the chain.
        let faults = || error.downcast_ref::<Fault>().into_iter().chain(error.chain().filter_map(|e| e.downcast_ref()));
        Self {
            message: format!("{error:#}"),
            output: faults().map(|fault| fault.output.clone()).find(|lines| !lines.is_empty()).unwrap_or_default(),
            hint: faults().find_map(|fault| fault.hint.clone()),
        }
    }
}
