//! Settings to paste into each AI client.

use maud::{Markup, html};

use super::widgets::snippet;
use crate::client_settings::{Step, for_each_client};

pub fn for_token(url: &str, token: &str) -> Markup {
    each_client(url, Some(token))
}

pub fn for_sign_in(url: &str) -> Markup {
    each_client(url, None)
}

fn each_client(url: &str, token: Option<&str>) -> Markup {
    html! {
        @for (place, client) in for_each_client(url, token).iter().enumerate() {
            details name="client" open[place == 0] {
                summary { (client.name) }
                (steps(client.name, &client.connect))
                @if !client.unattended.is_empty() {
                    details {
                        summary { "Run " (client.name) " unattended" }
                        p.notice.warn { "In such a run nobody confirms its calls. If it may run commands, it runs them as root without asking." }
                        (steps(&format!("{}, unattended", client.name), &client.unattended))
                    }
                }
            }
        }
    }
}

fn steps(name: &str, steps: &[Step]) -> Markup {
    html! {
        @for (number, step) in (1..).zip(steps) {
            p { (step.instruction) }
            (snippet(&if steps.len() == 1 { name.to_owned() } else { format!("{name}, step {number}") }, &step.text))
        }
    }
}
