//! A run as one page that needs no network and has no script. Its size is bounded, however large the run.

mod diffs;
mod graph;
mod nodes;
mod timeline;

use std::collections::HashSet;

use super::text::{self, count, headline};
use crate::event::{Entry, Failure, Finding, GateResult, Names, NodeStatus, PolicySource, RunState, RunStatus};
use crate::evidence::{Blobs, PublicKey};

/// The most nodes that are drawn and listed, and the most rows of any table.
const MOST: usize = 400;
const FINDINGS_SHOWN: usize = 10;

pub fn render(state: &RunState, entries: &[Entry], blobs: &Blobs, signer: &PublicKey) -> String {
    let shown = shown_nodes(state);
    let sections = [
        ("Graph", graph::render(state, &shown)),
        ("Timeline", timeline::render(state, entries, &shown)),
        ("Gates", gates(state)),
        ("Nodes", nodes::render(state, &shown, blobs)),
        ("Steps", steps(state)),
        ("Changes", diffs::render(state, entries, blobs)),
        ("Cost", cost(state)),
        ("Verify", how_to_verify(state, signer)),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty());
    let links: String = sections.clone().map(|(title, _)| format!(r##"<a href="#{title}">{title}</a>"##)).collect();
    let sections: String =
        sections.map(|(title, body)| format!("<section id=\"{title}\"><h2>{title}</h2>\n{body}</section>\n")).collect();
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}: {status} · paraph</title>
<style>{style}</style></head>
<body><main><nav><b>paraph</b>{links}</nav>
{heading}
{sections}</main></body></html>
"#,
        name = escape(&state.run.plan.name),
        status = state.status,
        style = include_str!("page.css"),
        heading = heading(state),
    )
}

/// In a large run, what went wrong comes first, then agents and changes.
fn shown_nodes(state: &RunState) -> HashSet<&str> {
    let mut nodes: Vec<_> = state.nodes.iter().zip(&state.run.plan.nodes).collect();
    nodes.sort_by_key(|(node, planned)| {
        (!matches!(node.status, NodeStatus::Failed | NodeStatus::Waiting), node.attempts() == 0, planned.is_plain())
    });
    nodes.into_iter().take(MOST).map(|(node, _)| node.id.as_str()).collect()
}

