//! Tells an API key from the word that stands in its place for a local model server, which checks none.
//!
//! Such a word is no secret. Masking it would shred logs, and refuse every change that mentions it.

/// Only a variable whose name ends like this can hold a placeholder. A password may well be a plain word.
const KEY_NAMES: [&str; 2] = ["API_KEY", "AUTH_TOKEN"];
/// A single word of up to this many letters is a placeholder. A longer run of letters could be a random key.
const LONGEST_WORD: usize = 8;
/// A key of any length is a placeholder if it has only these words.
const USUAL_WORDS: &str = "123 1234 12345 a abc abc123 anthropic any anything api be can change changeme cpp dummy \
    empty fake for gemini goes here ignored insert is just key llama llm lm lmstudio local localhost me model my \
    needed no none not notneeded ollama openai placeholder real replace required server sk studio test testing the \
    this token unused used vllm with xxx xxxx your";

/// Tells whether a variable is meant for an API key, and holds a placeholder.
pub fn is_placeholder(name: &str, value: &str) -> bool {
    KEY_NAMES.iter().any(|ending| name.ends_with(ending)) && is_placeholder_key(value)
}

/// Tells whether an API key is a placeholder, such as `ollama` or `sk-no-key-required`. A doubtful value is a real key.
pub fn is_placeholder_key(value: &str) -> bool {
    let mut words = value.split(['-', '_', '.', ' ', '<', '>']).filter(|word| !word.is_empty());
    is_short_word(value) || words.all(is_usual_word)
}

/// Tells whether the text is short, and written as `word`, `Word` or `WORD`. A random key mixes cases and digits.
fn is_short_word(text: &str) -> bool {
    let [first, rest @ ..] = text.as_bytes() else { return false };
    text.len() <= LONGEST_WORD
        && first.is_ascii_alphabetic()
        && (rest.iter().all(u8::is_ascii_lowercase) || rest.iter().all(u8::is_ascii_uppercase))
}

fn is_usual_word(word: &str) -> bool {
    USUAL_WORDS.split(' ').any(|usual| usual.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_word_and_the_usual_phrases_are_placeholders() {
        let words = ["x", "test", "EMPTY", "Dummy", "ollama", "llamacpp", "placeholder"];
        let phrases = ["lm-studio", "not-needed", "sk-1234", "token-abc123", "sk-no-key-required", "<YOUR_API_KEY>"];
        for key in words.into_iter().chain(phrases) {
            assert!(is_placeholder("OPENAI_API_KEY", key) && is_placeholder("ANTHROPIC_AUTH_TOKEN", key), "{key}");
        }
    }

    #[test]
    fn whatever_could_be_a_real_key_or_is_a_password_is_not() {
        let random = ["k3J9x2Qp", "qZxTrBnm", "qzxtrbnmw", "0123456789", "dummy-key-0123456789"];
        for key in random.into_iter().chain(["sk-walrus", "walrus-tundra-piano", "dummy-provider-key"]) {
            assert!(!is_placeholder("OPENAI_API_KEY", key), "{key}");
        }
        assert!(!is_placeholder("PGPASSWORD", "changeme"));
    }
}
