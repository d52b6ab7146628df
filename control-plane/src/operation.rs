//! An operation is written once, as its input type. MCP, REST and the command line only translate.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Code, Error, Result};
use crate::fields::NOT_A_SERVER_ID;

pub type Arguments = Map<String, Value>;

/// The doc comments on the type and its fields are its description in every interface.
pub trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    /// Who must be acting.
    type Context: Send + Sync;
    type Output: Serialize + JsonSchema + Send;
    /// Ends the wait on a database that has stopped answering. `None` is for operations that bound their own waits.
    const DEADLINE: Option<Duration> = Some(Duration::from_secs(10));

    fn perform(self, cx: &Self::Context) -> impl Future<Output = Result<Self::Output>> + Send;
}

pub async fn perform<O: Operation>(cx: &O::Context, arguments: Arguments) -> Result<O::Output> {
    let work = parse::<O>(Value::Object(arguments))?.perform(cx);
    match O::DEADLINE {
        None => work.await,
        Some(deadline) => tokio::time::timeout(deadline, work).await.map_err(|_| {
            Code::Unavailable.with("the database did not answer in time. A change may still have been made.")
        })?,
    }
}

/// To JSON Schema 3.0 is an integer, and some languages write every number so.
pub fn whole_number(field: &mut Value) {
    if let Some(number) = field.as_f64().filter(|number| field.is_f64() && number.fract() == 0.0 && number.abs() < 1e15)
    {
        *field = (number as i64).into();
    }
}

pub fn parse<T: DeserializeOwned>(mut value: Value) -> Result<T> {
    value.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(whole_number);
    serde_path_to_error::deserialize(value).map_err(|error| {
        // Cut short, since serde quotes the offending value however long it is.
        let (path, cause) = (error.path().to_string(), format!("{:.400}", error.inner().to_string()));
        match path.as_str() {
            "server_id" if cause == NOT_A_SERVER_ID => {
                Code::InvalidServerId.with("server_id is not a UUID. Take it from list_servers.")
            }
            "." => Error::invalid(cause),
            _ => Error::invalid(format!("{path:.100}: {cause}")),
        }
    })
}
