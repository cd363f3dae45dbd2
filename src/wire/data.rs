//! The `{"data": ...}` envelope of responses that contain a collection.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, Ref, RefOr, Schema},
};

use super::{Acquired, ForceReleased, Lock, Refreshed, Verdict, WasReleased};
use crate::domain::{
    DatasetId, FeatureId, FeatureLock, FeatureProcess, FeatureReader, LockedFeature, Run, Status,
    Token, scalar::ranged_integer,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Data<T> {
    pub data: T,
}

impl<T: FromIterator<Item>, Item> FromIterator<Item> for Data<T> {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        Self { data: items.into_iter().collect() }
    }
}

ranged_integer! {
    /// The maximum number of entries in a page.
    #[schema(minimum = 1, maximum = 50000, examples(100))]
    Limit in 1..=50_000
}

/// Returns the first example in a type's schema, if it has one.
pub fn get_example<T: PartialSchema>() -> Option<Value> {
    json!(T::schema())["examples"].get(0).cloned()
}

/// A collection that `Data` can contain.
pub trait Collection {
    type Item: ToSchema;
    fn build_schema(item: Ref) -> Schema;
    fn build_example(item: Value) -> Option<Value>;
}

impl<T: ToSchema> Collection for Vec<T> {
    type Item = T;

    fn build_schema(item: Ref) -> Schema {
        utoipa::openapi::Array::new(item).into()
    }

    fn build_example(item: Value) -> Option<Value> {
        Some(json!([item]))
    }
}

impl<Id: ToSchema, T: ToSchema> Collection for BTreeMap<Id, T> {
    type Item = T;

    fn build_schema(item: Ref) -> Schema {
        ObjectBuilder::new().additional_properties(Some(item)).into()
    }

    fn build_example(item: Value) -> Option<Value> {
        Some(json!({get_example::<Id>()?.to_string().trim_matches('"'): item}))
    }
}

impl<C: Collection> PartialSchema for Data<C> {
    fn schema() -> RefOr<Schema> {
        let schema = C::build_schema(Ref::from_schema_name(C::Item::name()));
        let example =
            get_example::<C::Item>().and_then(C::build_example).map(|data| json!(Data { data }));
        ObjectBuilder::new().property("data", schema).required("data").examples(example).into()
    }
}

/// Declares a type alias and a schema of the same name for each `Data` type. Generated clients use
/// the schema names.
macro_rules! data_responses {
    ($($name:ident = $collection:ty;)*) => {$(
        pub type $name = Data<$collection>;

        impl ToSchema for $name {
            fn name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
                type Item = <$collection as Collection>::Item;
                schemas.push((Item::name().into(), Item::schema()));
                Item::schemas(schemas);
            }
        }
    )*};
}

data_responses! {
    DatasetList = Vec<DatasetId>;
    LockList = Vec<Lock>;
    LocksById = BTreeMap<DatasetId, Lock>;
    AcquiredById = BTreeMap<DatasetId, Acquired>;
    RefreshedById = BTreeMap<DatasetId, Refreshed>;
    ReleasedById = BTreeMap<DatasetId, WasReleased>;
    ForceReleasedById = BTreeMap<DatasetId, ForceReleased>;
    RunList = Vec<Run>;
    FeatureLockList = Vec<FeatureLock>;
    LockedFeatureList = Vec<LockedFeature>;
    FeatureProcessList = Vec<FeatureProcess>;
    FeatureReaderList = Vec<FeatureReader>;
    StatusById = BTreeMap<FeatureId, Status>;
    VerdictsById = BTreeMap<FeatureId, Verdict>;
    TokenList = Vec<Token>;
}
