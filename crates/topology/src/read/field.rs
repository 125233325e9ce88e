use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::{Value, json};

use super::{Item, Place, Raw, Report};
use crate::Passthrough;

/// A type that a lab file can hold.
pub trait Field: Sized {
    /// Returns `None` only after reporting why.
    fn read(item: &Item, report: &mut Report) -> Option<Self>;

    fn schema() -> Value;

    /// The value when the key is left out. `None` makes the key required.
    fn absent(_place: &Place) -> Option<Self> {
        None
    }

    /// What stands in for the value after an error. `None` drops the block that holds it.
    fn broken(place: &Place) -> Option<Self> {
        Self::absent(place)
    }
}

/// A value and where it was written.
#[derive(Debug, Clone)]
pub struct At<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Field> Field for At<T> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        Some(Self { value: T::read(item, report)?, place: item.place.clone() })
    }

    fn schema() -> Value {
        T::schema()
    }

    fn absent(place: &Place) -> Option<Self> {
        Some(Self { value: T::absent(place)?, place: place.clone() })
    }

    fn broken(place: &Place) -> Option<Self> {
        Some(Self { value: T::broken(place)?, place: place.clone() })
    }
}

impl<T: Field> Field for Option<T> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        T::read(item, report).map(Some)
    }

    fn schema() -> Value {
        T::schema()
    }

    fn absent(_: &Place) -> Option<Self> {
        Some(None)
    }
}

impl<T: Field> Field for Vec<T> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match &item.raw {
            Raw::List(list) => Some(list.iter().filter_map(|item| T::read(item, report)).collect()),
            _ => report.refuse(&item.place, "expects a list in [ ]"),
        }
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": T::schema() })
    }

    fn absent(_: &Place) -> Option<Self> {
        Some(Self::new())
    }
}

/// Keys are read as fields too, so a map can be keyed by `Name`.
impl<K: Field + Ord, T: Field> Field for BTreeMap<K, T> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        let mut entries = BTreeMap::new();
        for (key, item) in item.table(report)? {
            let place = item.key_place();
            let key = K::read(&Item::new(&place, Raw::Text(key.clone())), report);
            if let (Some(key), Some(value)) = (key, T::read(item, report))
                && let Some((first, _)) = entries.insert(key, (place.clone(), value))
            {
                report.error(&place, format!("is declared twice, here and at {first}"));
            }
        }
        Some(entries.into_iter().map(|(key, (_, value))| (key, value)).collect())
    }

    fn schema() -> Value {
        json!({ "type": "object", "propertyNames": K::schema(), "additionalProperties": T::schema() })
    }

    fn absent(_: &Place) -> Option<Self> {
        Some(Self::new())
    }
}

impl Field for Passthrough {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        Some(item.table(report)?.iter().map(|(key, item)| (key.clone(), item.to_json())).collect())
    }

    fn schema() -> Value {
        json!({ "type": "object" })
    }

    fn absent(_: &Place) -> Option<Self> {
        Some(Self::new())
    }
}

/// Any value, left for its owner to read.
impl Field for Item {
    fn read(item: &Item, _: &mut Report) -> Option<Self> {
        Some(item.clone())
    }

    fn schema() -> Value {
        json!({})
    }
}
