//! Task lists, states and logs.

use serde_json::{Value, json};

use super::super::tasks::Task;
use super::super::wire::{Answer, Fault, list, ok, with};
use super::super::{Request, State};

pub fn route(state: &mut State, request: &Request, node: &str, path: &[&str]) -> Answer {
    let [upid, rest @ ..] = path else {
        return index(state, request, node);
    };
    let task = state
        .tasks
        .history
        .iter_mut()
        .find(|task| task.upid == *upid && task.node == node);
    let task = task.ok_or_else(|| Fault::parameter("upid", "no such task"))?;
    match (request.method.as_str(), rest) {
        ("GET", ["status"]) => {
            let status = if task.exit.is_some() {
                "stopped"
            } else {
                "running"
            };
            ok(with(
                identity(task),
                json!({"status": status, "exitstatus": task.exit}),
            ))
        }
        ("GET", ["log"]) if task.log.is_empty() => request.page_of(&["no content".to_owned()]),
        ("GET", ["log"]) => request.page_of(&task.log),
        ("DELETE", []) => {
            if task.exit.is_none() {
                task.end("interrupted by signal");
            }
            ok(Value::Null)
        }
        _ => request.not_implemented(),
    }
}

fn identity(task: &Task) -> Value {
    let mut owner = task.user.split('!');
    with(
        json!({"upid": task.upid, "node": task.node, "type": task.kind, "id": task.id, "starttime": task.started, "user": owner.next()}),
        json!({"tokenid": owner.next()}),
    )
}

pub fn row(task: &Task) -> Value {
    let ended = task.exit.as_ref().map(|_| task.started + 2);
    with(
        identity(task),
        json!({"status": task.exit.as_deref().unwrap_or("RUNNING"), "endtime": ended}),
    )
}

fn class(task: &Task) -> &'static str {
    match task.exit.as_deref() {
        Some("OK") => "ok",
        Some(exit) if exit.starts_with("WARNINGS") => "warning",
        Some("unexpected status") => "unknown",
        _ => "error",
    }
}

fn index(state: &State, request: &Request, node: &str) -> Answer {
    request
        .only("start limit typefilter userfilter vmid since until errors statusfilter source")?;
    let source = request.param("source").unwrap_or("archive");
    let (errors, classes) = (request.flag("errors")?, request.items("statusfilter"));
    let period =
        request.number("since")?.unwrap_or(0)..=request.number("until")?.unwrap_or(u64::MAX);
    let mut tasks: Vec<_> = state
        .tasks
        .history
        .iter()
        .rev()
        .filter(|task| {
            task.node == node
                && (state.may("Sys.Audit") || task.user.contains('!'))
                && [
                    "all",
                    if task.exit.is_some() {
                        "archive"
                    } else {
                        "active"
                    },
                ]
                .contains(&source)
                && request
                    .param("typefilter")
                    .is_none_or(|kind| kind == task.kind)
                && request.param("vmid").is_none_or(|vmid| vmid == task.id)
                && period.contains(&task.started)
                && !(errors && class(task) == "ok")
                && (classes.is_empty() || classes.contains(&class(task)))
        })
        .collect();
    tasks.sort_by_key(|task| std::cmp::Reverse(task.started));
    let page = tasks
        .iter()
        .skip(request.number("start")?.unwrap_or(0))
        .take(request.number("limit")?.unwrap_or(50));
    Ok(with(
        list(page.map(|task| row(task)))?,
        json!({"total": (!tasks.is_empty()).then_some(tasks.len())}),
    ))
}
