//! Reading and changing files, with the few programs that every server has. SFTP would cost more round trips, and some
//! servers have none.

mod edit;
mod encoding;
mod fetch;
mod read;
mod replace;
mod window;
mod write;

use aws_lc_rs::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::edit::EditFile;
use self::encoding::Encoding;
pub use self::read::ReadFile;
pub use self::write::WriteFile;
use crate::error::Result;
use crate::fields::ServerId;
use crate::gate::Call;
use crate::script::Script;

/// For a file that is written or edited.
pub const MOST_FILE_BYTES: usize = 1 << 20;

/// Absolute, or from the home directory.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct FilePath(String);

impl TryFrom<String> for FilePath {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        let is_usable = (1..4096).contains(&path.len()) && !path.contains('\0');
        is_usable.then_some(Self(path)).ok_or("must have 1 to 4095 bytes, and no NUL")
    }
}

impl FilePath {
    fn script(&self) -> Script {
        Script::new().set("path", &self.0).then(include_str!("locate.sh"))
    }
}

fn sha256(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(digest(&SHA256, bytes).as_ref())
}

/// Fails with `conflict` if the file no longer holds `old`.
pub async fn replace_file(call: &Call, server: ServerId, path: &str, old: &[u8], new: Vec<u8>) -> Result<()> {
    let expected = sha256(old);
    let options = write::Options {
        expected: Some(&expected),
        request: format!("{expected} {}", sha256(&new)),
        ..Default::default()
    };
    write::write(call, server, &FilePath(path.to_owned()), new, options).await.map(drop)
}
