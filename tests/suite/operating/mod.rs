//! What an operator does around a running Longarm: HTTPS, backups and the doctor.

mod backup;
mod doctor;
pub mod https;

use std::process::Command;

use longarm_tests::{Process, binary};

/// Runs `longarm` to its end, with none of this process's environment but `PATH`.
pub async fn run_longarm(arguments: &[&str]) -> (bool, String, String) {
    run(Command::new(binary("longarm")).args(arguments)).await
}

pub async fn run(command: &mut Command) -> (bool, String, String) {
    let mut process = Process::spawn(command.env_clear().env("PATH", "/usr/bin:/bin"));
    (process.exited().await.success(), process.stdout(), process.stderr())
}

#[tokio::test]
async fn client_settings_hold_the_token_or_else_the_steps_to_sign_in() {
    let (token, file) = (format!("lga_{}", "a".repeat(40)), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, format!("{token}\n")).unwrap();
    let command = ["client-settings", "--public-url", "https://longarm.example.com/"];

    let (_, with_token, _) =
        run_longarm(&[&command[..], &["--token-file", file.path().to_str().unwrap()]].concat()).await;
    let (_, to_sign_in, _) = run_longarm(&command).await;

    for (printed, has_token) in [(with_token, true), (to_sign_in, false)] {
        let clients: Vec<_> = printed.split("\n\n").collect();
        let names: Vec<_> = clients.iter().filter_map(|client| client.lines().next()).collect();
        assert_eq!(names, ["Claude Code", "Claude", "Codex", "Cursor", "Gemini CLI", "opencode", "VS Code"]);
        for client in clients {
            assert!(client.contains("https://longarm.example.com/mcp"), "{client}");
            assert_eq!(client.contains(&format!("Bearer {token}")), has_token, "{client}");
        }
        assert_eq!(printed.contains("codex mcp login longarm"), !has_token);
    }
}

#[tokio::test]
async fn bash_completes_commands_and_their_flags() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(longarm "$@"); COMP_CWORD=$#; _longarm longarm "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, completed) in [("doc", "doctor\n"), ("admin tokens create --sco", "--scopes\n")] {
        let (_, stdout, stderr) =
            run(Command::new("bash").args(["-c", script]).arg(binary("longarm")).args(typed.split(' '))).await;
        assert_eq!(stdout, completed, "{stderr}");
    }
    for shell in ["zsh", "fish"] {
        let parse = format!(r#"set -o pipefail; "$0" completions {shell} | {shell} -n"#);
        let (parsed, _, stderr) = run(Command::new("bash").args(["-c", &parse]).arg(binary("longarm"))).await;
        assert!(parsed, "{shell}: {stderr}");
    }
}
