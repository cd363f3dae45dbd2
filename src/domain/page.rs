//! One page of a paginated read.

/// Part of a list that is read in key order.
pub struct Page<T, Key> {
    pub items: Vec<T>,
    /// The key after which the next page starts, or `None` if the list has ended.
    pub next: Option<Key>,
}

impl<T, Key> Page<T, Key> {
    /// `items` is the result of a read of at most `page_size` items. A shorter page is the last.
    pub fn from_items(items: Vec<T>, page_size: usize, get_key: fn(&T) -> Key) -> Self {
        Self { next: items.get(page_size - 1).map(get_key), items }
    }

    pub fn map<U>(self, convert: fn(T) -> U) -> Page<U, Key> {
        Page { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}

/// Implements parsing and formatting for a cursor that wraps a tuple. Its text is a JSON array.
macro_rules! json_cursor {
    ($name:ident) => {
        impl std::str::FromStr for $name {
            type Err = $crate::domain::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                serde_json::from_str(text).map(Self).map_err(|_| {
                    Self::Err::expected("a valid cursor; use the URL in the Link header", text)
                })
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                serde_json::json!(self.0).fmt(formatter)
            }
        }

        $crate::domain::scalar::deserialize_by_parsing!($name, numbers: None);
    };
}

pub(super) use json_cursor;