fn heading(state: &RunState) -> String {
    let run = &state.run;
    let tone = match state.status {
        RunStatus::Passed if !run.gates.is_empty() => "good",
        RunStatus::Failed | RunStatus::Interrupted => "bad",
        _ => "careful",
    };
    let about = [&run.plan.description, &run.plan.goal].into_iter().flatten();
    let about: String = about.map(|text| format!("<p>{}</p>", escape(&headline(text, 400)))).collect();
    let notices = (state.stopped_by.iter().map(|cause| format!("Interrupted: {cause}")))
        .chain(state.warnings.iter().take(20).cloned());
    let failed = state.nodes.iter().filter_map(|node| Some((escape(&node.id), node.failure.as_ref()?))).take(3);
    let failures = failed.map(|(id, Failure { reason, message, .. })| {
        let why = escape(&headline(message, 300));
        format!(r##"<p class="notice bad"><a href="#node-{id}">{id}</a> ({reason}): {why}</p>"##)
    });
    let notices: String = failures.chain(notices.map(|text| notice(&headline(&text, 400)))).collect();

    let gates = state.result_round().map_or(&[][..], |round| &round.gates);
    let passed = gates.iter().filter(|gate| gate.lets_through()).count();
    let tests: usize =
        gates.iter().filter_map(|gate| gate.tests).map(|tests| tests.total - tests.skipped.min(tests.total)).sum();
    let gates = match (run.gates.len(), gates.len()) {
        (0, _) => ("None".to_owned(), "nothing was checked".to_owned()),
        (_, 0) => ("Not run".to_owned(), "the result had no round".to_owned()),
        (all, _) if tests == 0 => (format!("{passed} of {all} passed"), "on the result".to_owned()),
        (all, _) => (format!("{passed} of {all} passed"), format!("{} ran on the result", count(tests, "test"))),
    };
    let result = state.landed.as_ref().map_or_else(
        || ("None".to_owned(), "nothing landed".to_owned()),
        |landed| (count(landed.nodes.len(), "commit"), landed.branch.clone()),
    );
    let money = text::cost(state.usage());
    let money = money.split_once(" (").map_or(&*money, |(dollars, _tokens)| dollars);
    let tiles = [
        ("Nodes", (state.nodes.len().to_string(), text::tally(state))),
        ("Gates", gates),
        ("Result", result),
        ("Time", (text::duration(state.seconds()), state.started.strftime("%Y-%m-%d %H:%M UTC").to_string())),
        ("Cost", (money.to_owned(), count(state.calls.len(), "agent call"))),
    ];
    let tile = |(title, (figure, note)): &(&str, (String, String))| {
        format!("<div><small>{title}</small><strong>{}</strong><small>{}</small></div>", escape(figure), escape(note))
    };
    format!(
        r#"<header><h1>{} <span class="verdict {tone}">{}</span></h1>{about}</header><div class="tiles">{}</div>{notices}"#,
        escape(&run.plan.name),
        state.status,
        tiles.iter().map(tile).collect::<String>(),
    )
}

fn gates(state: &RunState) -> String {
    if state.run.gates.is_empty() {
        return notice(text::why_unchecked(&state.run));
    }
    let result = state.result_round().map_or_else(
        || notice("The result had no round."),
        |round| {
            let caption = format!("<p>On the result, tree <code>{}</code></p>", escape(round.tree.short()));
            caption + &table(&["Gate", "Status", "What it proved"], round.gates.iter().map(gate_row))
        },
    );
    let rounds = state.rounds.iter().flat_map(|round| round.gates.iter().map(move |gate| (round, gate)));
    let rows = rounds.map(|(round, gate)| {
        let whose = round.node.as_ref().map(|node| format!(" of {}", escape(node))).unwrap_or_default();
        let reused = if round.reused { " <small>reused</small>" } else { "" };
        let tree = format!("<code>{}</code>", escape(round.tree.short()));
        vec![
            format!("{}{whose}{reused}", round.round),
            tree,
            escape(&gate.gate),
            gate_badge(gate),
            escape(&headline(&gate.proof, 400)),
        ]
    });
    let all = table(&["Round", "Tree", "Gate", "Status", "What it proved"], rows);
    format!("{result}<details><summary>Every round ({})</summary>{all}</details>", state.rounds.len())
}

fn gate_row(gate: &GateResult) -> Vec<String> {
    let lists = [
        ("lost", &gate.lost),
        ("dropped", &gate.dropped),
        ("flaky", &gate.flaky_tests),
        ("added", &gate.added),
        ("fixed", &gate.fixed),
    ];
    let list = |(word, Names { count, names }): &(&str, &Names)| {
        let some = names.iter().take(FINDINGS_SHOWN).map(|name| headline(name, 120)).collect::<Vec<_>>().join(", ");
        format!("<br><small>{word}: {}{}</small>", escape(&some), if *count > FINDINGS_SHOWN { ", …" } else { "" })
    };
    let lists: String = lists.iter().filter(|(_, names)| names.count > 0).map(list).collect();
    vec![
        escape(&gate.gate),
        gate_badge(gate),
        format!("{}{lists}{}", escape(&headline(&gate.proof, 400)), findings(&gate.findings)),
    ]
}

fn gate_badge(gate: &GateResult) -> String {
    badge(if gate.lets_through() { "good" } else { "bad" }, &text::gate_word(gate))
}

fn steps(state: &RunState) -> String {
    if state.steps.is_empty() {
        return String::new();
    }
    let rows = state.steps.iter().map(|result| {
        vec![
            escape(&text::step_title(&result.step)),
            result.exit.to_string(),
            text::duration(result.duration().as_secs_f64()),
            format!("<a href=\"blobs/{}\">log</a>", result.log),
        ]
    });
    table(&["Step", "How it ended", "Time", "Output"], rows)
}

fn cost(state: &RunState) -> String {
    if state.calls.is_empty() {
        return String::new();
    }
    let rows = state.calls.iter().map(|call| {
        let program = [Some(&call.cli), call.version.as_ref(), call.model.as_ref()].into_iter().flatten();
        let program = program.map(|part| headline(part, 80)).collect::<Vec<_>>().join(" · ");
        let source = match (call.metered, call.usage.tokens(), call.usage.cost_usd()) {
            (true, ..) => "metered by paraph",
            (false, 0, None) => "not reported",
            (false, ..) => "the program's own claim",
        };
        let cells =
            [call.node.as_deref().unwrap_or(""), &call.purpose.to_string(), &program, &text::cost(call.usage), source];
        cells.map(escape).into()
    });
    let total = format!("<p>In all: {}</p>", escape(&text::cost(state.usage())));
    total + &table(&["Node", "Purpose", "Program", "Cost", "Source"], rows)
}

fn how_to_verify(state: &RunState, signer: &PublicKey) -> String {
    let run = &state.run;
    let policy = match (run.policy.source, &run.policy.digest) {
        (PolicySource::Defaults, _) | (_, None) => "none; the defaults held".to_owned(),
        (_, Some(digest)) => digest.to_string(),
    };
    let facts = [
        ("Signer", Some(signer.fingerprint())),
        ("Run", Some(run.run_id.clone())),
        ("Repository", run.identity.repository.clone()),
        ("Workflow", run.identity.workflow_ref.clone()),
        ("Start commit", Some(run.start.commit.to_string())),
        ("Result commit", state.landed.as_ref().map(|landed| landed.commit.to_string())),
        ("Manifest", Some(run.plan.spec_digest.to_string())),
        ("Policy", Some(policy)),
        ("Sandbox", Some(run.isolation.backend.to_string())),
    ];
    let fact = |(name, value): (&str, Option<String>)| Some(format!("<dt>{name}</dt><dd>{}</dd>", escape(&value?)));
    format!(
        "<p>This page proves nothing by itself. Get the signer's public key from a place that you trust, and run this \
         in the page's directory. It needs no network, and it checks this page too.</p>\
         <pre>paraph verify . --public-key signer.pub.pem</pre><dl>{}</dl>\
         <p>A receipt proves what ran, on which tree, with what result, and who vouches for that. It does not prove \
         that the code is right, or that no other run took place.</p>",
        facts.into_iter().filter_map(fact).collect::<String>()
    )
}

/// Cells are HTML already.
fn table(headings: &[&str], mut rows: impl Iterator<Item = Vec<String>>) -> String {
    let body: String = rows.by_ref().take(MOST).map(|row| format!("<tr><td>{}</tr>\n", row.join("<td>"))).collect();
    let more = left_out(rows.count(), "row");
    format!("<div class=\"card\"><table><tr><th>{}</tr>\n{body}</table></div>{more}", headings.join("<th>"))
}

fn findings(all: &[Finding]) -> String {
    let item = |finding: &Finding| format!("<li>{}</li>", escape(&headline(&finding.to_string(), 240)));
    let items: String = all.iter().take(FINDINGS_SHOWN).map(item).collect();
    let more = left_out(all.len().saturating_sub(FINDINGS_SHOWN), "finding");
    if all.is_empty() { String::new() } else { format!("<ul>{items}</ul>{more}") }
}

fn left_out(number: usize, noun: &str) -> String {
    if number == 0 {
        String::new()
    } else {
        format!("<p>Not on this page: {}, all in the log.</p>", count(number, noun))
    }
}

fn notice(text: &str) -> String {
    format!("<p class=\"notice careful\">{}</p>", escape(text))
}

fn badge(tone: &str, word: &str) -> String {
    format!("<span class=\"badge {tone}\">{word}</span>")
}

fn tone(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::Succeeded => "good",
        NodeStatus::Failed => "bad",
        NodeStatus::Blocked | NodeStatus::Cancelled | NodeStatus::Waiting => "careful",
        NodeStatus::Skipped | NodeStatus::Pending | NodeStatus::Running => "plain",
    }
}

/// For text and for attributes in double quotes. Characters that hide or reorder text are made visible.
fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            '\n' | '\t' => out.push(letter),
            '\r' => {}
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => out.push('\u{fffd}'),
            _ => out.push(if letter.is_control() { '\u{fffd}' } else { letter }),
        }
    }
    out
}
