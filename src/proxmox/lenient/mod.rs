//! Reading replies whose types Perl chose.
//!
//! Any number may arrive as a string, and any flag as 0, 1, "", or a boolean. This deserializer
//! converts by the type that is asked for, so reply structs need only `#[serde(default)]`. A field of
//! a useless type reads as empty. A whole reply of the wrong shape is an error, so that a guard never
//! takes garbage for "nothing there".

mod number;

use std::borrow::Cow;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess,
    Visitor,
};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::value::RawValue;

use self::number::AnyNumber;

pub fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    T::deserialize(Lenient::whole(&mut serde_json::Deserializer::from_str(
        json,
    )))
}

/// Task logs and guest output come as one code point per byte. This restores UTF-8 text.
pub fn decode_bytes(text: &str) -> String {
    let bytes: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
    bytes
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or_else(|| text.to_owned())
}

pub struct Lenient<D> {
    inner: D,
    is_whole_reply: bool,
}

impl<'de, D: Deserializer<'de>> Lenient<D> {
    pub fn whole(inner: D) -> Self {
        Self {
            inner,
            is_whole_reply: true,
        }
    }

    fn member(inner: D) -> Self {
        Self {
            inner,
            is_whole_reply: false,
        }
    }

    fn json(self) -> Result<&'de str, D::Error> {
        <&RawValue>::deserialize(self.inner).map(RawValue::get)
    }

    fn text(self) -> Result<Cow<'de, str>, D::Error> {
        let json = self.json()?;
        Ok(
            match json
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
            {
                Some(plain) if !plain.contains('\\') => Cow::Borrowed(plain),
                Some(escaped) => {
                    serde_json::from_str(json).map_or(Cow::Borrowed(escaped), Cow::Owned)
                }
                None if json == "null" => Cow::Borrowed(""),
                None => Cow::Borrowed(json),
            },
        )
    }

    fn number(self) -> Result<f64, D::Error> {
        self.inner.deserialize_any(AnyNumber)
    }

    fn container<V: Visitor<'de>>(self, shape: Shape, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(Container {
            visitor,
            shape,
            must_fit: self.is_whole_reply,
        })
    }
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Lenient<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_bool(self.number()? != 0.0)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_u32(self.number()? as u32)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_u64(self.number()? as u64)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_i64(self.number()? as i64)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_f64(self.number()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let is_whole_reply = self.is_whole_reply;
        match self.json()? {
            "null" | r#""N/A""# => visitor.visit_none(),
            json => {
                let inner = &mut serde_json::Deserializer::from_str(json);
                visitor
                    .visit_some(Lenient {
                        inner,
                        is_whole_reply,
                    })
                    .map_err(de::Error::custom)
            }
        }
    }

    /// Raw JSON is asked for as a newtype, and passes through.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        if name.starts_with("$serde_json") {
            self.inner.deserialize_newtype_struct(name, visitor)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.container(Shape::List, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.container(Shape::Object, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.container(Shape::Object, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_ignored_any(visitor)
    }

    forward_to_deserialize_any! { i8 i16 i32 u8 u16 f32 char str bytes byte_buf unit unit_struct tuple tuple_struct enum identifier }
}

#[derive(PartialEq)]
enum Shape {
    List,
    Object,
}

/// Gives `visitor` the list or object that it expects, or an empty one in place of anything else.
struct Container<V> {
    visitor: V,
    shape: Shape,
    must_fit: bool,
}

impl<'de, V: Visitor<'de>> Container<V> {
    fn misfit<E: de::Error>(self) -> Result<V::Value, E> {
        match self.shape {
            Shape::List if self.must_fit => Err(E::custom("expected a list")),
            Shape::Object if self.must_fit => Err(E::custom("expected an object")),
            Shape::List => self
                .visitor
                .visit_seq(SeqDeserializer::new(std::iter::empty::<()>())),
            Shape::Object => self
                .visitor
                .visit_map(MapDeserializer::new(std::iter::empty::<((), ())>())),
        }
    }
}

macro_rules! misfits {
    ($($visit:ident($($scalar:ty)?))*) => {
        $(fn $visit<E: de::Error>(self $(, _: $scalar)?) -> Result<V::Value, E> {
            self.misfit()
        })*
    };
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Container<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.visitor.expecting(f)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        match self.shape {
            Shape::List => self.visitor.visit_seq(Members(items)),
            Shape::Object => IgnoredAny.visit_seq(items).and_then(|_| self.misfit()),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        match self.shape {
            Shape::Object => self.visitor.visit_map(Members(entries)),
            Shape::List => IgnoredAny.visit_map(entries).and_then(|_| self.misfit()),
        }
    }

    misfits! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }
}

/// Passes leniency on to the members of a list or object.
struct Members<A>(A);

struct Member<S>(S);

/// A list item, or `None` for a null, which leaves the seed for the next item.
struct Item<'a, S>(&'a mut Option<S>);

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Members<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let mut seed = Some(seed);
        while let Some(item) = self.0.next_element_seed(Item(&mut seed))? {
            if item.is_some() {
                return Ok(item);
            }
        }
        Ok(None)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Members<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(Member(seed))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Member<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Lenient::member(inner))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Item<'_, S> {
    type Value = Option<S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<Self::Value, D::Error> {
        inner.deserialize_option(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for Item<'_, S> {
    type Value = Option<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list item")
    }

    fn visit_none<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Self::Value, D::Error> {
        self.0
            .take()
            .map(|seed| Member(seed).deserialize(inner))
            .transpose()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::proxmox::Row;
    use crate::render::Raw;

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
