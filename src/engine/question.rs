//! Tells a goal that asks a question from one that asks for a change.

/// A sentence that starts with one of these asks for a change, even if it ends with a question mark.
const ORDERS: [&str; 20] = [
    "add",
    "allow",
    "bump",
    "change",
    "convert",
    "create",
    "delete",
    "drop",
    "fix",
    "implement",
    "make",
    "mark",
    "move",
    "refactor",
    "remove",
    "rename",
    "replace",
    "turn",
    "update",
    "use",
];
/// These words only make an order polite, as in "could you please fix it?".
const POLITE_WORDS: [&str; 6] = ["can", "could", "would", "will", "you", "please"];

/// Tells whether some sentence of a goal is a question. Only then can an answer meet it.
pub fn asks_a_question(goal: &str) -> bool {
    goal.lines().any(|line| {
        let mut words: Vec<&str> = line.split_whitespace().map(|word| word.trim_end_matches([')', '"', '*'])).collect();
        // A question mark that stands alone within a line is an operator or a placeholder.
        let last = words.pop();
        words.retain(|word| !word.trim_matches('?').is_empty());
        words.extend(last);
        words.split_inclusive(|word| word.ends_with(['.', '!']) || ends_a_question(word)).any(is_question)
    })
}

fn ends_a_question(word: &str) -> bool {
    word.trim_end_matches('!').ends_with(['?', '？'])
}

fn is_question(sentence: &[&str]) -> bool {
    let mut words = sentence.iter().map(|word| word.trim_matches(|sign: char| !sign.is_alphanumeric()).to_lowercase());
    let verb = words.find(|word| !word.is_empty() && !POLITE_WORDS.contains(&word.as_str()));
    sentence.last().is_some_and(|word| ends_a_question(word))
        && verb.is_some_and(|verb| !ORDERS.contains(&verb.as_str()))
}

#[cfg(test)]
mod tests {
    use super::asks_a_question;

    #[test]
    fn a_question_mark_in_an_order_makes_no_question() {
        let questions = [
            "Why is CI red?",
            "CI is red. Any idea (of the cause?)",
            "Could you explain `a ?? b`?!",
            "Pourquoi ?",
            "为什么？",
        ];
        let orders = [
            "Explain the cart",
            "Replace unwrap() with the ? operator",
            "In cart.js, prefer ?? to ||",
            "Make name optional: String?",
            "The type should be `String?`",
            "Could you please fix the rounding?",
            "?",
        ];
        assert_eq!(questions.map(asks_a_question), [true; 5]);
        assert_eq!(orders.map(asks_a_question), [false; 7]);
    }
}
