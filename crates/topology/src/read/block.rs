use serde_json::{Map, Value, json};

use super::{Field, Item, Place, Report, Table, suggestion};

/// A table with fixed keys. [`block!`] implements it.
pub trait Block: Sized {
    fn members() -> Vec<Member>;

    /// Reads this block's keys and ignores the others.
    fn read_members(table: &Table, place: &Place, report: &mut Report) -> Option<Self>;
}

/// One key of a block.
pub struct Member {
    pub key: &'static str,
    doc: &'static [&'static str],
    default: Option<Value>,
    schema: fn() -> Value,
    is_required: fn() -> bool,
}

impl Member {
    pub fn new<T: Field>(name: &'static str, doc: &'static [&'static str], default: Option<Value>) -> Self {
        let is_required = || T::absent(&Place::default()).is_none();
        Self { key: name.trim_start_matches("r#"), doc, default, schema: T::schema, is_required }
    }

    pub fn read<T: Field>(&self, table: &Table, block: &Place, report: &mut Report) -> Option<T> {
        let written = table.get(self.key);
        if let Some(value) = written.and_then(|item| T::read(item, report)) {
            return Some(value);
        }
        let place = written.map_or_else(|| block.child(self.key), |item| item.place.clone());
        match (&self.default, written) {
            (Some(default), _) => T::read(&Item::from_json(&place, default), report),
            (None, Some(_)) => T::broken(&place),
            (None, None) => T::absent(&place).or_else(|| {
                report.error(&place, if place.field().is_empty() { "this block is required" } else { "is required" });
                T::broken(&place)
            }),
        }
    }

    fn describe(&self) -> Value {
        let mut schema = (self.schema)();
        if let Some(schema) = schema.as_object_mut() {
            schema.insert("description".into(), self.doc.concat().trim().into());
            schema.extend(self.default.clone().map(|default| ("default".to_owned(), default)));
        }
        schema
    }
}

pub fn read_block<B: Block>(item: &Item, report: &mut Report) -> Option<B> {
    let table = item.table(report)?;
    let keys: Vec<_> = B::members().iter().map(|member| member.key).collect();
    for (key, unknown) in table.iter().filter(|(key, _)| !keys.contains(&key.as_str())) {
        let place = unknown.key_place();
        let what = if place.field().is_empty() { "unknown block" } else { "is an unknown key" };
        report.error(&place, format!("{what}{}", suggestion(key, keys.iter().copied())));
    }
    B::read_members(table, &item.place, report)
}

pub fn block_schema<B: Block>() -> Value {
    let members = B::members();
    let properties: Map<_, _> = members.iter().map(|member| (member.key.to_owned(), member.describe())).collect();
    let required = members.iter().filter(|member| member.default.is_none() && (member.is_required)());
    let required: Vec<_> = required.map(|member| member.key).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

/// Required, but its block is still checked without it. It is `None` only after an error.
#[derive(Debug, Clone)]
pub struct Needed<T>(pub Option<T>);

impl<T: Field> Field for Needed<T> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        T::read(item, report).map(Some).map(Self)
    }

    fn schema() -> Value {
        T::schema()
    }

    fn broken(_: &Place) -> Option<Self> {
        Some(Self(None))
    }
}

/// Declares a struct that is read from a table. The doc comment of a field is its description in the schema.
macro_rules! block {
    (@default) => { None };
    (@default $default:expr) => { Some(serde_json::json!($default)) };
    (@member $field:ident, $type:ty, [$($doc:literal)+] $($default:expr)?) => {
        $crate::read::Member::new::<$type>(stringify!($field), &[$($doc),+], $crate::read::block!(@default $($default)?))
    };
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident $(includes $($part:ident: $part_type:ty),+)? {
            $($(#[doc = $doc:literal])+ $field:ident: $type:ty $(= $default:expr)?),* $(,)?
        }
    )+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone)]
        $vis struct $name {
            $($(pub $part: $part_type,)+)?
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        impl $crate::read::Block for $name {
            fn members() -> Vec<$crate::read::Member> {
                let own = vec![$($crate::read::block!(@member $field, $type, [$($doc)+] $($default)?)),*];
                [own $($(, <$part_type as $crate::read::Block>::members())+)?].into_iter().flatten().collect()
            }

            fn read_members(
                table: &$crate::read::Table,
                place: &$crate::read::Place,
                report: &mut $crate::read::Report,
            ) -> Option<Self> {
                $($(let $part = <$part_type as $crate::read::Block>::read_members(table, place, report);)+)?
                $(
                    let member = $crate::read::block!(@member $field, $type, [$($doc)+] $($default)?);
                    let $field = member.read::<$type>(table, place, report);
                )*
                Some(Self { $($($part: $part?,)+)? $($field: $field?,)* })
            }
        }

        impl $crate::read::Field for $name {
            fn read(item: &$crate::read::Item, report: &mut $crate::read::Report) -> Option<Self> {
                $crate::read::read_block(item, report)
            }

            fn schema() -> serde_json::Value {
                $crate::read::block_schema::<Self>()
            }

            fn absent(place: &$crate::read::Place) -> Option<Self> {
                let mut report = $crate::read::Report::default();
                let empty = <Self as $crate::read::Block>::read_members(&Default::default(), place, &mut report);
                empty.filter(|_| !report.has_errors())
            }
        }
    )+};
}
pub(crate) use block;
