//! Holds the manual to what paraph really prints. `PARAPH_BLESS=1 cargo test` rewrites the output that the pages show.

mod stand_ins;
mod terminal_session;
mod troubleshooting;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::github::{Site, post, with};
use stand_ins::StandIns;
use terminal_session::TerminalSession;

const GUIDE: &str = "docs/guide.md";
const BEFORE_PULL_REQUEST: &str = "<!-- A test writes this quotation. -->\n";

fn path_of(page: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(page)
}

fn read(page: &str) -> String {
    fs::read_to_string(path_of(page)).unwrap()
}

#[track_caller]
fn assert_page_is(page: &str, true_text: &str) {
    let written = read(page);
    if written == true_text {
        return;
    }
    if std::env::var_os("PARAPH_BLESS").is_some() {
        // Other tests read the page meanwhile, so it is replaced in one step.
        let draft = path_of(page).with_extension("draft");
        fs::write(&draft, true_text).unwrap();
        fs::rename(draft, path_of(page)).unwrap();
    } else {
        let difference = snapbox::Assert::new().try_eq(None, true_text.into(), snapbox::Data::text(written).raw());
        panic!("{page}: {}\nIf this change is meant, run `PARAPH_BLESS=1 cargo test`.", difference.unwrap_err());
    }
}

/// Follows the guide until its project is ready for a first run.
fn in_the_guides_project() -> TerminalSession {
    let guide = read(GUIDE);
    let (preparation, _) = guide.split_once("## 3. ").unwrap();
    let mut session = TerminalSession::new();
    session.follow(preparation);
    session
}

/// Asks for the guide's change in an issue, and quotes the pull request up to its link to the run.
fn quoted_pull_request() -> String {
    let site = Site::new(in_the_guides_project().into_project());
    site.push_main();
    site.hub.state().writers = vec!["you"];
    let issue = with(post(1, "you", "It greets nobody."), json!({"number": 3, "title": "Greet the world by default"}));
    let event = json!({"issue": issue, "comment": post(2, "you", "/paraph fix this")});

    site.job("issue_comment", &event).with("agent", "backend").with("deliver", "pull-request").run(0);

    let pull = site.hub.state().pulls[0].clone();
    let (_hidden_line, body) = pull["body"].as_str().unwrap().split_once("-->\n").unwrap();
    let (body, _details) = body.split_once("\n[paraph run ").unwrap();
    let text = format!("**{}**\n\n{body}", pull["title"].as_str().unwrap());
    let quoted: String = text.lines().map(|line| format!("> {line}\n")).collect();
    StandIns::new(&site.project.root).for_page(&quoted)
}

#[test]
fn the_guide_leads_from_an_empty_directory_to_an_audited_commit() {
    let mut session = TerminalSession::new();

    assert_page_is(GUIDE, &session.follow(&read(GUIDE)));

    // Blessing cannot turn the guide into another story.
    let project = session.into_project();
    assert_eq!(project.paraph(&["audit", "before-agents..main", "--json"]).exits(0).statuses(), "gated");
    assert_eq!(project.paraph(&["show", "--json"]).exits(0).json()["nodes"][0]["attempts"], 2);
}

#[test]
fn rollups_take_as_many_rounds_as_the_page_says() {
    let page = "docs/manifest.md";

    let followed = in_the_guides_project().follow(&read(page));

    assert_page_is(page, &followed);
    // The page's table and sentences rest on these counts, and blessing would not correct them.
    let counts: Vec<u32> = followed.lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(counts, [2, 5, 2]);
}

#[test]
fn the_readme_shows_a_real_run_and_a_real_pull_request() {
    let page = "README.md";
    let followed = in_the_guides_project().follow(&read(page));
    let (before, rest) = followed.split_once(BEFORE_PULL_REQUEST).unwrap();
    let (_quotation, after) = rest.split_once("\n\n").unwrap();

    assert_page_is(page, &format!("{before}{BEFORE_PULL_REQUEST}{}\n{after}", quoted_pull_request()));
}
