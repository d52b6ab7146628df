//! How a file's bytes stand for text.

use std::borrow::Cow;

use encoding_rs::{EncoderResult, UTF_8, UTF_16BE, UTF_16LE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub type Charset = &'static encoding_rs::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Encoding {
    Text(Charset),
    Base64,
}

impl Encoding {
    pub const UTF_8: Self = Self::Text(UTF_8);

    /// Unless it is UTF-8 or base64.
    pub fn foreign(self) -> Option<Charset> {
        if let Self::Text(charset) = self { Some(charset).filter(|charset| *charset != UTF_8) } else { None }
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        let typed = label.trim().to_lowercase();
        // As Python and people spell them: latin-1, utf_8, UTF-16 LE.
        let spellings = [
            typed.replace(['_', ' '], "-"),
            typed.replace(['-', '_', ' '], ""),
            typed.replace("utf16", "utf-16").replace("16-", "16").replace(' ', ""),
        ];
        let mut labels = [&typed].into_iter().chain(&spellings);
        match &*spellings[1] {
            "base64" => Ok(Self::Base64),
            "text" => Ok(Self::UTF_8),
            _ => labels
                .find_map(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Text))
                .ok_or_else(|| {
                    format!("{label:.40?} is not known; give one such as utf-8, latin1, shift_jis, utf-16le or base64")
                }),
        }
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> Self {
        if let Encoding::Text(charset) = encoding { charset.name().to_lowercase() } else { "base64".to_owned() }
    }
}

pub fn is_utf_16(charset: Charset) -> bool {
    charset == UTF_16LE || charset == UTF_16BE
}

/// The encoding that a file's byte order mark names, if that is UTF-16.
pub fn marked_utf_16(file: &[u8]) -> Option<Charset> {
    encoding_rs::Encoding::for_bom(file).map(|(charset, _)| charset).filter(|charset| is_utf_16(charset))
}

/// Nothing is put in the place of a character that the encoding lacks.
pub fn encode(text: &str, charset: Charset) -> Result<Vec<u8>> {
    // encoding_rs only reads UTF-16.
    if is_utf_16(charset) {
        return Ok(text
            .encode_utf16()
            .flat_map(if charset == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes })
            .collect());
    }
    let mut encoder = charset.new_encoder();
    let mut bytes =
        Vec::with_capacity(encoder.max_buffer_length_from_utf8_without_replacement(text.len()).unwrap_or(0));
    let lacked = match encoder.encode_from_utf8_to_vec_without_replacement(text, &mut bytes, true).0 {
        EncoderResult::Unmappable(lacked) => Some(lacked),
        // Some encodings swap a character for a look-alike, as Shift_JIS does the yen sign for a backslash.
        _ => charset
            .decode_without_bom_handling(&bytes)
            .0
            .chars()
            .zip(text.chars())
            .find(|(back, given)| back != given)
            .map(|pair| pair.1),
    };
    lacked.map_or(Ok(bytes), |lacked| {
        Err(Error::invalid(format!(
            "{} has no {lacked:?} (U+{:04X}), so nothing was written",
            charset.name(),
            u32::from(lacked)
        )))
    })
}

/// `None` unless encoding the text gives these very bytes again.
pub fn decode_exactly(bytes: &[u8], charset: Charset) -> Option<Cow<'_, str>> {
    let text = charset.decode_without_bom_handling_and_without_replacement(bytes)?;
    encode(&text, charset).is_ok_and(|again| again == bytes).then_some(text)
}

/// Part of a file as text, and where each of its characters lies in the bytes.
pub struct Decoded {
    pub text: String,
    /// Places in the text and in the bytes that belong together, in rising order.
    places: Vec<(usize, usize)>,
}

impl Decoded {
    /// Unless the part is the file's last, a character that it cuts short is left out.
    pub fn new(bytes: &[u8], charset: Charset, is_last: bool) -> Self {
        let mut decoder = charset.new_decoder_without_bom_handling();
        let (mut text, mut places) = (String::new(), vec![(0, 0)]);
        for (at, byte) in bytes.chunks(1).enumerate() {
            let (mut piece, is_end) = ([0; 32], is_last && at + 1 == bytes.len());
            let (_, _, written, _) = decoder.decode_to_utf8(byte, &mut piece, is_end);
            text += &String::from_utf8_lossy(&piece[..written]);
            if written > 0 || is_end {
                places.push((text.len(), at + 1));
            }
        }
        Self { text, places }
    }

    /// The last pair of places that lies within both bounds.
    pub fn within(&self, text: usize, bytes: usize) -> (usize, usize) {
        self.places[self.places.partition_point(|place| place.0 <= text && place.1 <= bytes) - 1]
    }

    /// The first pair at or after this place in the text.
    pub fn reaching(&self, text: usize) -> (usize, usize) {
        self.places[self.places.partition_point(|place| place.0 < text).min(self.places.len() - 1)]
    }
}

#[test]
fn labels_are_read_as_people_spell_them() {
    let name = |label: &str| Encoding::try_from(label.to_owned()).map(String::from).ok();
    for (expected, labels) in [
        ("windows-1252", &["latin1", "Latin-1", "ISO-8859-1", "iso_8859_1", "cp1252", "Windows 1252"][..]),
        ("utf-16le", &["UTF-16", "utf16", "utf-16-le", "UTF-16 LE"]),
        ("utf-8", &[" UTF8 ", "utf_8", "text"]),
        ("shift_jis", &["Shift_JIS", "shift-jis", "sjis"]),
    ] {
        labels.iter().for_each(|label| assert_eq!(name(label).as_deref(), Some(expected), "{label}"));
    }
    assert_eq!([name("ebcdic"), name("iso-2022-kr")], [None, None]);
}
