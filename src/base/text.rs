//! Counts things in words, and shortens text without splitting a character.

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
