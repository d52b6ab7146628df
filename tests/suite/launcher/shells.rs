//! Other login shells and other SSH servers.

use longarm_tests::{SshHost, SshHostBuilder, Visit};
use serde_json::json;

const SCRIPT: &str = r#"
# A comment with an odd ' and an odd "
word='it'\''s "quoted" \n $HOME !1 \\'
printf '%s\n' "$word" one\ two \
  "$(printf '%s' "a`echo b`")" $#
cat <<'END'
  \ $x ' !!
END
read -r line || echo "end of input"
echo problem >&2
exit 42
"#;
const PRINTS: &str = "it's \"quoted\" \\n $HOME !1 \\\\\none two\nab\n0\n  \\ $x ' !!\nend of input\n";

async fn assert_runs_in(shell: &str, host: SshHostBuilder) {
    let visit = Visit::to(host).await;
    // A first shell, a waiting one, and a command too long for one line.
    for script in [SCRIPT.to_owned(), SCRIPT.to_owned(), format!("#{}{SCRIPT}", "Ж".repeat(5000))] {
        let result = visit.run(&script).await.ok();
        assert_eq!(
            [&result["stdout"], &result["stderr"], &result["exit_code"]],
            [&json!(PRINTS), &json!("problem\n"), &json!(42)]
        );
    }
    assert_eq!(visit.run("echo ${BASH_VERSION:+ba}sh; pwd").await.stdout(), format!("{shell}\n/root\n"));
    assert_eq!(visit.run("set | grep -i ^longarm; pgrep -f some-random-word; echo rc=$?").await.stdout(), "rc=1\n");
    assert_eq!(visit.run("kill -9 $$").await.ok()["exit_code"], -9);
    let stdin = "a\0b\\0 %s '\"\\c\n\n";
    assert_eq!(visit.run_with("cat", json!({"stdin": stdin})).await.stdout(), stdin);
    assert_eq!(visit.get_server().await.ok()["reachable"], true);
}

#[tokio::test]
async fn bash() {
    assert_runs_in("bash", SshHost::builder()).await;
}

#[tokio::test]
async fn dash() {
    assert_runs_in("bash", SshHost::builder().login_shell("/bin/dash")).await;
}

#[tokio::test]
async fn zsh() {
    assert_runs_in("bash", SshHost::builder().login_shell("/bin/zsh")).await;
}

#[tokio::test]
async fn fish() {
    assert_runs_in("bash", SshHost::builder().login_shell("/bin/fish")).await;
}

#[tokio::test]
async fn tcsh() {
    assert_runs_in("bash", SshHost::builder().login_shell("/bin/tcsh")).await;
}

#[tokio::test]
async fn bash_named_sh() {
    assert_runs_in("bash", SshHost::builder().setup("ln -sf bash /bin/sh").login_shell("/bin/sh")).await;
}

#[tokio::test]
async fn dash_without_bash() {
    assert_runs_in("sh", SshHost::builder().without_bash()).await;
}

#[tokio::test]
async fn fish_without_bash() {
    assert_runs_in("sh", SshHost::builder().without_bash().login_shell("/bin/fish")).await;
}

#[tokio::test]
async fn busybox() {
    assert_runs_in("sh", SshHost::builder().busybox()).await;
}

#[tokio::test]
async fn dropbear() {
    assert_runs_in("bash", SshHost::builder().dropbear()).await;
}

#[tokio::test]
async fn dropbear_with_busybox() {
    assert_runs_in("sh", SshHost::builder().dropbear().busybox()).await;
}

#[tokio::test]
async fn another_login_shell_passes_on_what_its_own_start_up_file_exports() {
    let mut visit = Visit::start().await;
    for (shell, file, content) in [
        ("/bin/zsh", ".zshenv", "export FROM=zsh; echo noise; echo noise >&2"),
        ("/bin/tcsh", ".tcshrc", "setenv FROM tcsh; echo noise\n"),
        ("/bin/fish", "/etc/fish/config.fish", "set -x FROM fish; echo noise; echo noise >&2"),
    ] {
        visit.move_to(SshHost::builder().login_shell(shell).file(file, content).bashrc("export FROM=bash")).await;
        let result = visit.run("echo /bin/$FROM").await.ok();
        assert_eq!((&result["stdout"], &result["stderr"]), (&json!(format!("{shell}\n")), &json!("")));
    }
}
