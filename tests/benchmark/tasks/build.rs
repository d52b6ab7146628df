//! A stand-in for a large Rust build that fails, with the colours of Cargo and rustc, on standard error.

use std::time::Duration;

use longarm_tests::SshHost;

pub const COMMAND: &str = "cd shop && ./build";
/// What is wrong, and where. Neither spans a colour code, so dropping the codes does not hide them.
pub const NEEDED: [&str; 2] = ["mismatched types", "src/billing/invoice.rs:214:22"];

const CRATES: usize = 4000;
const STEPS: u32 = 100;

const FAILURE: &str = "\
\x1b[1m\x1b[92m   Compiling\x1b[0m shop v2.4.1 (/root/shop)
\x1b[1m\x1b[91merror[E0308]\x1b[0m\x1b[1m: mismatched types\x1b[0m
   \x1b[1m\x1b[94m--> \x1b[0msrc/billing/invoice.rs:214:22
    \x1b[1m\x1b[94m|\x1b[0m
\x1b[1m\x1b[94m214\x1b[0m \x1b[1m\x1b[94m|\x1b[0m     let cents: u32 = invoice_total;
    \x1b[1m\x1b[94m|\x1b[0m                \x1b[1m\x1b[94m---\x1b[0m   \x1b[1m\x1b[91m^^^^^^^^^^^^^\x1b[0m \
\x1b[1m\x1b[91mexpected `u32`, found `u64`\x1b[0m
    \x1b[1m\x1b[94m|\x1b[0m                \x1b[1m\x1b[94m|\x1b[0m
    \x1b[1m\x1b[94m|\x1b[0m                \x1b[1m\x1b[94mexpected due to this\x1b[0m
    \x1b[1m\x1b[94m|\x1b[0m
\x1b[1m\x1b[96mhelp\x1b[0m: you can convert a `u64` to a `u32` and panic if the converted value doesn't fit
    \x1b[1m\x1b[94m|\x1b[0m
\x1b[1m\x1b[94m214\x1b[0m \x1b[1m\x1b[94m| \x1b[0m    let cents: u32 = invoice_total\x1b[92m.try_into().unwrap()\x1b[0m;
    \x1b[1m\x1b[94m|\x1b[0m                                   \x1b[92m++++++++++++++++++++\x1b[0m

\x1b[1mFor more information about this error, try `rustc --explain E0308`.\x1b[0m
\x1b[1m\x1b[91merror\x1b[0m: could not compile `shop` (bin \"shop\") due to 1 previous error
";

/// Like a real build, a second run waits for the first to end, and skips what that one compiled.
pub async fn install(host: &SshHost, lasting: Duration) {
    let (pause, lines) = ((lasting / STEPS).as_secs_f64(), CRATES / STEPS as usize);
    let script = format!(
        "#!/bin/sh -e\nexec 9>lock; flock 9\n\
         for step in $(ls steps); do sleep {pause}; cat steps/$step >&2; rm steps/$step; done\n\
         cat failure >&2\nexit 101\n"
    );
    let compiling = |n| format!("\x1b[1m\x1b[92m   Compiling\x1b[0m shop-component-{n} v0.{}.{}\n", n % 31, n % 7);
    host.sh("rm -rf shop; mkdir -p shop/steps").await;
    host.write("shop/build", script).await;
    host.write("shop/failure", FAILURE).await;
    host.write("shop/progress", (0..CRATES).map(compiling).collect::<String>()).await;
    host.sh(&format!("cd shop; chmod +x build; split -l {lines} progress steps/")).await;
}
