//! The executor and the graph, on steps that only pretend to work.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use plan::{Context, Effect, Event, Fault, GraphError, Outcome, Plan, Poll, Step, StepId, execute, wait_until};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio_util::sync::CancellationToken;

fn step(id: &str, needs: &[&str], does: &'static str) -> Step<&'static str> {
    Step::new(StepId::new(id), "node", Effect::Create, id, does).after(needs.iter().copied().map(StepId::new))
}

async fn pretend(does: &str, context: Context, stop: CancellationToken) -> anyhow::Result<()> {
    match does {
        "fail" => return Err(Fault::new("it broke").output("one\ntwo\x1b[2J").hint("mend it")).context("on the node"),
        "panic" => panic!("a bug"),
        "hang" => {
            wait_until(&context, Duration::from_millis(1), || async { Ok(Poll::Pending("a closed door".into())) })
                .await?
        }
        "publish" => context.publish(42_u8),
        "read" => ensure!(*context.input::<u8>(&StepId::new("a"))? == 42),
        "stop" => stop.cancel(),
        "await stop" => stop.cancelled().await,
        "" => {}
        other => bail!("cannot pretend to {other}"),
    }
    Ok(())
}

async fn run(steps: Vec<Step<&'static str>>) -> (BTreeMap<String, Outcome>, Vec<Event>) {
    let (plan, stop) = (Plan::new(steps).expect("a graph"), CancellationToken::new());
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let report = execute(&plan, |step, context| pretend(step.action, context, stop.clone()), sender, &stop).await;
    let outcomes = report.outcomes.into_iter().map(|(id, outcome)| (id.to_string(), outcome)).collect();
    (outcomes, std::iter::from_fn(|| receiver.try_recv().ok()).collect())
}

#[tokio::test]
async fn a_failure_skips_its_dependents_and_nothing_else() {
    let steps = vec![
        step("a", &[], "fail"),
        step("b", &["a"], ""),
        step("c", &["b"], ""),
        step("d", &[], "panic"),
        step("e", &[], ""),
    ];
    let (outcomes, _) = run(steps).await;
    let Outcome::Failed(failure) = &outcomes["a"] else { panic!("{outcomes:?}") };
    assert_eq!((failure.message.as_str(), failure.hint.as_deref()), ("on the node: it broke", Some("mend it")));
    assert_eq!(failure.output, ["one", "two [2J"]);
    assert_eq!(outcomes["c"], Outcome::Skipped { because: StepId::new("a") });
    assert!(matches!((&outcomes["d"], &outcomes["e"]), (Outcome::Failed(_), Outcome::Done)));
}

#[tokio::test]
async fn a_best_effort_step_warns_and_lets_dependents_go_on() {
    let (outcomes, _) = run(vec![step("a", &[], "fail").best_effort(), step("b", &["a"], "")]).await;
    assert!(matches!((&outcomes["a"], &outcomes["b"]), (Outcome::Warned(_), Outcome::Done)));
}

#[tokio::test]
async fn a_missed_deadline_says_what_was_last_seen() {
    let (outcomes, _) = run(vec![step("a", &[], "hang").within(Duration::from_millis(50))]).await;
    assert!(
        matches!(&outcomes["a"], Outcome::Failed(failure) if failure.message.ends_with("last seen: a closed door"))
    );
}

#[tokio::test]
async fn a_value_reaches_only_the_steps_that_need_its_maker() {
    let (outcomes, _) =
        run(vec![step("a", &[], "publish"), step("b", &["a"], "read"), step("c", &["b"], "read")]).await;
    assert!(matches!((&outcomes["b"], &outcomes["c"]), (Outcome::Done, Outcome::Failed(_))));
}

#[tokio::test]
async fn steps_run_at_once_and_a_stop_lets_running_ones_end() {
    let steps =
        vec![step("a", &[], "await stop"), step("b", &[], ""), step("c", &["b"], "stop"), step("d", &["a"], "")];
    let (outcomes, _) = run(steps).await;
    assert_eq!((&outcomes["a"], &outcomes["d"]), (&Outcome::Done, &Outcome::Cancelled));
}

#[test]
fn cycles_and_twins_are_refused() {
    assert!(matches!(Plan::new([step("a", &["b"], ""), step("b", &["a"], "")]), Err(GraphError::Cycle(_))));
    assert!(matches!(Plan::new([step("a", &[], ""), step("a", &[], "")]), Err(GraphError::Duplicate(_))));
}

#[test]
fn the_hash_covers_actions_and_shared_inputs() {
    let hash = |does, inputs: u8| Plan::new([step("a", &[], does)]).expect("a graph").hash(&inputs);
    assert!(hash("", 1) == hash("", 1) && hash("", 1) != hash("fail", 1) && hash("", 1) != hash("", 2));
}

fn graphs() -> impl Strategy<Value = Vec<Step<&'static str>>> {
    prop::collection::vec(prop::collection::vec(0..20_usize, 0..4), 1..20).prop_map(|all| {
        let earlier = |n: usize, needs: Vec<usize>| {
            needs.into_iter().filter(move |need| *need < n).map(|need| StepId::new(need.to_string()))
        };
        all.into_iter().enumerate().map(|(n, needs)| step(&n.to_string(), &[], "").after(earlier(n, needs))).collect()
    })
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_step_starts_before_its_needs_end_and_order_never_matters(steps in graphs()) {
        let hash = |steps: Vec<_>| Plan::new(steps).expect("a graph").hash(&());
        prop_assert_eq!(hash(steps.clone()), hash(steps.iter().rev().cloned().collect()));

        let (_, events) = tokio::runtime::Runtime::new()?.block_on(run(steps.clone()));
        for step in &steps {
            let start = events.iter().position(|event| matches!(event, Event::Started { step: id } if *id == step.id));
            for need in &step.needs {
                let end = events.iter().position(|event| matches!(event, Event::Finished { step: id, .. } if id == need));
                prop_assert!(end.is_some() && end < start);
            }
        }
    }
}
