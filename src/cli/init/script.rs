//! Splits a project's shell scripts into commands and words. It knows quotes and `&&`, and nothing else of the shell.

use std::fmt;

/// These options change only what a program prints, or how soon it gives up.
const NOISE: [&str; 9] =
    ["-v", "-vv", "-vvv", "--verbose", "-q", "--quiet", "--no-fail-fast", "--color=always", "--color=yes"];

/// One command. Its words keep their quotes, so joining them gives the command back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShellCommand {
    /// The assignments before the program, such as `TZ=UTC`.
    pub variables: Vec<String>,
    pub words: Vec<String>,
    /// This is true if there is a pipe, a redirection, a `;` or the like, so that the words are not one program's.
    pub is_compound: bool,
}

impl ShellCommand {
    /// Splits a script at each `&&` and at the end of each line.
    pub fn split(script: &str) -> Vec<Self> {
        let mut commands = vec![Self::default()];
        let mut word = String::new();
        let mut quote = None;
        let mut is_compound = false;
        let text = script.replace("\\\n", " ") + "\n";
        let mut characters = text.chars().peekable();
        while let Some(mut character) = characters.next() {
            if quote.is_none() && character == '#' && word.is_empty() {
                character = characters.find(|next| *next == '\n').unwrap_or('\n');
            }
            let is_and = quote.is_none() && character == '&' && characters.next_if_eq(&'&').is_some();
            let ends_word = is_and || (quote.is_none() && character.is_whitespace()) || characters.peek().is_none();
            if ends_word {
                if let Some(command) = commands.last_mut() {
                    command.is_compound |= std::mem::take(&mut is_compound) || quote.is_some();
                    command.push(std::mem::take(&mut word));
                }
                if is_and || character == '\n' {
                    commands.push(Self::default());
                }
                continue;
            }
            word.push(character);
            match (quote, character) {
                (None | Some('"'), '\\') => word.extend(characters.next()),
                (None, '\'' | '"') => quote = Some(character),
                (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '`') => is_compound = true,
                (Some(opening), _) if opening == character => quote = None,
                _ => {}
            }
        }
        commands.retain(|command| !command.words.is_empty() || !command.variables.is_empty());
        commands
    }

    fn push(&mut self, word: String) {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if self.words.is_empty() && word.split_once('=').is_some_and(|(name, _)| is_name(name)) {
            self.variables.push(word);
        } else if !word.is_empty() {
            self.words.push(word);
        }
    }

    pub fn words(&self) -> Vec<&str> {
        self.words.iter().map(String::as_str).collect()
    }

    /// Gives the words without the options that make no difference to what is checked.
    pub fn essential_words(&self) -> Vec<&str> {
        self.words().into_iter().filter(|word| !NOISE.contains(word)).collect()
    }

    /// Writes other words behind this command's variables.
    pub fn with_words(&self, words: &[&str]) -> String {
        let variables = self.variables.iter().map(String::as_str);
        variables.chain(words.iter().copied()).collect::<Vec<_>>().join(" ")
    }
}

impl fmt::Display for ShellCommand {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.with_words(&self.words()))
    }
}

/// Removes some options from a command's words: `switches`, and `valued` together with the value of each.
pub fn without_options<'a>(words: &[&'a str], switches: &[&str], valued: &[&str]) -> Vec<&'a str> {
    let mut kept = Vec::new();
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        let name = word.split_once('=').map_or(word, |(name, _)| name);
        if valued.contains(&word) {
            words.next();
        } else if !valued.contains(&name) && !switches.contains(&name) {
            kept.push(word);
        }
    }
    kept
}

/// Lists the values that a command's words give to an option, under any of its names.
pub fn values_of<'a>(words: &[&'a str], names: &[&str]) -> Vec<&'a str> {
    let mut values = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.split_once('=') {
            Some((name, value)) if names.contains(&name) => values.push(value),
            None if names.contains(word) => values.extend(words.get(index + 1)),
            _ => {}
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_split_outside_quotes_and_comments() {
        let commands =
            ShellCommand::split("A='x y' one \"a && b\"&&two \\\n -x # three && four\nfive | six\nsay 'open");
        let texts: Vec<String> = commands.iter().map(ShellCommand::to_string).collect();
        assert_eq!(texts, ["A='x y' one \"a && b\"", "two -x", "five | six", "say 'open"]);
        assert_eq!(commands[0].variables, ["A='x y'"]);
        assert_eq!(commands.iter().map(|command| command.is_compound).collect::<Vec<_>>(), [false, false, true, true]);
    }

    #[test]
    fn an_option_is_found_with_a_space_or_an_equals_sign() {
        let words = ["mocha", "-R", "spec", "--reporter=dot", "--bail", "test"];
        assert_eq!(without_options(&words, &["--bail"], &["-R", "--reporter"]), ["mocha", "test"]);
        assert_eq!(values_of(&words, &["-R", "--reporter"]), ["spec", "dot"]);
    }
}
