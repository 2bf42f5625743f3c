//! Reading replies whose types Perl chose.
//!
//! Any number may arrive as a string, and any flag as 0, 1, "", or a boolean. This deserializer
//! converts by the type that is asked for, so reply structs need only `#[serde(default)]`. A field of
//! a useless type reads as empty. A whole reply of the wrong shape is an error, so that a guard never
//! takes garbage for "nothing there".

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::value::RawValue;
use serde_json::{Error, Value};

use crate::render::Raw;

const MAX_DEPTH: u8 = 32;

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    T::deserialize(Lenient { json, depth: 0 })
}

/// A typed reply that keeps Proxmox's own JSON for `response_format="json"`.
#[derive(Debug, Clone)]
pub struct Row<T> {
    typed: T,
    json: Box<str>,
}

impl<T> Deref for Row<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.typed
    }
}

impl<T> Row<T> {
    pub fn into_inner(self) -> T {
        self.typed
    }
}

impl<T> Raw for Row<T> {
    fn raw(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Row<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Keep<T>(PhantomData<T>);

        impl<T: DeserializeOwned> Visitor<'_> for Keep<T> {
            type Value = Row<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("JSON text")
            }

            fn visit_str<E: de::Error>(self, json: &str) -> Result<Row<T>, E> {
                Ok(Row {
                    typed: parse(json).map_err(E::custom)?,
                    json: json.into(),
                })
            }
        }

        deserializer.deserialize_bytes(Keep(PhantomData))
    }
}

/// Task logs and guest output come as one code point per byte. This restores UTF-8 text.
pub fn decode_bytes(text: &str) -> String {
    let bytes: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
    bytes
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or_else(|| text.to_owned())
}

#[derive(Clone, Copy)]
struct Lenient<'de> {
    json: &'de str,
    depth: u8,
}

impl<'de> Lenient<'de> {
    fn text(self) -> Cow<'de, str> {
        match self
            .json
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            Some(plain) if !plain.contains('\\') => Cow::Borrowed(plain),
            Some(escaped) => {
                serde_json::from_str(self.json).map_or(Cow::Borrowed(escaped), Cow::Owned)
            }
            None if self.json == "null" => Cow::Borrowed(""),
            None => Cow::Borrowed(self.json),
        }
    }

    fn number(self) -> f64 {
        match self.text().trim() {
            "true" => 1.0,
            text => text
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .unwrap_or(0.0),
        }
    }

    /// A reader for this value if it opens like `empty`, else for `empty`.
    fn container(
        self,
        empty: &'static str,
    ) -> Result<serde_json::Deserializer<serde_json::de::StrRead<'de>>, Error> {
        let fits = self.json.get(..1) == empty.get(..1);
        if self.depth > MAX_DEPTH {
            Err(de::Error::custom("it is nested too deeply"))
        } else if fits || self.depth > 0 {
            Ok(serde_json::Deserializer::from_str(if fits {
                self.json
            } else {
                empty
            }))
        } else {
            Err(de::Error::custom(format_args!(
                "expected {}",
                if empty == "[]" { "a list" } else { "an object" }
            )))
        }
    }
}

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        serde_json::Deserializer::from_str(self.json).deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.number() != 0.0)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.number() as u32)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.json.parse().unwrap_or_else(|_| self.number() as u64))
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.number() as i64)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.number())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(&self.text())
    }

    /// How a [`Row`] gets at the JSON itself.
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.json)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.json {
            "null" | r#""N/A""# => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.text().into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.container("[]")?.deserialize_seq(Nested {
            inner: visitor,
            depth: self.depth + 1,
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.container("{}")?.deserialize_map(Nested {
            inner: visitor,
            depth: self.depth + 1,
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! { i8 i16 i32 u8 u16 f32 char str byte_buf unit unit_struct tuple tuple_struct identifier }
}

/// Passes leniency on to the members of a list or object.
struct Nested<T> {
    inner: T,
    depth: u8,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Nested<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Nested {
            inner,
            depth: self.depth,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(Nested {
            inner,
            depth: self.depth,
        })
    }
}

impl<T> Nested<T> {
    fn member<'de, S: DeserializeSeed<'de>, E: de::Error>(
        &self,
        seed: S,
        raw: &'de RawValue,
    ) -> Result<S::Value, E> {
        seed.deserialize(Lenient {
            json: raw.get(),
            depth: self.depth,
        })
        .map_err(E::custom)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Nested<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        while let Some(raw) = self.inner.next_element::<&RawValue>()? {
            if raw.get() != "null" {
                return self.member(seed, raw).map(Some);
            }
        }
        Ok(None)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Nested<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let raw = self.inner.next_value()?;
        self.member(seed, raw)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Sample {
        size: u64,
        load: f64,
        on: bool,
        name: String,
        wear: Option<u64>,
        children: Vec<Sample>,
    }

    #[test]
    fn every_spelling_reads_the_same() {
        let expected = Sample {
            size: 1500,
            load: 0.5,
            on: true,
            name: "7".into(),
            ..Sample::default()
        };
        for json in [
            r#"{"size":1500,"load":0.5,"on":true,"name":"7"}"#,
            r#"{"size":" 1500","load":"0.5","on":"1","name":7,"wear":"N/A","children":null}"#,
            r#"{"size":1.5e3,"load":5e-1,"on":1,"name":"\u0037","wear":null,"children":{},"new":[[1]]}"#,
        ] {
            assert_eq!(parse::<Sample>(json).unwrap(), expected, "{json}");
        }
        assert_eq!(
            parse::<Sample>(r#"{"on":"","size":-1,"load":"nan","name":null}"#).unwrap(),
            Sample::default()
        );
    }

    #[test]
    fn a_reply_of_the_wrong_shape_is_not_an_empty_one() {
        assert!(
            ["null", "{}", "\"\"", "0"]
                .iter()
                .all(|json| parse::<Vec<Sample>>(json).is_err())
        );
        assert!(parse::<Row<Sample>>("[]").is_err());
        assert!(
            parse::<Sample>(&format!(
                "{}{}",
                r#"{"children":["#.repeat(99),
                "]}".repeat(99)
            ))
            .is_err()
        );
    }

    #[test]
    fn a_row_keeps_what_its_type_leaves_out() {
        let rows: Vec<Row<Sample>> = parse(r#"[null, {"size":"2","new":[1]}]"#).unwrap();
        assert_eq!(
            (rows[0].size, rows[0].raw().to_string().as_str()),
            (2, r#"{"size":"2","new":[1]}"#)
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn bytes_sent_as_code_points_become_text_again(text in ".{0,20}") {
            let sent: String = text.bytes().map(char::from).collect();
            prop_assert_eq!(decode_bytes(&sent), text);
        }

        #[test]
        fn any_text_is_a_usable_field(text in "(?s).{0,20}") {
            let json = serde_json::json!({"size": text, "load": text, "on": text, "name": text, "children": text});
            prop_assert_eq!(parse::<Sample>(&json.to_string()).unwrap().name, text);
        }
    }
}
