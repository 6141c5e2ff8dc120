//! `report.html` in headless Chromium, which must be on PATH, at the size of a desktop and of a phone.

use serde_json::{Value, json};

use super::*;
use crate::runners::recipe;
use crate::support::assert_contains;
use crate::use_tools;

const DESKTOP: u32 = 1280;
const PHONE: u32 = 390;

/// Gives what `read_report.cjs` finds on the page of some evidence, once it has checked what holds for every page.
#[track_caller]
fn look_at(project: &Project, evidence: &Path, width: u32, dark: bool, node: Option<&str>) -> Value {
    let mut driver = project.command(tool("conda/bin/node"));
    driver.env("NODE_PATH", tool("web/node_modules")).arg(script("read_report.cjs")).arg(evidence.join("report.html"));
    driver.arg(width.to_string()).arg(if dark { "dark" } else { "light" }).args(node);
    let seen = Output::of(&mut driver).exits(0).json();
    let always = json!({
        "overlaps": false, "deadLinks": 0, "foreign": 0, "scrollsSideways": false, "innerScrollBoxes": 0,
        "dark": dark, "legible": true,
    });
    for (name, expected) in always.as_object().unwrap() {
        assert_eq!(&seen[name], expected, "{name} at {width} px: {seen:#}");
    }
    seen
}

#[test]
fn the_report_lays_out_in_light_and_dark_with_3_nodes_and_with_300() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "printf '<img src=x>%0999d' 0 | tee greet.txt")]);
    let plans = [(3, 2, [(DESKTOP, false), (PHONE, true)]), (300, 0, [(DESKTOP, true), (PHONE, false)])];
    for (count, arrows, views) in plans {
        let after_code = (1..count).map(|number| format!("id: n{number}, command: 'true', depends_on: [code]"));
        let nodes: Vec<String> = after_code.chain(["@code".to_owned()]).collect();
        let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 0);
        for (width, dark) in views {
            let seen = look_at(&project, &run.evidence, width, dark, None);
            assert_eq!(
                [&seen["verdict"], &seen["sections"]],
                ["passed", "Changes Graph Timeline Gates Nodes Cost Verify"]
            );
            assert_eq!([&seen["namedInGraph"], &seen["arrows"]], [count, arrows]);
        }
    }
}

#[test]
fn a_reviewer_finds_pytests_error_a_node_a_log_and_a_file_in_the_report_of_an_unpacked_zip() {
    let mut project = Project::empty();
    use_tools(&mut project, &["python/bin"]);
    project.commit(&[
        (".gitignore", "__pycache__\n.pytest_cache\n"),
        ("src/shop.py", "import os\n\nRATE = 3\n"),
        ("tests/test_shop.py", "import shop\ndef test_rate(): assert shop.RATE\n"),
    ]);
    let scripts = [("rate", "sed -i s/3/os.rate/ src/shop.py"), ("survey", "echo a,b > $PARAPH_OUT/data.csv")];
    project.policy(&recipe("pytest"), &scripts);
    let mut nodes = vec!["@rate, max_attempts: 1".to_owned(), "@survey, produces: report".to_owned()];
    nodes.push("id: n1, command: 'true', depends_on: [survey]".to_owned());
    nodes.extend((2..=15).map(|number| format!("id: n{number}, command: 'true', depends_on: [n{}]", number - 1)));
    let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 1);
    let pack_and_unpack = "python -m zipfile -c run.zip evidence-1/*; rm -r evidence-1; unzip -q run.zip -d 'a copy'";
    shell(&project, pack_and_unpack);

    let error = "AttributeError: module 'os' has no attribute 'rate' (raised at src/shop.py:3)";
    assert_contains(&run.stderr, error);
    for width in [DESKTOP, PHONE] {
        let seen = look_at(&project, &project.root.join("a copy"), width, false, Some("n12"));
        assert_eq!(seen["errorOnFirstScreen"], error, "at {width} px");
        assert_eq!([&seen["namedInGraph"], &seen["arrows"]], [17, 15]);
        assert_contains(seen["nodeHeading"].as_str().unwrap_or_default(), "succeeded n12");
        assert_eq!(seen["downloads"], json!({"data.csv": "a,b\n"}));
        assert_contains(seen["log"].as_str().unwrap(), "ERROR collecting tests/test_shop.py");
    }
}
