use schemars::JsonSchema;
use serde::Deserialize;

/// Declares a string type that exists only as the result of its parser.
macro_rules! text_field {
    ($(#[$attribute:meta])* $name:ident, $parse:expr, $($schema:tt)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, sqlx::Type)]
        $(#[$attribute])*
        #[serde(try_from = "String")]
        #[sqlx(transparent)]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let parse: fn(&str) -> Result<String, String> = $parse;
                parse(text.trim()).map(Self)
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", $($schema)* })
            }
        }
    };
}
pub(crate) use text_field;

text_field!(Name, |text| one_line(text, 1, 100), "minLength": 1, "maxLength": 100);
text_field!(ExternalId, |text| one_line(text, 1, 200), "minLength": 1, "maxLength": 200);
text_field!(SearchText, |text| one_line(text, 0, 300).map(|text| text.to_lowercase()), "maxLength": 300);

/// A short name for it, which people see in the dashboard. It is stored: no secrets.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("maxLength" = 80))]
pub struct Label(pub String);

impl TryFrom<String> for Label {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        one_line(&text, 1, 80).map(Self)
    }
}

pub fn one_line(text: &str, least: usize, most: usize) -> Result<String, String> {
    if !(least..=most).contains(&text.chars().count()) {
        return Err(format!("must have {least} to {most} characters"));
    }
    if text.chars().any(|c| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')) {
        return Err("must be one line, without control characters".to_owned());
    }
    Ok(text.to_owned())
}

const MOST_TAGS: usize = 32;

/// Lower-case, sorted and distinct, however they were typed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, sqlx::Type)]
#[serde(try_from = "Vec<String>")]
#[schemars(description = "")]
#[sqlx(transparent, no_pg_array)]
pub struct Tags(Vec<String>);

impl Tags {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<Vec<String>> for Tags {
    type Error = String;

    fn try_from(typed: Vec<String>) -> Result<Self, String> {
        let mut tags = std::collections::BTreeSet::new();
        for tag in typed.iter().flat_map(|text| text.split([',', ';'])).map(str::trim).filter(|tag| !tag.is_empty()) {
            tags.insert(one_line(tag, 1, 64).map_err(|rule| format!("each tag {rule}"))?.to_lowercase());
            if tags.len() > MOST_TAGS {
                return Err(format!("give {MOST_TAGS} tags at most"));
            }
        }
        Ok(Self(tags.into_iter().collect()))
    }
}
