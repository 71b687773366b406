//! Puts users' text into Markdown so that it stays text, and short enough for a job summary.

const LONGEST_SPAN: usize = 300;
const LONGEST_BLOCK: usize = 4000;

/// Returns at most `bytes` of the text, with a mark where it was cut.
pub fn shortened(text: &str, bytes: usize) -> String {
    let end = (0..=bytes.min(text.len())).rev().find(|&end| text.is_char_boundary(end)).unwrap_or(0);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// Returns the text with nothing that would end the line or steer a terminal.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A run of backticks that nothing in the text can close (CommonMark, "Code spans" and "Fenced code blocks").
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

pub fn code(text: &str) -> String {
    let text = one_line(&shortened(text, LONGEST_SPAN));
    let (fence, padding) = (fence(&text, 1), if text.is_empty() || text.contains('`') { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

pub fn block(text: &str) -> String {
    let lines: Vec<_> = shortened(text, LONGEST_BLOCK).lines().map(one_line).collect();
    let text = lines.join("\n");
    let fence = fence(&text, 3);
    format!("{fence}text\n{text}\n{fence}\n\n")
}

/// The cells are Markdown already. A bar ends a cell even within a code span, unless it is escaped.
pub fn table(head: &[String], rows: impl Iterator<Item = Vec<String>>) -> String {
    let line = |cells: &[String]| {
        format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| cell.replace('|', "\\|"))).join(" | "))
    };
    let rule = line(&vec!["---".into(); head.len()]);
    format!("{}{rule}{}\n", line(head), rows.map(|row| line(&row)).collect::<String>())
}

/// Says how many of `all` items were left out by showing only `most`.
pub fn left_out(all: usize, most: usize, what: &str) -> String {
    if all > most { format!("… and {} more {what}.\n\n", all - most) } else { String::new() }
}

/// Writes a section of one code span to a line, or nothing where there are no lines.
pub fn list(title: &str, lines: &[String]) -> String {
    const MOST: usize = 50;
    let items: String = lines.iter().take(MOST).map(|line| format!("- {}\n", code(line))).collect();
    match lines.len() {
        0 => String::new(),
        all => format!("### {title}\n\n{items}\n{}", left_out(all, MOST, "of these")),
    }
}
