//! The repository for read rights: which reader may read the status of which features.

use std::sync::Arc;

use sqlx::{FromRow, postgres::PgRow};

use crate::{
    db::{
        Database, Priority, Query, Result,
        batch::{BatchItem, Batcher, Statement},
        build_call, decode_column,
    },
    domain::{FeatureId, FeatureReader, Name, Page, ReadRights},
};

pub struct ReadRightsRepository {
    database: Database,
    check_batcher: Arc<Batcher<CheckRights>>,
}

impl ReadRightsRepository {
    pub fn start(database: &Database) -> Self {
        Self {
            database: database.clone(),
            check_batcher: Batcher::start("read_rights", CheckRights, Priority::Normal, database),
        }
    }

    /// Returns the first of `feature_ids` that `reader` may not read.
    pub async fn find_first_denied(
        &self,
        reader: &Name,
        feature_ids: &[FeatureId],
    ) -> Result<Option<FeatureId>> {
        self.check_batcher.submit((reader.clone(), feature_ids.to_vec())).await
    }

    pub async fn get_rights(&self, reader: &Name) -> Result<ReadRights> {
        let query = build_call("SELECT holdfast.list_read_rights($1, $2)").bind(reader);
        let feature_ids: Vec<FeatureId> =
            decode_column(&self.database.read(query, 1, Priority::Low).await?, 0)?;
        // An empty id stands for all features.
        Ok(match feature_ids.first() {
            Some(first) if first.as_str().is_empty() => ReadRights::AllFeatures,
            _ => ReadRights::Features(feature_ids),
        })
    }

    /// Returns one page of the readers, sorted by name. The list ends with an empty page.
    pub async fn list_readers(
        &self,
        after: Option<Name>,
        page_size: usize,
    ) -> Result<Page<FeatureReader, Name>> {
        let query = build_call("SELECT * FROM holdfast.list_feature_readers($1, $2, $3)");
        let query = query.bind(after).bind(page_size as i32);
        let rows = self.database.read(query, page_size, Priority::Low).await?;
        let items = rows.iter().map(FeatureReader::from_row).collect::<sqlx::Result<Vec<_>>>()?;
        Ok(Page { next: items.last().map(|row| row.reader.clone()), items })
    }

    pub async fn grant_rights(&self, reader: &Name, rights: &ReadRights) -> Result<()> {
        self.write_rights(build_call("CALL holdfast.grant_read_rights($1, $2, $3)"), reader, rights)
            .await
            .map(drop)
    }

    /// Returns false and changes nothing if `rights` lists features but `reader` may read all features.
    pub async fn revoke_rights(&self, reader: &Name, rights: &ReadRights) -> Result<bool> {
        let query = build_call("CALL holdfast.revoke_read_rights($1, $2, $3, NULL)");
        Ok(decode_column(&self.write_rights(query, reader, rights).await?, 0)?)
    }

    async fn write_rights(
        &self,
        query: Query,
        reader: &Name,
        rights: &ReadRights,
    ) -> Result<Vec<PgRow>> {
        let feature_ids = match rights {
            ReadRights::AllFeatures => None,
            ReadRights::Features(feature_ids) => Some(feature_ids),
        };
        let row_count = feature_ids.map_or(1, Vec::len);
        self.database.write(query.bind(reader).bind(feature_ids), row_count, Priority::Low).await
    }
}

/// A reader, and the features that it requests.
impl BatchItem for (Name, Vec<FeatureId>) {
    fn row_count(&self) -> usize {
        self.1.len()
    }
}

struct CheckRights;

impl Statement for CheckRights {
    type Item = (Name, Vec<FeatureId>);
    type Outcome = Option<FeatureId>;

    fn build_query(items: &[&Self::Item], _: i32) -> Query {
        let pairs = items.iter().flat_map(|(reader, ids)| ids.iter().map(move |id| (reader, id)));
        let (readers, feature_ids): (Vec<_>, Vec<_>) = pairs.unzip();
        build_call("SELECT holdfast.check_read_rights($1, $2, $3)").bind(readers).bind(feature_ids)
    }

    fn decode_outcomes(
        &self,
        items: &[&Self::Item],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<Self::Outcome>> {
        let mut allowed_flags = decode_column::<Vec<bool>>(rows, 0)?.into_iter();
        let find_first_denied = |(_, feature_ids): &&Self::Item| {
            // Collecting consumes all of this item's flags, so that the next item starts at its own.
            let denied: Vec<_> = feature_ids
                .iter()
                .zip(&mut allowed_flags)
                .filter(|(_, is_allowed)| !is_allowed)
                .collect();
            denied.first().map(|&(feature_id, _)| feature_id.clone())
        };
        Ok(items.iter().map(find_first_denied).collect())
    }
}
