//! Reads a patch into its files, and shows each with its figures and its lines.

use maud::{Markup, html};

use super::invisible::{invisible_characters, revealed};
use super::parts::{badge, fit, left_out_of};
use crate::base::{count, first_bytes};
use crate::process::Secrets;
use crate::report::text::headline;
use crate::report::tone::Tone;

const LINES_OF_A_FILE: usize = 1000;
const BYTES_OF_A_LINE: usize = 400;
const NAME_CHARACTERS: usize = 300;
const MOST_HEADERS: usize = 4;
/// The header of an added or deleted file ends like this unless it is a program, a link or a submodule.
const ORDINARY_MODE: &str = "file mode 100644";
/// A patch of at most this many lines starts out unfolded.
const MOST_LINES_UNFOLDED: usize = 80;
/// The room for the names and figures of a patch's files, apart from their lines.
const LIST_BYTES: usize = 128 << 10;

pub struct ShownPatch {
    /// The patch with whatever looks like a secret masked.
    text: String,
}

/// The part of a patch that is about one file.
struct PatchedFile<'a> {
    name: &'a str,
    /// The lines that say something about the file, such as its mode.
    headers: Vec<&'a str>,
    /// The lines from the start of its first hunk.
    lines: Vec<&'a str>,
    is_binary: bool,
}

impl ShownPatch {
    pub fn new(patch: &[u8]) -> Self {
        // A patch is stored exactly, so it may show a key that the repository already held.
        Self { text: Secrets::default().mask_text(&String::from_utf8_lossy(patch)) }
    }

    /// Counts its files and lines, such as "2 files · +10 −3".
    pub fn figures(&self) -> String {
        let files = self.files();
        let sum = |sign| files.iter().map(|file| file.lines_with(sign).count()).sum::<usize>();
        format!("{} · +{} −{}", count(files.len(), "file"), sum('+'), sum('-'))
    }

    /// Lists its files, each of which unfolds into its lines until those have filled `room` bytes. `whole` links to
    /// the patch itself.
    pub fn render(&self, room: usize, whole: &Markup) -> Markup {
        let files = self.files();
        let is_short = files.iter().map(|file| file.lines.len()).sum::<usize>() <= MOST_LINES_UNFOLDED;
        let mut room_left = room;
        let item = |file: &PatchedFile| {
            html! {
                details open[is_short] {
                    summary { (file.heading()) }
                    @let lines = file.first_lines(&mut room_left);
                    div {
                        @for header in file.headers.iter().filter(|header| !header.ends_with(ORDINARY_MODE)) {
                            p { (revealed(&headline(header, NAME_CHARACTERS))) }
                        }
                        @if !lines.is_empty() { pre.diff { @for line in &lines { (line) } } }
                        (left_out_of(file.lines.len() - lines.len(), "line", whole.clone()))
                    }
                }
            }
        };
        let items = fit(files.iter().map(item), room + LIST_BYTES);
        html! {
            div.card.list.files { (items.markup) }
            (left_out_of(items.left_out, "file", whole.clone()))
        }
    }

    fn files(&self) -> Vec<PatchedFile<'_>> {
        let mut files: Vec<PatchedFile> = Vec::new();
        // `lines` would drop the carriage return at the end of a line, which may be all that has changed.
        for line in self.text.split_terminator('\n') {
            if let Some(paths) = line.strip_prefix("diff --git ") {
                files.push(PatchedFile {
                    name: file_name(paths),
                    headers: Vec::new(),
                    lines: Vec::new(),
                    is_binary: false,
                });
            } else if let Some(file) = files.last_mut().filter(|file| !file.is_binary) {
                if line.starts_with("@@") || !file.lines.is_empty() {
                    file.lines.push(line);
                } else if line == "GIT binary patch" {
                    file.is_binary = true;
                } else if !["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) {
                    file.headers.push(line);
                }
            }
        }
        for file in &mut files {
            file.headers.truncate(MOST_HEADERS);
        }
        files
    }
}

