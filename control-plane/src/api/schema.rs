//! JSON Schemas of operations, and what they say about reading text.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::operation::Arguments;

pub fn of_input<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

pub fn of_output<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// Inlined and without Rust's number formats, since several MCP clients fail on `$ref` and on unknown formats.
fn generate<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let tidy = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("title");
        if schema.get("default").is_some_and(Value::is_null) {
            schema.remove("default");
        }
        if schema.get("format").is_some_and(|format| format != "uuid" && format != "date-time") {
            schema.remove("format");
        }
        if let Some(Value::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    });
    let settings = settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.with_transform(tidy).into_generator().into_root_schema_for::<T>().to_value()
}

/// Without lists of types, which some model APIs reject: an optional field drops `null`, and others use `anyOf`.
pub fn portable(schema: &Value) -> Value {
    let mut schema = schema.clone();
    let required = schema["required"].clone();
    for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        *field = portable(field);
        let (only_type, Some(field)) = (json!(type_of(field)), field.as_object_mut()) else { continue };
        if !field.get("type").is_some_and(Value::is_array) {
            continue;
        }
        if required.as_array().is_some_and(|required| required.contains(&json!(name))) {
            field.shift_remove("type");
            field.insert("anyOf".to_owned(), json!([{ "type": only_type }, { "type": "null" }]));
        } else {
            field.insert("type".to_owned(), only_type);
            field
                .get_mut("enum")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|values| values.retain(|value| !value.is_null()));
        }
    }
    if let Some(items) = schema.get_mut("items") {
        *items = portable(items);
    }
    schema
}

/// Only the names and types of its own fields. A result explains itself, and the list of tools costs a model its context.
pub fn outline(schema: &Value) -> Value {
    let mut schema = schema.clone();
    for field in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut) {
        let inner = if field["items"].is_object() { &mut field["items"] } else { field };
        inner
            .as_object_mut()
            .into_iter()
            .for_each(|inner| inner.retain(|word, _| word != "properties" && word != "additionalProperties"));
    }
    let mut schema = Schema::try_from(schema).unwrap_or_default();
    let strip = |schema: &mut Schema| {
        ["description", "format", "minimum", "required"].into_iter().for_each(|word| drop(schema.remove(word)))
    };
    RecursiveTransform(strip).transform(&mut schema);
    schema.to_value()
}

/// A field's type, apart from `null`.
pub fn type_of(field: &Value) -> &str {
    let types = field["type"].as_array().map_or(std::slice::from_ref(&field["type"]), Vec::as_slice);
    types.iter().filter_map(Value::as_str).find(|name| *name != "null").unwrap_or("string")
}

pub fn requires(schema: &Value, field: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|name| name == field))
}

/// Reads text as a value of that type. What does not fit stays text, for the operation to refuse.
pub fn typed(kind: &str, text: &str) -> Value {
    match kind {
        // JSON can spell what commas cannot: items that hold one, or that are lists or objects themselves.
        "array" => Value::Array(serde_json::from_str(text).unwrap_or_else(|_| {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Value::from).collect()
        })),
        "boolean" => match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => json!(true),
            "false" | "no" | "off" => json!(false),
            _ => json!(text),
        },
        "integer" | "number" => text.trim().parse().map_or_else(|_| json!(text), Value::Number),
        _ => json!(text),
    }
}

/// Types the text of a query string or a command line.
pub fn from_text<'a>(schema: &Value, pairs: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> Result<Arguments> {
    let mut arguments = Arguments::new();
    for (name, text) in pairs {
        match (arguments.get_mut(&*name), typed(type_of(&schema["properties"][&*name]), &text)) {
            (None, value) => drop(arguments.insert(name.into_owned(), value)),
            (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
            (Some(_), _) => return Err(Error::invalid(format!("{name:.100}: is given twice"))),
        }
    }
    Ok(arguments)
}
