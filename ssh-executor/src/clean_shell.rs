//! The line that swaps a waiting shell for one in which nothing of the customer's start-up files is left: no function,
//! alias, option, trap or variable. Undoing those one by one could not be complete, since any of them may be read-only.

use crate::launcher::{GAVE_UP, quote};
use crate::protocol::Environment;

/// The system's own folders go first. The last is NixOS's.
const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin:/run/current-system/sw/bin";

pub struct CleanShell<'a> {
    pub environment: Environment,
    pub bash: bool,
    pub sudo: bool,
    pub sshd_said: &'a str,
}

impl CleanShell<'_> {
    /// The new shell keeps the process and its descriptors, and reads a line as the launcher did.
    pub fn line(&self) -> String {
        if self.environment == Environment::Customers {
            return String::new();
        }
        // Without HOME, bash asks the password file.
        let home = if self.bash { "~" } else { "$6" };
        let begin = quote(&format!(
            "login_path=$1 SSH_AUTH_SOCK=$2 SSH_CONNECTION=$3 SUDO_USER=$4 sshd_said=$5 HOME={home}; \
             export HOME PATH={PATH} LC_ALL=C; set --; IFS= read -r longarm || exit {GAVE_UP}; eval \"$longarm\""
        ));
        let sudo_user = if self.sudo { r#""${SUDO_USER-}""# } else { "''" };
        let facts = format!(
            r#""${{PATH-}}" "${{SSH_AUTH_SOCK-}}" "${{SSH_CONNECTION-}}" {sudo_user} {}"#,
            quote(self.sshd_said)
        );
        // Through a pipe, since variables may hold secrets, and arguments show in the process list.
        let hands_over = self.environment == Environment::CleanBesideCustomers;
        if self.bash {
            let customers = if hands_over {
                format!(r"{{ \command exec 8< <({FROM_BASH}); }} 2>&1 || \exit {GAVE_UP}; ")
            } else {
                String::new()
            };
            return format!(
                r#"{{ \set +xv; }} 2>&-; {customers}\command exec -ca bash "$BASH" --norc -c {begin} bash {facts}"#
            ) + "\n";
        }
        let swap = format!(r#"exec /usr/bin/env -i /bin/sh -c {begin} sh {facts} "$HOME""#);
        match hands_over {
            // A here-document needs line breaks, and this must be one line.
            true => {
                format!(
                    r#"{{ longarm=$(printf '%s\n' {} '$(export -p)' .); }} 2>&1 || exit {GAVE_UP}; eval "$longarm""#,
                    quote(&(swap + " 8<<."))
                ) + "\n"
            }
            false => swap + "\n",
        }
    }
}

/// Functions may use extended patterns, and so are read with those on.
const FROM_BASH: &str = concat!(
    r"\builtin echo '{ :'; \builtin export -p; \builtin printf '%s\n' '} 2>/dev/null' 'shopt -s extglob'; ",
    r"\builtin declare -f; \builtin shopt -p extglob"
);
