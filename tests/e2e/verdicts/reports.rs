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

/// Runs one gate for each report, which copies it into place and exits with the code beside it. The run must fail.
fn verdicts(project: &Project, gate_fields: &str, reports: &[(&str, Vec<u8>, i32)]) -> Run {
    let mut policy = "gates:\n".to_owned();
    for (name, content, exit) in reports {
        project.write(&format!("samples/{name}"), content);
        let format = if name.ends_with(".xml") { "junit" } else { "sarif" };
        policy +=
            &format!("  {name}: {{command: cp samples/{name} .; exit {exit}, {format}: {name}, {gate_fields}}}\n");
    }
    project.policy(&policy, &[]);
    project.run(&[], &[], 1)
}

fn sarif_with(result: &str) -> Vec<u8> {
    format!(r#"{{"runs": [{{"results": [{result}]}}]}}"#).into_bytes()
}

#[test]
fn one_odd_character_neither_voids_junit_nor_hides_a_failure() {
    let oddities: [&[u8]; 9] =
        [b"\0", b"\x0c", b"\xe9", "\u{fffe}".as_bytes(), b"&#0;", b"&#xD800;", b"&#99999999999;", b"&nbsp;", b"a & b"];
    let names: Vec<String> = (0..oddities.len()).map(|number| format!("odd-{number}.xml")).collect();
    let mut reports = Vec::new();
    for (name, odd) in names.iter().zip(oddities) {
        let around = [
            "<testsuite><testcase name='a",
            "'><system-out>",
            "<![CDATA[",
            "]]></system-out></testcase><testcase name='b'><failure>&lt;<![CDATA[&&]]></failure></testcase></testsuite>",
        ];
        reports.push((name.as_str(), around.map(str::as_bytes).join(odd), 0));
    }
    let wide = "\u{feff}<?xml version='1.0' encoding='UTF-16'?><testsuite><testcase name='a'/>\
        <testcase name='b'><failure>&lt;&amp;&amp;</failure></testcase></testsuite>";
    reports.push(("wide.xml", wide.encode_utf16().flat_map(u16::to_le_bytes).collect(), 0));

    let run = verdicts(&Project::empty(), "", &reports);

    for (name, ..) in reports {
        let gate = run.gate("result", name);
        assert_eq!([&gate["proof"], &gate["findings"][0]["message"]], ["1 of 2 tests failed", "<&&"], "{name}");
    }
}

#[test]
fn one_odd_value_does_not_void_sarif_and_an_unknown_level_is_a_failure() {
    let at = |line: &str| {
        let place = format!(r#"{{"artifactLocation": {{"uri": "app.txt"}}, "region": {{"startLine": {line}}}}}"#);
        format!(r#"{{"level": "warning", "locations": [{{"physicalLocation": {place}}}]}}"#)
    };
    let cases = [
        ("negative.sarif", at("-1"), "app.txt:null warning"),
        ("quoted.sarif", at("\"3\""), "app.txt:null warning"),
        ("huge.sarif", at("99999999999"), "app.txt:null warning"),
        ("nulls.sarif", r#"{"ruleId": 7, "message": null, "locations": null}"#.into(), "?:null warning"),
        ("text.sarif", "{\"message\": {\"text\": \"\\ud83d\t\n\0\"}}".into(), "?:null warning"),
        ("capitals.sarif", r#"{"level": "ERROR"}"#.into(), "?:null failure"),
        ("unknown.sarif", r#"{"level": "critical"}"#.into(), "?:null failure"),
        ("number.sarif", r#"{"level": 2}"#.into(), "?:null failure"),
        ("kind.sarif", r#"{"kind": "bug"}"#.into(), "?:null failure"),
        ("suppression.sarif", r#"{"level": "error", "suppressions": [null]}"#.into(), "?:null failure"),
        ("no-object.sarif", r#""something broke""#.into(), "?:null failure"),
    ];

    let run = verdicts(&Project::new(), "", &cases.each_ref().map(|(name, result, _)| (*name, sarif_with(result), 0)));

    for (name, _, found) in cases {
        assert_eq!(places(&run, name), found, "{name}");
        assert_eq!(run.gate("result", name)["status"], if found.ends_with("failure") { "failed" } else { "passed" });
    }
}

#[test]
fn a_runners_retry_is_folded_only_for_one_name_in_one_suite_on_exit_0() {
    let red = |name: &str| format!("<testcase classname='shop' name='{name}'><failure/></testcase>");
    let green = |name: &str| format!("<testcase classname='shop' name='{name}'/>");
    let suite = |cases: String| format!("<testsuite name='shop'>{cases}</testsuite>");
    let cases = [
        ("retried.xml", suite(red("a") + &green("b") + &green("a")), 0, "2 tests run, flaky: shop::a"),
        ("exit.xml", suite(red("a") + &green("a")), 1, "1 of 2 tests failed"),
        ("last.xml", suite(green("a") + &red("a")), 0, "1 of 2 tests failed"),
        ("suites.xml", suite(red("a")) + &suite(green("a")), 0, "1 of 2 tests failed"),
        ("alike.xml", suite(red("a@1b6d3586") + &green("a@4554617c")), 0, "1 of 2 tests failed"),
        ("skipped.xml", suite(red("a") + &red("a").replace("failure", "skipped")), 0, "1 of 1 test failed"),
    ];
    let reports = cases
        .each_ref()
        .map(|(name, suites, exit, _)| (*name, format!("<testsuites>{suites}</testsuites>").into(), *exit));

    let run = verdicts(&Project::empty(), "", &reports);

    for (name, _, _, proof) in cases {
        assert_eq!(run.gate("result", name)["proof"], proof, "{name}");
    }
}

#[test]
fn a_skip_or_a_failure_may_be_only_an_attribute() {
    let report = "<testsuite><testcase name='a' status='run' result='completed'/>\
        <testcase name='b' status='run' result='skipped'/><testcase name='c' status='FAILED'/></testsuite>";
    let run = verdicts(&Project::empty(), "", &[("marks.xml", report.into(), 0)]);
    assert_eq!(run.gate("result", "marks.xml")["tests"], json!({"total": 3, "failed": 1, "skipped": 1}));
}

#[test]
fn a_secret_that_is_a_word_of_the_format_hides_no_failure_and_is_masked_afterwards() {
    let mut project = Project::empty();
    project.set_env("MODE", "error");
    let junit = "<testsuite><testcase name='no error'><error message='an error'/></testcase></testsuite>";
    let sarif = sarif_with(r#"{"ruleId": "no error", "level": "error", "message": {"text": "an error"}}"#);

    let run = verdicts(&project, "secrets: MODE", &[("a.xml", junit.into(), 0), ("a.sarif", sarif, 0)]);

    for name in ["a.xml", "a.sarif"] {
        let (gate, finding) = (run.gate("result", name), &run.gate("result", name)["findings"][0]);
        assert_eq!([&gate["status"], &finding["title"], &finding["message"]], ["failed", "no ***", "an ***"]);
        assert!(!run.blob(&gate["reports"][name]).contains("error"), "{name}");
    }
}
