//! Stores the names of tests, suites and files, and finds the parts of a name that change from one run to the next.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::Regex;

/// The parts of a name that differ between two runs of the same test.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // A temporary directory with the first name in it, and the names that `mktemp`, Python and pytest make up.
        r"(?-u:\B)(?:/[A-Za-z0-9_.+-]+)*/(?:tmp|Temp|T)/[A-Za-z0-9_.+-]+",
        r"/(?:\.?tmp[.-]?[A-Za-z0-9_]{6,}|pytest-[0-9]+|popen-gw[0-9]+)",
        // A UUID, and any long hexadecimal number.
        r"[[:xdigit:]]{8}(?:[-_][[:xdigit:]]{4}){3}[-_][[:xdigit:]]{12}",
        r"[[:xdigit:]]{12,}",
        // An object's address, as most languages and as the JVM print it.
        r"0[xX][[:xdigit:]]{6,}",
        r"@[0-9a-f]{4,16}(?-u:\b)",
        r"\$\$Lambda(?:\$[0-9]+)?(?:/(?:0x)?[[:xdigit:]]+)?",
        // A time of day with its fraction, a date with such a time, and the seconds since 1970.
        r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T _])?[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?",
        r"(?-u:\b)[12][0-9]{9}(?:\.[0-9]+)?(?-u:\b)",
        // A line number, in words or after a file's name.
        r"(?-u:\b)[Ll]ine:? [0-9]+",
        r"(?<ending>\.[A-Za-z][A-Za-z0-9]*)(?::[0-9]+){1,2}",
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// Every name that this process has read. The trees of a run share nearly all of their tests, so each text is stored
/// once and kept until the process ends.
static KNOWN: LazyLock<Mutex<HashMap<&'static str, Name>>> = LazyLock::new(Mutex::default);

/// A text from a report, which is cheap to copy and to compare. It is not masked.
#[derive(Debug, Clone, Copy)]
pub struct Name(&'static StoredName);

#[derive(Debug)]
struct StoredName {
    text: Box<str>,
    number: u32,
    normalised: u32,
}

impl Name {
    pub fn new(text: &str) -> Self {
        let mut known = KNOWN.lock();
        if let Some(name) = known.get(text) {
            return *name;
        }
        let normalised = match without_varying_parts(text) {
            Cow::Borrowed(_) => None,
            Cow::Owned(form) => Some(store(&mut known, &form, None).number()),
        };
        store(&mut known, text, normalised)
    }

    pub fn text(self) -> &'static str {
        &self.0.text
    }

    /// Gives a number above zero that only this text has.
    pub fn number(self) -> u32 {
        self.0.number
    }

    /// Gives a number that is shared by all names that differ only in addresses, random ids, times and line numbers.
    pub fn normalised(self) -> u32 {
        self.0.normalised
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.number() == other.number()
    }
}

fn store(known: &mut HashMap<&'static str, Name>, text: &str, normalised: Option<u32>) -> Name {
    if let Some(name) = known.get(text) {
        return *name;
    }
    let number = known.len() as u32 + 1;
    let stored = StoredName { text: text.into(), number, normalised: normalised.unwrap_or(number) };
    let name = Name(Box::leak(Box::new(stored)));
    known.insert(name.text(), name);
    name
}

/// Puts a NUL, which XML cannot hold, in the place of each varying part.
pub fn without_varying_parts(text: &str) -> Cow<'_, str> {
    VARYING.replace_all(text, "${ending}\0")
}

#[cfg(test)]
mod tests {
    use super::Name;

    fn are_alike(one: &str, other: &str) -> bool {
        Name::new(one).normalised() == Name::new(other).normalised()
    }

    #[test]
    fn what_varies_between_runs_is_left_out_of_a_name() {
        let pairs = [
            ("sum[1] Price@1b6d3586", "sum[1] Price@d716361"),
            ("sum [I@12345678", "sum [I@abcdefa"),
            ("maps Shop$$Lambda$41/0x0000000800c03a10@5e9f23b4", "maps Shop$$Lambda$7/0x00007f1c40003000@4783da3f"),
            ("test[<Foo object at 0x7f09fcb2aa20>]", "test[<Foo object at 0x10a2bc4d0>]"),
            ("finds 123e4567-e89b-12d3-a456-426614174000", "finds 9B2D11AA-0000-4C4C-8F8F-ABCDEFABCDEF"),
            ("test_key_5f2b8c01d9aa47e6", "test_key_0123456789012345"),
            ("reads /tmp/tmp.x8Kq2LmN0p/a.txt", "reads /var/folders/zz/k_9/T/junit42/a.txt"),
            ("test[/tmp/pytest-of-dev/pytest-3/in0]", "test[/tmp/pytest-of-dev/pytest-14/in0]"),
            ("src/lib.rs - add (line 12)", "src/lib.rs - add (line 120)"),
            ("example at ./spec/cart_spec.rb:12", "example at ./spec/cart_spec.rb:9"),
            ("test[2026-01-02T03:04:05.678]", "test[2026-01-03T00:00:00]"),
            ("test[1790000000.25]", "test[1790000003.5]"),
        ];
        for (one, other) in pairs {
            assert!(are_alike(one, other), "{one} and {other}");
        }
    }

    #[test]
    fn what_tells_two_tests_apart_stays() {
        let pairs = [
            ("case[0x10]", "case[0x20]"),
            ("case[1]", "case[2]"),
            ("installs react@18", "installs react@19"),
            ("sum[1] Price@1b6d3586", "sum[2] Price@1b6d3586"),
            ("reads /tmp/x1/a.txt", "reads /tmp/x2/b.txt"),
            ("tests/tmp/a.sh", "tests/tmp/b.sh"),
            ("a.rb:12", "a.py:12"),
            ("pipeline 1", "pipeline 2"),
        ];
        for (one, other) in pairs {
            assert!(!are_alike(one, other), "{one} and {other}");
        }
    }
}
