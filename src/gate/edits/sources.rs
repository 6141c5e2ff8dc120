//! Holds the test files that a change touched, before and after it, and finds the text of a test in them.

use anyhow::Result;

use super::definitions::{self, Definition};
use crate::event::FileId;
use crate::gate::reports::Test;
use crate::git::{ChangedFile, Store};

/// A larger file is taken for data, and is not searched for tests.
const MOST_SOURCE_BYTES: usize = 1 << 20;
/// A longer line of a test is not quoted.
const MOST_QUOTED_BYTES: usize = 160;

#[derive(Default)]
pub struct TestSources {
    /// The edited and the removed files, as they were.
    old: Vec<TestSource>,
    /// The edited and the added files, as they are.
    new: Vec<TestSource>,
}

struct TestSource {
    path: String,
    content: FileId,
    text: String,
    definitions: Vec<Definition>,
}

/// What a test is made of, apart from its name. Two tests with an equal body check the same thing.
#[derive(PartialEq, Eq, Hash)]
pub enum TestBody<'a> {
    /// The text of each definition of its name, and what its runner adds to that name, such as `[1-2]`.
    Text { definitions: Vec<&'a str>, case: &'a str },
    /// The content of its whole file, and its name without the parts that come from the file's path.
    File { content: &'a FileId, name: &'a str },
}

impl TestSources {
    pub fn read<'a>(store: &Store, files: impl IntoIterator<Item = &'a ChangedFile>) -> Result<Self> {
        let mut sources = Self::default();
        for file in files {
            for (content, list) in [(&file.old, &mut sources.old), (&file.new, &mut sources.new)] {
                if let Some(content) = content {
                    list.push(TestSource::new(&file.path, content, &store.blob(content)?));
                }
            }
        }
        Ok(sources)
    }

    /// Lists the path of each file that was there before, and whether it is gone.
    pub fn old_paths(&self) -> impl Iterator<Item = (&str, bool)> {
        self.old.iter().map(|old| (old.path.as_str(), self.new.iter().all(|new| new.path != old.path)))
    }

    /// Gives one line of a file as it was, if the change touched that file.
    pub fn old_line(&self, path: &str, number: u32) -> Option<&str> {
        let source = self.old.iter().find(|source| source.path == path)?;
        let line = source.text.lines().nth(number.checked_sub(1)? as usize)?.trim();
        (1..=MOST_QUOTED_BYTES).contains(&line.len()).then_some(line)
    }

    /// Finds the file and the line at which a test is now defined, if exactly one touched file defines it.
    pub fn place_now(&self, test: &Test) -> Option<(&str, u32)> {
        let mut places = files_of(&self.new, test).filter_map(|source| {
            let found = definitions::find(&source.definitions, test.id.text())?;
            Some((source.path.as_str(), found.definitions.last()?.line))
        });
        places.next().filter(|_| places.next().is_none())
    }

    /// Lists the bodies that a test may have had. There can be several if the report does not name its file.
    pub fn bodies_before(&self, test: &Test) -> Vec<TestBody<'_>> {
        files_of(&self.old, test).filter_map(|source| source.body(test)).collect()
    }

    pub fn bodies_now(&self, test: &Test) -> Vec<TestBody<'_>> {
        files_of(&self.new, test).filter_map(|source| source.body(test)).collect()
    }

    /// Tells whether the change wrote or edited the test's own text.
    pub fn has_new_body(&self, test: &Test) -> bool {
        let before = self.bodies_before(test);
        self.bodies_now(test).iter().any(|body| !before.contains(body))
    }
}

/// Gives the file of a test or, if that is not known, every file that it may be in.
fn files_of<'a>(sources: &'a [TestSource], test: &Test) -> std::vec::IntoIter<&'a TestSource> {
    let mut files: Vec<&TestSource> =
        sources.iter().filter(|source| test.file.is_none_or(|file| file.text() == source.path)).collect();
    // A file that defines the test's own name rules out those that only have the name of its module or its group.
    let rest_of_id = |source: &TestSource| Some(definitions::find(&source.definitions, test.id.text())?.case.len());
    if files.len() > 1
        && let Some(shortest) = files.iter().filter_map(|source| rest_of_id(source)).min()
    {
        files.retain(|source| rest_of_id(source).is_none_or(|length| length == shortest));
    }
    files.into_iter()
}

impl TestSource {
    fn new(path: &str, content: &FileId, bytes: &[u8]) -> Self {
        let text =
            if bytes.len() <= MOST_SOURCE_BYTES { String::from_utf8_lossy(bytes).into_owned() } else { String::new() };
        Self { path: path.to_owned(), content: content.clone(), definitions: definitions::read(&text), text }
    }

    fn body(&self, test: &Test) -> Option<TestBody<'_>> {
        let id = test.id.text();
        let name = id.rsplit("::").next().unwrap_or(id);
        let file_name = self.path.rsplit('/').next().unwrap_or(&self.path);
        let stem = file_name.split('.').next().unwrap_or(file_name);
        let is_own_file = test.file.is_some();
        // A script that is one test is named by its path.
        if name == file_name
            || name.ends_with(&format!("/{file_name}"))
            || (is_own_file && name == stem && self.definitions.is_empty())
        {
            return Some(TestBody::File { content: &self.content, name: "" });
        }
        match definitions::find(&self.definitions, id) {
            Some(found) => {
                let definitions = found.definitions.iter().map(|definition| definition.body.as_str()).collect();
                Some(TestBody::Text { definitions, case: found.case })
            }
            None => is_own_file.then_some(TestBody::File { content: &self.content, name }),
        }
    }
}
