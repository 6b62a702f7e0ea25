//! The simple commands of a shell line, which a `Bash(…)` rule is matched against one by one.

use std::sync::LazyLock;

use regex::Regex;

/// A command that is being read. A substitution or a subshell interrupts it with another.
#[derive(Default)]
struct Level {
    text: String,
    quote: Option<char>,
    /// The character that ends this substitution or subshell.
    closer: Option<char>,
}

/// The commands that `line` holds, or `None` if a quote or a bracket is left open.
pub(super) fn commands(line: &str) -> Option<Vec<String>> {
    static HERE_DOCUMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^<-?\s*\\?['"]?([A-Za-z_][\w.-]*)"#).expect("a valid pattern"));
    let (mut found, mut delimiters) = (Vec::new(), Vec::new());
    let (mut level, mut outer) = (Level::default(), Vec::new());
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match (c, level.quote) {
            (_, Some(quote)) if c == quote => {
                level.quote = None;
                level.text.push(c);
            }
            (_, Some('\'')) => level.text.push(c),
            ('\\', _) => {
                level.text.extend(chars.next().filter(|next| *next != '\n').into_iter().flat_map(|next| [c, next]))
            }
            ('`' | ')', None) if level.closer == Some(c) => {
                found.push(std::mem::replace(&mut level, outer.pop()?).text)
            }
            ('`' | '(', quote) if c == '`' || quote.is_none() || level.text.ends_with('$') => {
                let closer = Some(if c == '(' { ')' } else { c });
                outer.push(std::mem::replace(&mut level, Level { closer, ..Level::default() }));
            }
            (_, Some(_)) => level.text.push(c),
            ('"' | '\'', None) => {
                level.quote = Some(c);
                level.text.push(c);
            }
            ('#', None) if level.text.is_empty() || level.text.ends_with(' ') => {
                chars = rest[rest.find('\n').unwrap_or(rest.len())..].chars();
            }
            ('<', None) if !level.text.ends_with('<') => {
                delimiters.extend(HERE_DOCUMENT.captures(rest).map(|found| found[1].to_owned()));
                level.text.push(c);
            }
            // A redirection, such as `2>&1`.
            ('&', None) if level.text.ends_with(['<', '>']) || rest.starts_with('>') => level.text.push(c),
            ('\n', None) => {
                found.push(std::mem::take(&mut level.text));
                for delimiter in delimiters.drain(..) {
                    chars = after_line(chars.as_str(), &delimiter)?.chars();
                }
            }
            (';' | '&' | '|' | ')', None) => found.push(std::mem::take(&mut level.text)),
            (' ' | '\t', None) if level.text.ends_with(' ') => {}
            ('\t', None) => level.text.push(' '),
            _ => level.text.push(c),
        }
    }
    if level.quote.is_some() || !outer.is_empty() {
        return None;
    }
    found.push(level.text);
    Some(found.iter().map(|command| command.trim()).filter(|command| !command.is_empty()).map(Into::into).collect())
}

/// What follows the first line of `text` that is `delimiter`.
fn after_line<'a>(text: &'a str, delimiter: &str) -> Option<&'a str> {
    let mut rest = text;
    for line in text.split_inclusive('\n') {
        rest = &rest[line.len()..];
        if line.trim() == delimiter {
            return Some(rest);
        }
    }
    None
}

/// `command` without its first variable, shell keyword or wrapper such as `timeout 5`, if it begins with one.
pub(super) fn unwrapped(command: &str) -> Option<&str> {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?x)^(?:
            \w+=(?:"[^"]*"|'[^']*'|\S)*
            | if|then|elif|else|while|until|do|!|\{
            | (?:timeout|time|nice|nohup|stdbuf|xargs|command|builtin|exec|env|sudo) (?:\ (?:-\S+|[0-9.]+[smhd]?|\{\}))*
        )\ "#;
        Regex::new(pattern).expect("a valid pattern")
    });
    PREFIX.find(command).map(|prefix| &command[prefix.end()..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_split_where_the_shell_would_start_a_command() {
        let cases: [(&str, &[&str]); 8] = [
            ("cd a &&  rm\tb; ls | wc -l &", &["cd a", "rm b", "ls", "wc -l"]),
            (r#"echo 'a; rm b' "c | d" e\;f"#, &[r#"echo 'a; rm b' "c | d" e\;f"#]),
            (r#"echo "$(rm a) (b)" `id`"#, &["rm a", "id", r#"echo "$ (b)""#]),
            ("(cd a; make 2>&1 &> log)", &["cd a", "make 2>&1 &> log"]),
            ("ls # don't rm\nrm \\\n a", &["ls", "rm a"]),
            ("cat <<'END' > a\nrm b\ndon't\nEND\nls", &["cat <<'END' > a", "ls"]),
            ("cat <<<word\nrm a", &["cat <<<word", "rm a"]),
            ("", &[]),
        ];
        for (line, expected) in cases {
            assert_eq!(commands(line).unwrap(), expected, "{line}");
        }
        for line in ["echo 'a", "echo $(ls", "cat <<END\nrm a"] {
            assert_eq!(commands(line), None, "{line}");
        }
    }
}
