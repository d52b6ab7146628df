use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Utc};
use schemars::JsonSchema;
use serde::Deserialize;

// A time with its zone, or a date, which stands for its start in UTC.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, sqlx::Type)]
#[serde(try_from = "String")]
#[sqlx(transparent)]
pub struct Moment(pub DateTime<Utc>);

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let moment = text.parse::<DateTime<Utc>>().ok().or_else(|| {
            let formats = ["%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%B %d, %Y"];
            let date = formats.iter().find_map(|format| NaiveDate::parse_from_str(text, format).ok())?;
            Some(date.and_time(NaiveTime::MIN).and_utc())
        });
        moment.filter(|moment| (1970..=9999).contains(&moment.year())).map(Self).ok_or(
            "give a date with the year first (2027-03-01), or a time with its zone (2027-03-01T12:00:00Z); other \
             forms can be read in more than one way",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_agree_and_ambiguous_ones_are_refused() {
        let read = |text: &str| Moment::try_from(text.to_owned()).map(|moment| moment.0.to_rfc3339());
        for text in [" 2027-03-01", "2027/3/1", "1 Mar 2027", "March 1, 2027", "2027-03-01 02:00:00+02:00"] {
            assert_eq!(read(text).unwrap(), "2027-03-01T00:00:00+00:00", "{text}");
        }
        for text in ["01/03/2027", "01/03/27", "2027-03-01T00:00:00", "2027-02-30"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