impl<'a> PatchedFile<'a> {
    /// Lists the added or the removed lines, without their sign.
    fn lines_with(&self, sign: char) -> impl Iterator<Item = &'a str> {
        self.lines.iter().filter_map(move |line| line.strip_prefix(sign))
    }

    fn heading(&self) -> Markup {
        let has_header = |start: &str| self.headers.iter().any(|header| header.starts_with(start));
        let (tone, word) = if has_header("new file") {
            (Tone::Good, "added")
        } else if has_header("deleted file") {
            (Tone::Bad, "deleted")
        } else {
            (Tone::Plain, "changed")
        };
        html! {
            (badge(tone, word)) " " b { (revealed(&headline(self.name, NAME_CHARACTERS))) } " "
            small {
                @if self.is_binary {
                    "binary"
                } @else {
                    "+" (self.lines_with('+').count()) " −" (self.lines_with('-').count())
                }
                @if has_header("new mode") { " · new mode" }
            }
            @if let Some(caution) = self.caution() { " " (badge(Tone::Careful, caution)) }
        }
    }

    /// Names what a reader of the lines could easily miss.
    fn caution(&self) -> Option<&'static str> {
        let without_ending = |sign| self.lines_with(sign).map(|line| line.strip_suffix('\r').unwrap_or(line));
        let without_spaces = |sign| self.lines_with(sign).map(|line| line.split_ascii_whitespace().collect::<String>());
        let ends_in_cr = |sign| self.lines_with(sign).any(|line| line.ends_with('\r'));
        if without_ending('+').any(|line| invisible_characters(line).next().is_some()) {
            Some("invisible characters")
        } else if self.lines_with('+').next().is_none() || self.lines_with('-').next().is_none() {
            None
        } else if ends_in_cr('+') != ends_in_cr('-') {
            Some("line endings change")
        } else if without_spaces('+').eq(without_spaces('-')) && !self.lines_with('+').eq(self.lines_with('-')) {
            Some("only white space")
        } else {
            None
        }
    }

    /// Shows as many lines as there is room for, each with its number in the new file, and takes them off `room`.
    fn first_lines(&self, room: &mut usize) -> Vec<Markup> {
        let mut shown = Vec::new();
        let mut next_number = 0_u64;
        for line in self.lines.iter().take(LINES_OF_A_FILE) {
            let (class, is_in_new_file) = match line.as_bytes().first() {
                Some(b'@') => {
                    next_number = first_new_line(line).unwrap_or(0);
                    ("hunk", false)
                }
                Some(b'+') => ("good", true),
                Some(b'-') => ("bad", false),
                Some(b'\\') => ("hunk", false),
                _ => ("", true),
            };
            let number = is_in_new_file.then_some(next_number);
            next_number = next_number.saturating_add(is_in_new_file.into());
            let markup = html! {
                span class=(class) data-line=[number] {
                    (revealed(first_bytes(line, BYTES_OF_A_LINE)))
                    @if line.len() > BYTES_OF_A_LINE {
                        mark { "and " (count(line.len() - BYTES_OF_A_LINE, "more byte")) }
                    }
                }
            };
            let Some(left) = room.checked_sub(markup.0.len()) else { break };
            *room = left;
            shown.push(markup);
        }
        shown
    }
}

/// Reads the 7 from `@@ -1,2 +7,3 @@`.
fn first_new_line(hunk_header: &str) -> Option<u64> {
    hunk_header.split_once(" +")?.1.split([',', ' ']).next()?.parse().ok()
}

/// Takes the name from `a/NAME b/NAME`, in which git may have quoted both. Two names that differ are both kept.
fn file_name(paths: &str) -> &str {
    let same_name = || {
        let (old, new) = paths.split_at_checked(paths.len() / 2)?;
        let old = old.trim_matches('"').strip_prefix("a/")?;
        let new = new.strip_prefix(' ')?.trim_matches('"').strip_prefix("b/")?;
        (old == new).then_some(new)
    };
    same_name().unwrap_or(paths)
}
