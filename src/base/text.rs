//! Counts things in words, shortens text without splitting a character, and quotes it for a shell.

/// Writes a number with its noun, such as "1 node" or "2 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Takes at most `most` bytes from the start of a text.
pub fn first_bytes(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// Takes at most `most` bytes from the end of a text.
pub fn last_bytes(text: &str, most: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(most))..]
}

/// Quotes text, if it needs that, as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let needs_no_quotes = |character: char| character.is_alphanumeric() || "/._-+=:@,".contains(character);
    if !text.is_empty() && text.chars().all(needs_no_quotes) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_never_splits_a_character() {
        assert_eq!(first_bytes("aéb", 2), "a");
        assert_eq!(last_bytes("aéb", 2), "b");
        assert_eq!([first_bytes("aéb", 9), last_bytes("aéb", 9)], ["aéb", "aéb"]);
    }
}
