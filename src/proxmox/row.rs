//! A reply in two forms: typed for us, and untouched for the caller who asks for JSON.

use std::borrow::Borrow;
use std::ops::Deref;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::lenient;
use crate::render::Raw;

#[derive(Debug, Clone)]
pub struct Row<T> {
    typed: T,
    json: Box<RawValue>,
}

impl<T> Deref for Row<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.typed
    }
}

impl<T> Borrow<T> for Row<T> {
    fn borrow(&self) -> &T {
        &self.typed
    }
}

impl<T> Raw for Row<T> {
    fn raw(&self) -> Value {
        serde_json::from_str(self.json.get()).unwrap_or_default()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Row<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let typed = lenient::parse(json.get()).map_err(de::Error::custom)?;
        Ok(Self { typed, json })
    }
}
