use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::process::without_colour;

const VALUE: &str = "dummy/secret+0123456789";

fn secrets() -> Secrets {
    let mut secrets = Secrets::default();
    assert!(secrets.add("MY_KEY", VALUE));
    secrets
}

#[test]
fn a_value_is_masked_plain_and_in_base64_at_any_alignment() {
    assert_eq!(secrets().mask_text(&format!("a {VALUE} b {VALUE}")), "a *** b ***");
    for prefix in ["", "u", "u:", "me:"] {
        let masked = secrets().mask_text(&STANDARD.encode(format!("{prefix}{VALUE}\n")));
        assert!(masked.contains("***") && masked.len() < 16, "{masked}");
    }
}

#[test]
fn keys_and_tokens_are_known_by_shape_and_prose_about_them_is_not() {
    let header = ["-----BEGIN", "PRIVATE", "KEY-----"].join(" ");
    let key = format!("+{header}\n+{}\n+-----END PRIVATE KEY-----\n", "QUJD".repeat(16));
    assert_eq!(Secrets::default().mask_text(&key), "+***\n");
    assert_eq!(Secrets::default().mask_text(&format!("token=ghp_{}.", "a1".repeat(18))), "token=***.");
    let prose = format!("A key starts with {header} and so on.");
    assert_eq!(Secrets::default().mask_text(&prose), prose);
}

#[test]
fn only_a_secret_that_a_change_adds_counts() {
    let old = format!("key = {VALUE}\n");
    assert_eq!(secrets().introduced(old.as_bytes(), format!("# note\n{old}").as_bytes()), None);
    let found = secrets().introduced(old.as_bytes(), format!("{old}again = {VALUE}\n").as_bytes());
    assert_eq!(found, Some(("the value of MY_KEY".to_owned(), 2)));
}

#[test]
fn half_a_secret_does_not_survive_at_the_cut_of_a_long_stream() {
    let (first, second) = VALUE.split_at(12);
    let filler = "x".repeat(1000);
    let stream = CapturedOutput {
        head: format!("{filler}{first}").into(),
        dropped: 5,
        tail: format!("{second}{filler}").into(),
    };
    let text = String::from_utf8(secrets().mask_stream(&stream)).unwrap();
    assert!(!text.contains(first) && !text.contains(second), "{text}");
}

/// What a terminal does not show or a view removes, as programs and their reports write it.
const INVISIBLE: [&str; 25] = [
    "\x1b[01;31m\x1b[K",
    "\x1b[38:5:9m",
    "\x1b[?25l",
    "\x1b(B\x1b[m",
    "\x1b]8;;https://example.com/\x07",
    "\x1b]8;;\x1b\\",
    "\x1b",
    "\r",
    "\0",
    "\x7f",
    "\u{85}",
    "\u{200b}",
    "\u{fffe}",
    "&#27;[0m",
    "&#x1B;[0m",
    "&amp#27;[0m",
    "&amp;#27;[0m",
    "&#13;",
    "#x1B[0m",
    r"\u001b[0m",
    r"\u001b]0;title\u0007",
    r"\u{1b}[0m",
    r"\x1b[0m",
    r"\033[0m",
    r"\r",
];

fn token() -> String {
    format!("ghp_{}", "a1".repeat(18))
}

#[test]
fn a_secret_is_masked_across_each_invisible_part_at_each_place() {
    let secrets = secrets();
    for secret in [VALUE, &token()] {
        for part in INVISIBLE {
            for settings in 1..secret.len() {
                let text = format!("é {}{part}{} é", &secret[..settings], &secret[settings..]);
                assert_eq!(secrets.mask_text(&text), "é *** é", "{text:?}");
                assert!(secrets.occur_in(&serde_json::to_vec(&text).unwrap()), "{text:?} in JSON");
            }
        }
    }
}

#[test]
fn a_token_is_masked_right_after_a_colour_or_an_escaped_line_break_but_not_inside_a_word() {
    for before in ["\x1b[1m", "loading\x1b[2K", "loading\r", r"line\n", "#x1B[1m"] {
        assert_eq!(Secrets::default().mask_text(&format!("{before}{}", token())), format!("{before}***"));
    }
    let name = format!("\x1b[1mtask-{}", "a1".repeat(20));
    assert_eq!(Secrets::default().mask_text(&name), name);
}

#[test]
fn a_word_that_only_resembles_a_token_does_not_hide_a_real_one() {
    assert_eq!(Secrets::default().mask_text(&format!("task-or-job-{}", token())), "task-or-job-***");
}

#[test]
fn a_secret_inside_a_link_is_masked() {
    let link = |secret: &str| format!("\x1b]8;;https://example.com/?key={secret}\x07here");
    assert_eq!(secrets().mask_text(&link(VALUE)), link("***"));
}

#[test]
fn a_value_that_holds_an_escape_of_its_own_is_masked_across_colours() {
    let mut secrets = Secrets::default();
    secrets.add("PASSWORD", r"dummy\bpassword");
    assert_eq!(secrets.mask_text("a dummy\\bpass\x1b[0mword b"), "a *** b");
}

#[test]
fn a_coloured_secret_counts_once_and_on_its_own_line() {
    let coloured = format!("\x1b[0m\r\n\r\n{}\r\n", VALUE.replace('/', "\x1b[1m/"));
    assert_eq!(secrets().introduced(b"", coloured.as_bytes()), Some(("the value of MY_KEY".to_owned(), 3)));
    assert_eq!(secrets().introduced(VALUE.as_bytes(), coloured.as_bytes()), None);
    assert_eq!(secrets().introduced(VALUE.as_bytes(), format!("{VALUE}\r\n").as_bytes()), None);
}

#[test]
fn a_value_is_left_if_any_of_its_names_is_granted() {
    let mut secrets = secrets();
    secrets.add("SAME_KEY", VALUE);
    let text = format!("{VALUE} {}", token());
    assert_eq!(secrets.mask_values(text.as_bytes(), &["MY_KEY".to_owned()]), text.as_bytes());
    assert_eq!(secrets.mask_values(text.as_bytes(), &[]), format!("*** {}", token()).as_bytes());
}

#[test]
fn half_a_coloured_secret_does_not_survive_at_the_cut_of_a_long_stream() {
    let colour = |text: &str| text.replace("", &"\x1b[01;31m".repeat(10));
    let (first, second) = VALUE.split_at(12);
    let filler = "x".repeat(1000);
    let stream = CapturedOutput {
        head: (filler.clone() + &colour(first)).into(),
        dropped: 5,
        tail: (colour(second) + &filler).into(),
    };
    let text = String::from_utf8(secrets().mask_stream(&stream)).unwrap();
    assert!(text.starts_with('x') && text.ends_with('x') && !text.contains('\x1b'), "{text:?}");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_view_joins_a_masked_value(
        noise in r"([\x00\x1b\r\\\[\]&#;xu{}0127bmé]|&#27;){0,24}",
        parts in prop::collection::vec(prop::option::of(prop::sample::select(&INVISIBLE[..])), VALUE.len()),
    ) {
        let mut text = format!("{noise}\n");
        for (character, part) in VALUE.chars().zip(parts) {
            text.push(character);
            text.push_str(part.unwrap_or_default());
        }
        let masked = secrets().mask_text(&(text + &noise));
        let shown = without_colour(&masked).replace(char::is_control, "");
        prop_assert!(shown.contains("***") && !shown.contains(VALUE), "{shown:?}");
    }
}
