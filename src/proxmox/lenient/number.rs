//! Any JSON value as a number.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Reads 0 from whatever holds no number.
pub struct AnyNumber;

impl<'de> Visitor<'de> for AnyNumber {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_u64<E>(self, number: u64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_i64<E>(self, number: i64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_f64<E>(self, number: f64) -> Result<f64, E> {
        Ok(number)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<f64, E> {
        Ok(flag.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<f64, E> {
        Ok(match text.trim() {
            "true" => 1.0,
            text => text
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .unwrap_or(0.0),
        })
    }

    fn visit_unit<E>(self) -> Result<f64, E> {
        Ok(0.0)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<f64, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| 0.0)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<f64, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| 0.0)
    }
}
