//! Secrets that are known by the words before them: a name, an option, a program.

use super::value::{Text, is_blank, is_in_line, is_name, is_quoting};
use super::{MASK, Span, is_secret_name};

/// How an option that says nothing by its name carries a password.
#[derive(Clone, Copy, PartialEq)]
enum Carries {
    /// `-p SECRET` or `-pSECRET`.
    Value,
    /// Only `-pSECRET`: with a space, the program prompts.
    Attached,
    /// `-u user:SECRET`, with this separator.
    After(char),
}

/// Programs, by how their names begin, and their password options.
const PASSWORD_OPTIONS: &[(&str, &[&str], Carries)] = &[
    (
        "curl",
        &["-u", "-U", "--user", "--proxy-user"],
        Carries::After(':'),
    ),
    ("ipmitool", &["-P"], Carries::Value),
    ("ldap", &["-w"], Carries::Value),
    ("login", &["-p"], Carries::Value),
    ("mariadb", &["-p"], Carries::Attached),
    ("mongo", &["-p"], Carries::Value),
    ("mosquitto_", &["-P"], Carries::Value),
    ("mysql", &["-p"], Carries::Attached),
    ("redis-cli", &["-a"], Carries::Value),
    ("smbclient", &["-U", "--user"], Carries::After('%')),
    ("sshpass", &["-p"], Carries::Value),
];

/// What sshpass runs. Their own `-p` is a port or a switch.
const SSH_CLIENTS: &[&str] = &["rsync", "scp", "sftp", "ssh", "ssh-copy-id"];

/// Words that show that what was echoed into their command is a password.
const PASSWORD_READERS: &[&str] = &["--password-stdin", "cryptsetup", "passwd", "smbpasswd"];

/// After these, a quoted `"NAME=a b"` is one assignment, and not a script that begins with one.
const TAKE_ASSIGNMENTS: &[&str] = &[
    "--data",
    "--data-urlencode",
    "--env",
    "--set",
    "-d",
    "-e",
    "echo",
    "env",
    "export",
];

/// Values that hide nothing.
const PLAIN_VALUES: &[&str] = &[MASK, "false", "no", "none", "null", "true", "yes", "{", "["];

pub fn scan(text: &str) -> Vec<Span> {
    let mut scanner = Scanner {
        text: Text(text),
        found: Vec::new(),
        read_up_to: 0,
        previous: 0..0,
        command: None,
        piped: None,
    };
    let mut at = 0;
    while at < text.len() {
        let end = scanner.text.skip(at, is_name);
        if end == at {
            scanner.punctuation(at);
        } else if at >= scanner.read_up_to {
            scanner.word(at..end);
            scanner.previous = at..end;
        }
        at = end.max(at + 1);
    }
    scanner.found
}

/// A command whose arguments may hold a password.
struct Command<'a> {
    program: &'a str,
    arguments: usize,
    /// The quote that is open, inside which `;` and `|` end nothing.
    quote: Option<u8>,
}

struct Scanner<'a> {
    text: Text<'a>,
    found: Vec<Span>,
    /// Words before this are part of a value. Not reading them again keeps the scan linear.
    read_up_to: usize,
    previous: Span,
    command: Option<Command<'a>>,
    /// The arguments of an `echo` whose output the current command reads.
    piped: Option<Span>,
}

