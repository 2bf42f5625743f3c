//! Requests and replies as Proxmox reads and writes them.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// Percent-decoded, and without `/api2/json`.
    pub path: String,
    /// From the query and the body, in order. An array repeats its key.
    pub params: Vec<(String, String)>,
    /// Counts TCP connections from 0.
    pub connection: usize,
}

/// What a hook does to a request.
#[derive(Clone)]
pub enum Action {
    /// Succeeds with this `data`.
    Data(Value),
    /// Fails as Proxmox does, with this status and message.
    Fail(u16, String),
    /// Answers with this status and body, whatever they are.
    Raw(u16, Vec<u8>),
    /// Answers with this status and `Location`.
    Redirect(u16, String),
    /// Answers as usual, then alters the `data`.
    Edit(Arc<dyn Fn(&mut Value) + Send + Sync>),
    /// Answers as usual, but late.
    Delay(Duration),
    /// Never answers.
    Hang,
    /// Closes the connection and does nothing.
    Drop,
    /// Carries the request out, then closes the connection without an answer.
    LoseReply,
}

impl Action {
    pub fn fail(status: u16, message: &str) -> Self {
        Self::Fail(status, message.to_owned())
    }

    pub fn edit(edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        Self::Edit(Arc::new(edit))
    }
}

#[derive(Debug)]
pub struct Fault {
    pub status: u16,
    pub message: String,
    /// A parameter, and what is wrong with it.
    pub parameter: Option<(String, String)>,
}

/// The whole JSON body of a success, or a failure.
pub type Answer = Result<Value, Fault>;

impl Fault {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            parameter: None,
        }
    }

    pub fn parameter(name: &str, problem: impl Into<String>) -> Self {
        Self {
            parameter: Some((name.to_owned(), problem.into())),
            ..Self::new(400, "Parameter verification failed.")
        }
    }

    /// Before an update to PVE 8.3, the message is in the status line alone.
    pub fn body(&self, with_message: bool) -> Vec<u8> {
        if matches!(self.status, 401 | 595..) {
            return Vec::new();
        }
        let mut body = json!({"data": null});
        if with_message {
            body["message"] = format!("{}\n", self.message).into();
        }
        if let Some((name, problem)) = &self.parameter {
            body["errors"] = json!({name: problem});
        }
        body.to_string().into_bytes()
    }
}

/// Every ordinary failure is a 500.
pub fn die<T>(message: impl Into<String>) -> Result<T, Fault> {
    Err(Fault::new(500, message))
}

pub fn ok(data: impl Into<Value>) -> Answer {
    Ok(Value::from_iter([("data", data.into())]))
}

pub fn list(rows: impl IntoIterator<Item = Value>) -> Answer {
    ok(Value::from_iter(rows))
}

/// `row` with the members of `more` that are not null.
pub fn with(mut row: Value, more: Value) -> Value {
    if let (Some(row), Value::Object(more)) = (row.as_object_mut(), more) {
        row.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
    row
}

impl Request {
    /// `POST /nodes/alder/vzdump`.
    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    /// The node that a request is forwarded to.
    pub fn node(&self) -> Option<&str> {
        self.path.strip_prefix("/nodes/")?.split('/').next()
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.values(name).last()
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.params
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    /// Asserts the method and path, and that these parameters are among those sent.
    #[track_caller]
    pub fn is(&self, line: &str, params: &[(&str, &str)]) -> &Self {
        assert_eq!(self.line(), line);
        for (name, value) in params {
            assert_eq!(self.param(name), Some(*value), "{name} of {self:?}");
        }
        self
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, Fault> {
        self.param(name)
            .ok_or_else(|| Fault::parameter(name, "property is missing and it is not optional"))
    }

    pub(super) fn flag_or(&self, name: &str, default: bool) -> Result<bool, Fault> {
        match self.param(name) {
            None => Ok(default),
            Some("0") => Ok(false),
            Some("1") => Ok(true),
            Some(other) => Err(mistyped(name, "boolean", other)),
        }
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Fault> {
        self.flag_or(name, false)
    }

    pub(super) fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Fault> {
        self.param(name)
            .map(|text| text.parse().map_err(|_| mistyped(name, "integer", text)))
            .transpose()
    }

    pub(super) fn vmid(&self, name: &str) -> Result<u32, Fault> {
        let text = self.required(name)?;
        text.parse().map_err(|_| mistyped(name, "integer", text))
    }

    /// The items of a comma-joined parameter.
    pub(super) fn items(&self, name: &str) -> Vec<&str> {
        self.values(name)
            .flat_map(|text| text.split(','))
            .filter(|item| !item.is_empty())
            .collect()
    }

    /// Rejects any parameter that is not among the space-separated `known`.
    pub(super) fn only(&self, known: &str) -> Result<(), Fault> {
        match self
            .params
            .iter()
            .find(|(name, _)| !known.split(' ').any(|key| key == name))
        {
            Some((name, _)) => Err(Fault::parameter(
                name,
                "property is not defined in schema and the schema does not allow additional \
                 properties",
            )),
            None => Ok(()),
        }
    }

    pub(super) fn not_implemented(&self) -> Answer {
        Err(Fault::new(
            501,
            format!("Method '{}' not implemented", self.line()),
        ))
    }

    /// Numbered lines from `start`, `limit` of them (50; 0 means all), and their total.
    pub(super) fn page_of(&self, lines: &[String]) -> Answer {
        let limit = match self.number("limit")?.unwrap_or(50) {
            0 => usize::MAX,
            limit => limit,
        };
        let numbered = lines
            .iter()
            .zip(1..)
            .skip(self.number("start")?.unwrap_or(0));
        // Proxmox sends each byte of a line as one code point.
        let rows = numbered
            .take(limit)
            .map(|(line, n)| json!({"n": n, "t": bytes_as_text(line)}));
        Ok(with(list(rows)?, json!({"total": lines.len()})))
    }
}

fn mistyped(name: &str, kind: &str, text: &str) -> Fault {
    Fault::parameter(name, format!("type check ('{kind}') failed - got '{text}'"))
}

pub fn bytes_as_text(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// `;` separates parameters as `&` does, and a second raw `=` cuts a value short.
pub fn parse_form(text: &str) -> impl Iterator<Item = (String, String)> {
    text.split(['&', ';'])
        .filter(|pair| !pair.is_empty())
        .map(|pair| {
            let mut parts = pair.split('=').map(|part| decode(&part.replace('+', " ")));
            (
                parts.next().unwrap_or_default(),
                parts.next().unwrap_or_default(),
            )
        })
}
