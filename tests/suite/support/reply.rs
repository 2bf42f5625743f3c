//! Assertions about a tool's reply.

use serde_json::Value;

/// Facts are looked for without regard to case.
#[derive(Debug, Clone)]
pub struct Reply {
    pub text: String,
    pub is_error: bool,
}

impl Reply {
    #[track_caller]
    pub fn of(message: &Value) -> Self {
        let Some(content) = message["result"]["content"].as_array() else {
            panic!("not a tool's result: {message}")
        };
        let parts: Vec<_> = content
            .iter()
            .map(|part| part["text"].as_str().unwrap())
            .collect();
        Self {
            text: parts.join("\n"),
            is_error: message["result"]["isError"] == true,
        }
    }

    pub fn has(&self, fact: &str) -> bool {
        self.text.to_lowercase().contains(&fact.to_lowercase())
    }

    #[track_caller]
    pub fn says(self, facts: &[&str]) -> Self {
        for fact in facts {
            assert!(self.has(fact), "{fact:?} is not in:\n{:.3000}", self.text);
        }
        self
    }

    #[track_caller]
    pub fn omits(self, facts: &[&str]) -> Self {
        for fact in facts {
            assert!(!self.has(fact), "{fact:?} is in:\n{:.3000}", self.text);
        }
        self
    }

    #[track_caller]
    pub fn ok(self, facts: &[&str]) -> Self {
        assert!(!self.is_error, "expected success:\n{:.3000}", self.text);
        self.says(facts)
    }

    #[track_caller]
    pub fn failed(self, facts: &[&str]) -> Self {
        assert!(self.is_error, "expected an error:\n{:.3000}", self.text);
        self.says(facts)
    }

    #[track_caller]
    pub fn refused(self, facts: &[&str]) -> Self {
        assert!(
            self.text.starts_with("Refused:"),
            "expected a refusal:\n{:.3000}",
            self.text
        );
        self.failed(facts)
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok(&[]).text;
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in:\n{text:.3000}"))
    }

    /// The first line that holds `fact`, for assertions about one row.
    #[track_caller]
    pub fn line(&self, fact: &str) -> Self {
        let mut lines = self.text.lines().map(|line| Self {
            text: line.to_owned(),
            is_error: self.is_error,
        });
        let Some(line) = lines.find(|line| line.has(fact)) else {
            panic!("{fact:?} is not in:\n{:.3000}", self.text)
        };
        line
    }

    /// The first UPID in the text.
    #[track_caller]
    pub fn upid(&self) -> String {
        let mut words = self
            .text
            .split(|c: char| c.is_whitespace() || "`\"(".contains(c));
        let Some(word) = words.find(|word| word.starts_with("UPID:") && word.len() > 20) else {
            panic!("no UPID in:\n{:.3000}", self.text)
        };
        word.trim_end_matches(|c| c != ':').to_owned()
    }
}
