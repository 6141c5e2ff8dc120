//! What real tools write, read into counts and places.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Project, Run};

const FILES: [&str; 9] = [
    "calc.py",
    "tests/test_calc.py",
    "src/lib.rs",
    "web/node.test.mjs",
    "web/sum.spec.js",
    "web/app.js",
    "web/app.ts",
    "main.c",
    "other/src/lib.rs",
];

/// One gate for each report, which it writes or prints by its ending.
fn read(files: &[&str], reports: &[(&str, String)]) -> (Project, Run) {
    let project = Project::empty();
    let mut policy = "gates:\n".to_owned();
    for (name, content) in reports {
        project.write(&format!("samples/{name}"), content);
        policy += &match name.rsplit('.').next() {
            Some("xml") => format!("  {name}: {{command: cp samples/{name} ., junit: {name}}}\n"),
            Some("sarif") => format!("  {name}: {{command: cp samples/{name} ., sarif: {name}}}\n"),
            _ => format!("  {name}: {{command: cat samples/{name}; exit 1}}\n"),
        };
    }
    project.commit(&files.iter().map(|file| (*file, "")).collect::<Vec<_>>());
    project.policy(&policy, &[]);
    let run = project.run(&[], &[], 1);
    (project, run)
}

fn places(run: &Run, gate: &str) -> String {
    let place = |found: &Value| {
        format!("{}:{} {}", found["path"].as_str().unwrap_or("?"), found["line"], found["level"].as_str().unwrap())
    };
    run.gate("result", gate)["findings"].as_array().unwrap().iter().map(place).collect::<Vec<_>>().join(", ")
}

fn failing_case(class: &str, text: &str) -> String {
    format!(
        "<testsuite><testcase classname='{class}' name='t'><failure><![CDATA[{text}]]></failure></testcase></testsuite>"
    )
}

#[test]
fn reports_of_real_tools_give_counts_and_the_failing_line() {
    let expected = [
        ("pytest.xml", Some([3, 1, 1]), "tests/test_calc.py:12 failure"),
        ("nextest.xml", Some([2, 1, 0]), "src/lib.rs:12 failure"),
        ("node.xml", Some([3, 1, 1]), "web/node.test.mjs:7 failure"),
        ("jest.xml", Some([2, 1, 0]), "web/sum.spec.js:3 failure"),
        ("ruff.sarif", None, "calc.py:1 failure"),
        ("eslint.sarif", None, "web/app.js:2 failure, web/app.js:1 warning"),
        ("mypy.txt", None, "calc.py:5 failure"),
        ("tsc.txt", None, "web/app.ts:2 failure"),
        ("clippy.txt", None, "src/lib.rs:2 failure"),
        ("gcc.txt", None, "main.c:3 failure, main.c:2 warning"),
    ];
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/reports");
    let saved_forms: [fn(String) -> String; 2] =
        [|text| text, |text| format!("\u{feff}\n{}", text.replace('\n', "\r\n"))];
    for saved in saved_forms {
        let (_project, run) = read(
            &FILES,
            &expected.map(|(name, ..)| (name, saved(std::fs::read_to_string(fixtures.join(name)).unwrap()))),
        );
        for (name, counts, found) in expected {
            let counts =
                counts.map(|[total, failed, skipped]| json!({"total": total, "failed": failed, "skipped": skipped}));
            assert_eq!(
                (&run.gate("result", name)["tests"], places(&run, name).as_str()),
                (&json!(counts), found),
                "{name}"
            );
        }
    }
}

#[test]
fn frames_of_other_languages_are_matched_against_the_tree_and_never_guessed() {
    let files = [
        "src/test/java/shop/CartTest.java",
        "src/test/java/bank/CartTest.java",
        "util/Assert.java",
        "cart/cart_test.go",
        "bank/cart_test.go",
        "Shop/Cart.cs",
        "Shop.Tests/CartTests.cs",
        "utils.py",
        "app/main.py",
    ];
    let cases = [
        (
            "jvm.xml",
            "shop.CartTest",
            "at org.junit.Assert.fail(Assert.java:89)\n at shop.CartTest.total(CartTest.java:31)",
            "src/test/java/shop/CartTest.java:31",
        ),
        ("go.xml", "example.com/shop/cart", "    cart_test.go:14: got 3", "cart/cart_test.go:14"),
        ("go-twins.xml", "example.com/shop", "    cart_test.go:14: got 3", "?:null"),
        (
            "dotnet.xml",
            "Shop.Tests.CartTests",
            "at Shop.Cart.Total() in C:\\src\\Shop\\Cart.cs:line 9\n at T() in C:\\src\\Shop.Tests\\CartTests.cs:line 21",
            "Shop.Tests/CartTests.cs:21",
        ),
        (
            "python.xml",
            "",
            "File \"/venv/lib/site-packages/x/utils.py\", line 3, in f\nFile \"/build/app/main.py\", line 8, in g",
            "app/main.py:8",
        ),
        ("colour.xml", "", "\x1b[31mapp/main.py\x1b[0m:5: boom", "app/main.py:5"),
        ("pyright.txt", "", "  /build/app/main.py:4:9 - error: no such name", "app/main.py:4"),
    ];
    let (_project, run) = read(
        &files,
        &cases.map(|(name, class, text, _)| {
            (name, if name.ends_with("xml") { failing_case(class, text) } else { text.to_owned() })
        }),
    );
    for (name, _, _, place) in cases {
        assert_eq!(places(&run, name), format!("{place} failure"), "{name}");
    }
}

#[test]
fn sarif_levels_come_from_rules_and_suppressed_results_do_not_count() {
    let at = json!([{"physicalLocation": {"artifactLocation": {"uri": "my%20file.c", "uriBaseId": "SRC"}, "region": {"startLine": 4}}}]);
    let report = json!({"runs": [{
        "tool": {"driver": {"rules": [{"id": "R1", "defaultConfiguration": {"level": "error"}}]}},
        "originalUriBaseIds": {"SRC": {"uri": "lib/"}},
        "results": [
            {"ruleIndex": 0, "message": {"text": "counts"}, "locations": at},
            {"ruleId": "R1", "message": {"text": "silenced"}, "suppressions": [{"kind": "inSource"}]},
            {"ruleId": "R1", "kind": "pass", "message": {"text": "fine"}},
            {"ruleId": "R2", "message": {"text": "no level"}},
        ],
    }]});
    let (_project, run) = read(&["lib/my file.c", "my file.c"], &[("lint.sarif", report.to_string())]);
    assert_eq!(places(&run, "lint.sarif"), "lib/my file.c:4 failure, ?:null warning");
}
