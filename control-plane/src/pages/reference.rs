//! The API reference, drawn from the OpenAPI document.

use std::sync::LazyLock;

use axum::response::Response;
use maud::{Markup, html};
use serde_json::Value;

use super::layout;
use super::page::Page;
use super::widgets::{badge, snippet, table};
use crate::api::{Api, schema};
use crate::error::Result;

static OPERATIONS: LazyLock<Markup> = LazyLock::new(|| {
    let document = Api::Public.document();
    html! {
        @for (path, methods) in entries(&document["paths"]) {
            @for (method, operation) in entries(methods) { (describe(&method.to_uppercase(), path, operation)) }
        }
        section.card {
            h2 { "Errors" }
            (fields(&document["components"]["responses"]["Problem"]["content"]["application/problem+json"]["schema"], "", false))
        }
    }
});

pub async fn show(page: &Page) -> Result<Response> {
    let example = format!("curl -H \"Authorization: Bearer $TOKEN\" {}api/v1/servers", page.app().public_url);
    let content = html! { p { "Send an API token with every request. Lists take " code { "cursor" } " and return " code { "next" } "." } (snippet("Example", &example)) (*OPERATIONS) };
    Ok(layout::full(
        page,
        "API reference",
        html! { a.button href="/api/v1/openapi.json" { "OpenAPI document" } },
        content,
    ))
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Descriptions mark code with backticks.
fn prose(description: &Value) -> Markup {
    html! { @for (place, part) in text(description).split('`').enumerate() { @if place % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn describe(method: &str, path: &str, operation: &Value) -> Markup {
    let mut input = operation["requestBody"]["content"]["application/json"]["schema"].clone();
    for parameter in
        operation["parameters"].as_array().into_iter().flatten().filter(|parameter| parameter["in"] == "query")
    {
        input["properties"][text(&parameter["name"])] = parameter["schema"].clone();
    }
    let output =
        entries(&operation["responses"]).next().map(|(_, response)| &response["content"]["application/json"]["schema"]);
    html! {
        section.card id=(text(&operation["operationId"])) {
            h2 { (badge(if method == "GET" { "good" } else { "warn" }, method)) " " code { (path) } }
            p { (prose(&operation["description"])) " Needs " code { (text(&operation["security"][0]["bearer"][0])) } "." }
            @if input.is_object() { (fields(&input, if method == "GET" { "Query field" } else { "Body field" }, true)) }
            @if let Some(output) = output.filter(|output| output.is_object()) { details { summary { "Result" } (fields(output, "", false)) } }
        }
    }
}

fn fields(object: &Value, heading: &str, marks_required: bool) -> Markup {
    table(&[if heading.is_empty() { "Field" } else { heading }, "Type", "Meaning"], rows(object, "", marks_required))
}

fn rows(object: &Value, prefix: &str, marks_required: bool) -> Markup {
    html! {
        @for (name, field) in entries(&object["properties"]) {
            tr {
                td { code { (prefix) (name) } @if marks_required && schema::requires(object, name) { " " (badge("", "required")) } }
                td { (schema::type_of(field)) }
                td {
                    (prose(&field["description"]))
                    @for value in field["enum"].as_array().into_iter().flatten().filter_map(Value::as_str) { " " code { (value) } }
                }
            }
            (rows(field.get("items").unwrap_or(field), &format!("{prefix}{name}."), marks_required))
        }
    }
}