impl Scanner<'_> {
    fn punctuation(&mut self, at: usize) {
        let byte = self.text.at(at);
        let ends_command = match byte {
            b';' | b'|' => true,
            b'&' => self.text.at(at + 1) == b'&',
            b'\n' => self.text.before(at) != b'\\',
            _ => false,
        };
        match &mut self.command {
            Some(command) if command.quote == Some(byte) => command.quote = None,
            Some(command) if command.quote.is_some() => {}
            Some(command) if matches!(byte, b'\'' | b'"') => command.quote = Some(byte),
            _ if ends_command => {
                let echo = self
                    .command
                    .take()
                    .filter(|command| is_echo(command.program));
                self.piped = echo.filter(|_| byte == b'|').map(|echo| echo.arguments..at);
            }
            _ => {}
        }
    }

    fn word(&mut self, span: Span) {
        let text = self.text;
        let word = text.slice(span.clone());
        if word == "UPID" {
            self.read_up_to = text.skip(span.end, |byte| is_name(byte) || b":@!.".contains(&byte));
        } else if word == "chpasswd" {
            self.chpasswd(span.end);
        } else if let Some(echoed) = self.piped.take_if(|_| self::reads_password(text, &span)) {
            self.echoed(echoed, None);
        } else if word.eq_ignore_ascii_case("authorization") || word == "Proxy-Authorization" {
            self.authorization(span.end);
        } else if word.eq_ignore_ascii_case("bearer") {
            self.bearer(span.end);
        } else if self.is_sql_password(word) {
            self.quoted_after(span.end);
        } else if is_secret_name(word) && !self.is_part_of_an_id(&span) {
            self.named(span.clone());
        } else if word.starts_with('-') {
            self.password_option(span.clone());
        }
        self.note_program(span);
    }

    fn note_program(&mut self, span: Span) {
        let program = self.text.slice(span.clone());
        let has_options = PASSWORD_OPTIONS
            .iter()
            .any(|(name, ..)| program.starts_with(name));
        let starts_another = match &self.command {
            None => has_options || is_echo(program),
            // An argument may be called anything, as in `echo mysql:secret`.
            Some(command) if is_echo(command.program) && command.quote.is_none() => false,
            Some(command) => {
                has_options || command.program == "sshpass" && SSH_CLIENTS.contains(&program)
            }
        };
        if starts_another && is_blank(self.text.at(span.end)) {
            self.command = Some(Command {
                program,
                arguments: span.end,
                quote: None,
            });
        }
    }

    /// `/etc/passwd: …`, `server.key: …`, `root@pam!token`, and what `passwd` and tests print.
    fn is_part_of_an_id(&self, name: &Span) -> bool {
        let is_label = self.text.at(name.end) == b':';
        match self.text.before(name.start) {
            b'!' => true,
            b'/' | b'{' | b'$' if is_label => {
                self.text.at(name.end + 1) != b' ' || self.text.before(name.start) == b'/'
            }
            _ => is_label && matches!(self.text.slice(name.clone()), "passwd" | "PASS"),
        }
    }

    /// Where the value starts, if `=` or `:` follows the name that ends at `name_end`.
    fn assignment(&self, name_end: usize) -> Option<usize> {
        let text = self.text;
        let sign = text.skip(text.skip(name_end, is_quoting), is_blank);
        let after = sign + 1 + usize::from(text.rest(sign).starts_with("=>"));
        match (text.at(sign), text.at(after)) {
            (b'=', b'=') | (b':', b':' | b'/') => None,
            // In a shell, what follows `NAME= ` is a command.
            (b'=', _) if sign == name_end => Some(after),
            (b'=' | b':', _) => Some(text.skip(after, is_blank)),
            _ => None,
        }
    }

    fn named(&mut self, name: Span) {
        let text = self.text;
        let word = text.slice(name.clone());
        let Some(from) = self.assignment(name.end) else {
            if word.starts_with('-') || word == "requirepass" {
                self.next_argument(name.end, Carries::Value);
            }
            return;
        };
        let mut value = text.value(from);
        if word.ends_with("APIToken") {
            // The token's id, before the secret, is worth keeping.
            let id = text.slice(value.clone()).rfind(['=', ':']);
            value.start += id.map_or(0, |end| end + 1);
        } else if value.start == from && !value.is_empty() {
            value.end = self.end_of_phrase(&name, from).unwrap_or(value.end);
        }
        self.add(value);
    }

    /// Where an unquoted value ends if it may hold spaces: a config line, or `-e "NAME=a b"`.
    fn end_of_phrase(&self, name: &Span, from: usize) -> Option<usize> {
        let text = self.text;
        let gap = text.slice(self.previous.end..name.start);
        let lead = gap.trim_end_matches([' ', '\t']);
        let starts_line = lead.ends_with('\n') || (lead.is_empty() && self.previous.is_empty());
        if starts_line && is_blank(text.before(from)) {
            return Some(text.skip(from, is_in_line));
        }
        let quote = gap.trim_start();
        let is_quoted = !quote.is_empty() && quote.bytes().all(is_quoting);
        (is_quoted && TAKE_ASSIGNMENTS.contains(&text.slice(self.previous.clone())))
            .then(|| text.closing(quote, from))
    }

    fn password_option(&mut self, span: Span) {
        let word = self.text.slice(span.clone());
        let program = self.command.as_ref().map_or("", |command| command.program);
        let row = PASSWORD_OPTIONS
            .iter()
            .find(|(name, ..)| program.starts_with(name));
        let Some(&(_, options, carries)) = row else {
            return;
        };
        let is_meant =
            |option: &&&str| word == **option || (option.len() == 2 && word.starts_with(**option));
        let Some(option) = options.iter().find(is_meant) else {
            return;
        };
        let end = span.start + option.len();
        match self.text.at(end) {
            b' ' | b'\t' if carries == Carries::Attached => {}
            b' ' | b'\t' => self.next_argument(end, carries),
            byte => self.argument(end + usize::from(byte == b'='), carries),
        }
        // Whatever follows sshpass's password is another program's.
        self.command.take_if(|command| command.program == "sshpass");
    }

    fn next_argument(&mut self, option_end: usize, carries: Carries) {
        let text = self.text;
        // In a JSON array, `"--password", "x"`.
        let gap = text.skip(option_end, is_quoting);
        let gap = gap + usize::from(gap > option_end && text.at(gap) == b',');
        let from = text.skip(gap, is_blank);
        if from > gap && !text.rest(from).starts_with("--") && !b"<>".contains(&text.at(from)) {
            self.argument(from, carries);
        }
    }

    fn argument(&mut self, from: usize, carries: Carries) {
        let value = self.text.value(from);
        self.add(match carries {
            Carries::After(separator) => self
                .text
                .trim(self.text.after(value, separator), is_quoting),
            Carries::Value | Carries::Attached => value,
        });
    }

    /// `Authorization: Basic SECRET`, where the scheme may be missing.
    fn authorization(&mut self, name_end: usize) {
        let text = self.text;
        let Some(from) = self.assignment(name_end) else {
            return;
        };
        let start = text.skip(from, is_quoting);
        let scheme_end = text.skip(start, |byte| byte.is_ascii_alphabetic());
        if text.at(scheme_end) == b' ' {
            self.add(text.value(text.skip(scheme_end, is_blank)));
        } else if !text.slice(start..scheme_end).ends_with("APIToken") {
            self.add(text.value(from));
        }
    }

    fn bearer(&mut self, word_end: usize) {
        const LONGEST_PROSE_WORD: usize = 15;
        let start = self.text.skip(word_end, is_blank);
        let end = self
            .text
            .skip(start, |byte| is_name(byte) || b".~+/=".contains(&byte));
        let token = self.text.slice(start..end);
        let is_prose =
            token.len() <= LONGEST_PROSE_WORD && !token.contains(|c: char| c.is_ascii_digit());
        if start > word_end && !is_prose {
            self.add(start..end);
        }
    }

    /// `IDENTIFIED BY` and `WITH PASSWORD`.
    fn is_sql_password(&self, word: &str) -> bool {
        let previous = self.text.slice(self.previous.clone());
        [
            ("identified", "by"),
            ("with", "password"),
            ("encrypted", "password"),
        ]
        .iter()
        .any(|(first, second)| {
            previous.eq_ignore_ascii_case(first) && word.eq_ignore_ascii_case(second)
        }) && self
            .assignment(self.previous.end + 1 + word.len())
            .is_none()
    }

    fn quoted_after(&mut self, word_end: usize) {
        let from = self.text.skip(word_end, is_blank);
        if from > word_end && is_quoting(self.text.at(from)) {
            self.add(self.text.value(from));
        }
    }

    /// `user:SECRET` from a pipe, a here-string or a here-document.
    fn chpasswd(&mut self, word_end: usize) {
        let text = self.text;
        let input = text.skip(word_end, is_blank);
        if let Some(echoed) = self.piped.take() {
            self.echoed(echoed, Some(':'));
        } else if text.rest(input).starts_with("<<<") {
            self.argument(
                text.skip(input + "<<<".len(), is_blank),
                Carries::After(':'),
            );
        } else if text.rest(input).starts_with("<<") {
            let mut end = text.skip(input, is_in_line);
            loop {
                let start = text.skip(end, |byte| !is_in_line(byte));
                end = text.skip(start, is_in_line);
                self.read_up_to = start;
                if !text.slice(start..end).contains(':') {
                    break;
                }
                self.add(text.after(start..end, ':'));
            }
        }
    }

    fn echoed(&mut self, arguments: Span, separator: Option<char>) {
        let text = self.text;
        let mut start = text.skip(arguments.start, is_blank);
        if text.at(start) == b'-' {
            start = text.skip(start, is_name);
        }
        let all = start..arguments.end;
        let secret = separator.map_or(all.clone(), |separator| text.after(all, separator));
        self.add(text.trim(secret, |byte| is_blank(byte) || is_quoting(byte)));
    }

    fn add(&mut self, value: Span) {
        let text = self.text.slice(value.clone());
        let is_literal = self.text.before(value.start) == b'\'';
        if !is_literal && (text.starts_with("$(") || text.starts_with('`')) {
            // A command, which the log is there to show. It may hold secrets of its own.
            return;
        }
        self.read_up_to = self.read_up_to.max(value.end);
        let is_plain = PLAIN_VALUES
            .iter()
            .any(|plain| text.eq_ignore_ascii_case(plain));
        if !is_plain && (is_literal || !is_variable(text)) {
            self.found.push(value);
        }
    }
}

fn is_echo(program: &str) -> bool {
    matches!(program, "echo" | "printf")
}

/// Not `/etc/passwd`, which is a file.
fn reads_password(text: Text, word: &Span) -> bool {
    PASSWORD_READERS.contains(&text.slice(word.clone())) && text.before(word.start) != b'/'
}

/// `$NAME` or `${name}`. A lower-case `$ecret` may well be a password.
fn is_variable(value: &str) -> bool {
    let is_upper = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    match (value.strip_prefix("${"), value.strip_prefix('$')) {
        (Some(name), _) => name.trim_end_matches('}').bytes().all(is_name),
        (None, name) => name.is_some_and(|name| name.bytes().all(is_upper)),
    }
}
