//! Runs the shell commands in the manual's `console` blocks, and compares their output with the
//! manual's.

use tokio::process::Command;

use crate::support::{ADMIN_TOKEN, start_service};

const PAGES: [&str; 2] =
    [include_str!("../../README.md"), include_str!("../../docs/curation-locks.md")];

#[tokio::test]
#[ignore = "needs curl"]
async fn manual_requests_return_the_documented_responses() {
    let (_database, service) = start_service().await;
    let blocks = PAGES.iter().flat_map(|page| page.split("```console\n").skip(1));
    let lines = blocks.flat_map(|block| block.lines().take_while(|line| *line != "```"));
    let (commands, expected_lines): (Vec<_>, Vec<_>) =
        lines.filter(|line| !line.is_empty()).partition(|line| line.starts_with("$ "));
    let script: Vec<_> = commands.iter().map(|command| &command[2..]).collect();
    let script = script.join("\n").replace("http://127.0.0.1:8080", &service.url);

    let output =
        Command::new("bash").args(["-ec", &script]).env("TOKEN", ADMIN_TOKEN).output().await;
    let stdout = String::from_utf8(output.unwrap().stdout).unwrap();

    assert!(expected_lines.len() > 5 && stdout.lines().count() == expected_lines.len(), "{stdout}");
    for (actual_line, expected_line) in stdout.lines().zip(expected_lines) {
        // In the manual, `...` stands for any text.
        let pattern = glob::Pattern::escape(expected_line).replace("...", "*");
        assert!(
            glob::Pattern::new(&pattern).unwrap().matches(actual_line),
            "{actual_line}\ndoes not match the manual's\n{expected_line}"
        );
    }
}
