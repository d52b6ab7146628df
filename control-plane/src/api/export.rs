//! Any list as one download. It is read a page at a time, so memory is flat and no transaction stays open.

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::schema;
use crate::actor::InAccount;
use crate::error::{Error, Result};
use crate::fields::Page;
use crate::operation::{Arguments, Operation, parse, perform};

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Csv,
    Jsonl,
}

pub const MEDIA_TYPES: [&str; 2] = ["text/csv", "application/jsonl"];

/// `arguments` are the list's filters, and `format`.
pub async fn export<O, T>(cx: InAccount, name: &str, mut arguments: Arguments) -> Result<Response>
where
    O: Operation<Context = InAccount, Output = Page<T>>,
    T: Serialize + JsonSchema + Send + 'static,
{
    let format = arguments
        .remove("format")
        .map_or(Ok(Format::Csv), parse)
        .map_err(|_| Error::invalid("format: give csv or jsonl"))?;
    if arguments.contains_key("cursor") || arguments.insert("limit".to_owned(), json!(500)).is_some() {
        return Err(Error::invalid("an export takes no cursor or limit"));
    }
    // Before the response begins, so that a bad filter gets its error.
    let first = perform::<O>(&cx, arguments.clone()).await?;
    cx.by.record(Some(cx.account), "exported", None, name).await?;

    let columns =
        schema::of_output::<T>()["properties"].as_object().into_iter().flatten().map(|(name, _)| json!(name)).collect();
    let head = if format == Format::Csv { csv_lines([Value::Array(columns)].iter())? } else { Vec::new() };
    let pages = stream::try_unfold((cx, arguments, Some(first)), move |(cx, mut arguments, page)| async move {
        let Some(Page { items, next }) = page else { return Ok(None) };
        let lines = lines(format, &items)?;
        drop(items);
        let following = match next {
            Some(cursor) => {
                cx.confirm_access().await?;
                arguments.insert("cursor".to_owned(), cursor.into());
                Some(perform::<O>(&cx, arguments.clone()).await?)
            }
            None => None,
        };
        Ok::<_, Error>(Some((lines, (cx, arguments, following))))
    });
    let (media_type, extension) =
        if format == Format::Csv { (MEDIA_TYPES[0], "csv") } else { (MEDIA_TYPES[1], "jsonl") };
    let headers = [
        (CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.{extension}\"")),
    ];
    // An error part-way breaks the connection, so a short download never looks whole.
    Ok((headers, Body::from_stream(stream::iter([Ok(head)]).chain(pages))).into_response())
}

fn lines(format: Format, items: &[impl Serialize]) -> Result<Vec<u8>> {
    if format == Format::Csv {
        return csv_lines(items.iter().map(|item| json!(item)).collect::<Vec<_>>().iter());
    }
    let mut lines = Vec::new();
    for item in items {
        serde_json::to_writer(&mut lines, item).map_err(Error::internal)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

fn csv_lines<'a>(rows: impl Iterator<Item = &'a Value>) -> Result<Vec<u8>> {
    // Every text is quoted, so that a spreadsheet which splits on semicolons finds no new cell inside one.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for row in rows {
        let fields =
            row.as_object().into_iter().flat_map(|row| row.values()).chain(row.as_array().into_iter().flatten());
        writer.write_record(fields.map(cell)).map_err(Error::internal)?;
    }
    writer.into_inner().map_err(Error::internal)
}

/// An apostrophe keeps a spreadsheet from reading text as a formula, at the start or after its own separator.
fn cell(value: &Value) -> String {
    let Value::String(text) = value else { return if value.is_null() { String::new() } else { value.to_string() } };
    let defuse = |piece: &str| match piece.trim_start().starts_with(['=', '+', '-', '@']) {
        true => format!("'{piece}"),
        false => piece.to_owned(),
    };
    text.split_inclusive([';', '\t']).map(defuse).collect()
}
