//! Replies as tables for people.

use chrono::{DateTime, Utc};
use comfy_table::{Table, presets};
use serde_json::Value;

pub fn render(reply: &Value, columns: &[&str]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    match reply["items"].as_array() {
        Some(items) if items.is_empty() => return "None.".to_owned(),
        Some(items) => {
            table.set_header(columns.iter().map(|column| column.to_uppercase()));
            table.add_rows(items.iter().map(|item| columns.iter().map(|column| cell(&item[column]))));
        }
        None => {
            table.add_rows(reply.as_object().into_iter().flatten().map(|(name, value)| [name.clone(), cell(value)]));
        }
    }
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    match reply["next"].as_str() {
        Some(next) => format!("{}\nThere are more: add --cursor {next}", table.trim_fmt()),
        None => table.trim_fmt(),
    }
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => match text.parse::<DateTime<Utc>>() {
            Ok(time) => time.format("%Y-%m-%d %H:%M:%SZ").to_string(),
            Err(_) => text.clone(),
        },
        Value::Array(items) => {
            let cells: Vec<_> = items.iter().map(cell).collect();
            cells.join(if cells.iter().any(|cell| cell.contains(' ')) { "\n" } else { "," })
        }
        other => other.to_string(),
    }
}
