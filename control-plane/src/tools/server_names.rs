//! Servers by name. A name becomes its id once, before anything else reads the arguments, so approvals, repeats and keys
//! bind the id.

use futures::FutureExt;
use serde_json::{Value, json};

use super::run_fleet_command::MOST_SERVERS;
use crate::error::{Code, Error, Result};
use crate::fields::{Name, ServerId};
use crate::operation::Arguments;
use crate::tokens::Caller;

/// Lets a tool's schema take names.
pub fn describe(input: &mut Value) {
    if let Some(field) = input.pointer_mut("/properties/server_id") {
        *field = json!({ "type": field["type"], "description": "Its name, or for a shared server its id." });
    }
    if let Some(items) = input.pointer_mut("/properties/server_ids/items") {
        *items = json!({ "type": "string" });
    }
}

pub async fn resolve(caller: &Caller, arguments: &mut Arguments) -> Result<()> {
    let servers = arguments.iter_mut().flat_map(|(field, value)| match (field.as_str(), value) {
        ("server_id", one) => std::slice::from_mut(one),
        ("server_ids", Value::Array(many)) => many,
        _ => &mut [],
    });
    let is_name = |text: &str| text.trim().parse::<uuid::Uuid>().is_err();
    let named: Vec<_> = servers.filter(|server| server.as_str().is_some_and(is_name)).collect();
    if named.is_empty() { Ok(()) } else { Box::pin(replace_with_ids(caller, named)).await }
}

async fn replace_with_ids(caller: &Caller, named: Vec<&mut Value>) -> Result<()> {
    if named.len() > MOST_SERVERS {
        return Err(Error::invalid(format!("server_ids: at most {MOST_SERVERS} servers in one call. Nothing ran.")));
    }
    let unknown = |name: &str| {
        Code::InvalidServerId.with(format!(
            "{name:.100?} is neither a UUID nor the name of one of this account's own servers, so nothing ran. \
             list_servers shows those that this token can use; a shared one needs its id."
        ))
    };
    let names = named.iter().filter_map(|name| name.as_str());
    let names = names.map(|name| Name::try_from(name.to_owned()).map_err(|_| unknown(&format!("{name:.100}"))));
    let names: Vec<Name> = names.collect::<Result<_>>()?;
    // Only its own, since another account picks the name of a shared server. A name in the very same letter case wins.
    let found = caller.app.db.prompt(|db| {
        sqlx::query_scalar::<_, Vec<ServerId>>(
            "SELECT ARRAY(SELECT id FROM servers
                 WHERE account_id = $1 AND lower(name) = lower(wanted) AND ($2::uuid[] IS NULL OR id = ANY ($2))
                 ORDER BY name <> wanted FETCH FIRST ROW WITH TIES)
             FROM unnest($3::text[]) WITH ORDINALITY AS names (wanted, place) ORDER BY place",
        )
        .bind(caller.account())
        .bind(caller.server_list().map(<[ServerId]>::to_vec))
        .bind(names.iter().map(|name| name.to_string()).collect::<Vec<_>>())
        .fetch_all(db)
        .boxed()
    });
    for ((server, name), ids) in named.into_iter().zip(&names).zip(found.await?) {
        *server = match ids[..] {
            [id] => json!(id),
            [] => return Err(unknown(name)),
            _ => {
                return Err(Code::InvalidServerId.with(format!(
                    "{} servers are called {:?}, so nothing ran. Give the id of one, from list_servers.",
                    ids.len(),
                    &**name
                )));
            }
        };
    }
    Ok(())
}
