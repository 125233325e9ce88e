use std::collections::HashMap;
use std::time::Duration;

use petgraph::graph::NodeIndex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::context::Values;
use crate::{Context, Event, Failure, Outcome, Plan, Report, Step};

/// Starts each step the moment its needs are met. After `stop`, running steps finish and no other starts.
pub async fn execute<A, F>(
    plan: &Plan<A>,
    run: impl Fn(&Step<A>, Context) -> F,
    events: UnboundedSender<Event>,
    stop: &CancellationToken,
) -> Report
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let (steps, graph) = (plan.steps(), plan.graph());
    let mut unmet: Vec<_> = steps.iter().map(|step| step.needs.len()).collect();
    let mut free: Vec<_> = (0..steps.len()).rev().filter(|&index| unmet[index] == 0).collect();
    let values = Values::default();
    let mut tasks = JoinSet::new();
    let mut running = HashMap::new();
    let mut report = Report::default();

    loop {
        let (index, outcome, took) = if let Some(index) = free.pop() {
            let step = &steps[index];
            if let Some(outcome) = reason_not_to_start(step, &report, stop) {
                (index, outcome, Duration::ZERO)
            } else {
                let context = Context::new(step.id.clone(), step.needs.clone(), values.clone(), events.clone());
                let span = tracing::info_span!("step", id = %step.id);
                span.in_scope(|| tracing::info!("started: {}", step.summary));
                let _ = events.send(Event::Started { step: step.id.clone() });
                let work = with_deadline(run(step, context.clone()), step.deadline, context).instrument(span);
                running.insert(tasks.spawn(work).id(), (index, Instant::now()));
                continue;
            }
        } else {
            let (task, result) = match tasks.join_next_with_id().await {
                Some(Ok(finished)) => finished,
                Some(Err(panic)) => (panic.id(), Err(panic.into())),
                None => return report,
            };
            let (index, started) = running[&task];
            let outcome = match result.as_ref().map_err(Failure::from) {
                Ok(()) => Outcome::Done,
                Err(failure) if steps[index].best_effort => Outcome::Warned(failure),
                Err(failure) => Outcome::Failed(failure),
            };
            (index, outcome, started.elapsed())
        };

        let step = steps[index].id.clone();
        tracing::info!(%step, ?took, "finished: {outcome:?}");
        report.outcomes.insert(step.clone(), outcome.clone());
        let _ = events.send(Event::Finished { step, outcome, took });
        for dependent in graph.neighbors(NodeIndex::new(index)).map(NodeIndex::index) {
            unmet[dependent] -= 1;
            if unmet[dependent] == 0 {
                free.push(dependent);
            }
        }
    }
}

fn reason_not_to_start<A>(step: &Step<A>, report: &Report, stop: &CancellationToken) -> Option<Outcome> {
    let failed = step.needs.iter().find_map(|need| match report.outcomes.get(need)? {
        Outcome::Failed(_) => Some(need),
        Outcome::Skipped { because } => Some(because),
        Outcome::Done | Outcome::Warned(_) | Outcome::Cancelled => None,
    });
    match failed {
        Some(because) => Some(Outcome::Skipped { because: because.clone() }),
        None => stop.is_cancelled().then_some(Outcome::Cancelled),
    }
}

async fn with_deadline(
    work: impl Future<Output = anyhow::Result<()>>,
    deadline: Duration,
    context: Context,
) -> anyhow::Result<()> {
    timeout(deadline, work).await.unwrap_or_else(|_| {
        let seen = context.last_status().map(|status| format!("; last seen: {status}")).unwrap_or_default();
        Err(anyhow::anyhow!("not done after {} s{seen}", deadline.as_secs()))
    })
}
