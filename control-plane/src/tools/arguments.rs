//! A tool's arguments as clients really send them, made regular before anything is hashed or approved. The model cannot
//! mend what its client did to a call.

use serde_json::Value;

use crate::api::schema;
use crate::operation::{Arguments, whole_number};

/// n8n adds the first three and Gemini CLI the last. Any other unknown field is refused: ignoring `dry_run` would do harm.
const ADDED_BY_CLIENTS: [&str; 4] = ["toolCallId", "sessionId", "chatInput", "wait_for_previous"];

/// A request's count of values is limited before this, and so does not count those inside text. 1,000 ids fit.
const MOST_BYTES_READ_AS_VALUES: usize = 64 << 10;

/// Only a model's clients spell "not given" as `""`. From a script, that is a variable that it forgot to set.
pub fn normalise(input: &Value, arguments: &mut Arguments, empty_is_absent: bool) {
    arguments.retain(|name, value| {
        let field = &input["properties"][name];
        if field.is_null() {
            // n8n's chat trigger adds this too. Any other action may be the model's, and mean something.
            return !(ADDED_BY_CLIENTS.contains(&name.as_str()) || name == "action" && value == "sendMessage");
        }
        let kind = schema::type_of(field);
        if let Some(text) = value.as_str().filter(|text| kind != "string" && text.len() <= MOST_BYTES_READ_AS_VALUES) {
            let is_absent = empty_is_absent && matches!(text.trim(), "" | "null");
            *value = if is_absent { Value::Null } else { schema::typed(kind, text) };
        }
        whole_number(value);
        !(value.is_null() || empty_is_absent && value == "") || schema::requires(input, name)
    });
}

#[test]
fn loose_forms_become_the_strict_ones_and_text_stays_text() {
    use serde_json::json;
    let input = json!({
        "properties": {
            "content": {"type": "string"}, "stdin": {"type": ["string", "null"]}, "seconds": {"type": ["number", "null"]},
            "force": {"type": ["boolean", "null"]}, "tags": {"type": ["array", "null"]},
        },
        "required": ["content"],
    });
    for (loose, strict) in [
        (
            json!({"seconds": " 30", "force": "True", "tags": "[\"a, b\"]"}),
            json!({"seconds": 30, "force": true, "tags": ["a, b"]}),
        ),
        (json!({"seconds": "30.0", "tags": "web, db"}), json!({"seconds": 30, "tags": ["web", "db"]})),
        (json!({"seconds": "", "force": "null", "tags": " ", "stdin": "", "content": ""}), json!({"content": ""})),
        (json!({"stdin": "null", "content": "[1]", "force": null}), json!({"stdin": "null", "content": "[1]"})),
        (json!({"content": 7, "seconds": "soon"}), json!({"content": 7, "seconds": "soon"})),
        (json!({"toolCallId": "1", "action": "sendMessage", "dry_run": ""}), json!({"dry_run": ""})),
        (json!({"action": "delete"}), json!({"action": "delete"})),
        (json!({"tags": "a,".repeat(40_000)}), json!({"tags": "a,".repeat(40_000)})),
    ] {
        let mut arguments = rmcp::model::object(loose);
        normalise(&input, &mut arguments, true);
        assert_eq!(Value::Object(arguments), strict);
    }
}
