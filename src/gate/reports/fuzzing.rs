//! The fuzz target for all that a gate can write or print.

use std::path::Path;

use super::{Coverage, ReportContents, ReportContext, Selection, TestList, junit, newly_red, sarif, text};
use crate::event::Exit;
use crate::gate::Locator;
use crate::process::{ChildSettings, Secrets, end_with_first_error, likeliest_error, telling_lines};

const FILES: [&str; 6] = ["go.mod", "src/cart.py", "src/lib.rs", "src/cart.ts", "tests/test_cart.py", "cart.test.js"];

/// Reads the input as a report of tests, of lints and of coverage, and as a tool's plain output.
pub fn reports(input: &[u8]) {
    let locator = Locator::new(FILES.map(str::to_owned).into(), Path::new("/work/shop"), "");
    let (settings, secrets) = (ChildSettings::default(), Secrets::default());
    let text = text::cleaned(&String::from_utf8_lossy(input), &secrets);
    let context =
        ReportContext { settings: &settings, exit: Exit::Code(1), output: &text, locator: &locator, secrets: &secrets };

    let (mut tests, mut contents) = (Vec::new(), ReportContents::default());
    drop(junit::read(&text, &context, &mut tests, &mut contents));
    let tests = TestList::new(tests);
    assert!(tests.missing_from(&tests, Selection::Ran).is_empty(), "a report has all of its own tests");
    assert!(newly_red(&tests, &tests).is_empty(), "no failure of a report is new to itself");
    drop(sarif::read(&text, &context, &mut contents));
    drop(Coverage::default().add(&text, &locator));
    drop(locator.diagnostics(&text));
    drop((likeliest_error(&text), telling_lines(&text, 3), end_with_first_error(&text, 100, 3)));
}
