-- Describes the tables that the migrations create. docs/schema.sql is generated from these comments.

COMMENT ON TABLE holdfast.curation_lock IS
    'One row per locked dataset. Under one name it has the person''s hold, one run''s hold, or both.';
COMMENT ON COLUMN holdfast.curation_lock.person_locked_at IS
    'Null until the person acquires the lock. It stays set after that hold has ended.';
COMMENT ON COLUMN holdfast.curation_lock.person_expires_at IS
    'Null if the hold was released or never acquired. It is in no index, so that a refresh is a heap-only update.';
COMMENT ON COLUMN holdfast.curation_lock.run_expires_at IS 'Like person_expires_at, for the run''s hold.';
COMMENT ON COLUMN holdfast.curation_lock.run_id IS 'Null for a job that gave only an agent name.';
COMMENT ON COLUMN holdfast.curation_lock.person_lease IS
    'The lease length for a refresh that names none. In both _lease columns, null means the default.';
COMMENT ON COLUMN holdfast.curation_lock.run_token_name IS
    'The name of the token that took the run''s hold. Null matches any token name.';

COMMENT ON TABLE holdfast.feature_lock IS 'One row per feature lock or write permit.';
COMMENT ON COLUMN holdfast.feature_lock.holder IS
    'A hash of token_name and process, which together could be too long for the primary key.';
COMMENT ON COLUMN holdfast.feature_lock.type IS 'A lock type, or the operation of a write permit.';
COMMENT ON COLUMN holdfast.feature_lock.lease IS
    'The lease length for a refresh that names none. Null means the default.';
COMMENT ON COLUMN holdfast.feature_lock.blocked_by IS
    'For a write permit, the lock types that block its operation. Null for a lock.';

COMMENT ON TABLE holdfast.feature_stripe IS
    '65,536 fixed rows, used as mutexes. Each feature id hashes to one of them.';
COMMENT ON COLUMN holdfast.feature_stripe.highest_token IS
    'The highest fencing token reserved for any feature of this stripe.';

COMMENT ON TABLE holdfast.feature_waiter IS 'One row per waiting acquire.';
COMMENT ON COLUMN holdfast.feature_waiter.ticket IS 'The queue position. Tickets increase in arrival order.';
COMMENT ON COLUMN holdfast.feature_waiter.alive_until IS
    'Advanced by the instance''s heartbeat. After this time the waiter is ignored.';
COMMENT ON TABLE holdfast.feature_queue IS 'One row per entry of a waiting acquire, for lookups by feature.';

COMMENT ON TABLE holdfast.pending_check IS
    'The guard calls of open transactions. Each transaction deletes its rows when it commits.';
COMMENT ON COLUMN holdfast.pending_check.previous IS 'The ctid of the same transaction''s previous row.';

COMMENT ON TABLE holdfast.feature_reader IS 'One row per read right.';
COMMENT ON COLUMN holdfast.feature_reader.feature_id IS 'The empty string is the right to read all features.';

COMMENT ON TABLE holdfast.token IS 'API tokens.';
COMMENT ON TABLE holdfast.scoped_token IS 'Short-lived tokens that are limited to given datasets and features.';
COMMENT ON COLUMN holdfast.scoped_token.dataset_ids IS 'Null means every dataset.';
COMMENT ON COLUMN holdfast.scoped_token.feature_fingerprints IS 'Hashes of the feature ids that the token may read.';
COMMENT ON TABLE holdfast.signing_key IS
    'Signs scoped tokens, so that forged ones cost no query. A valid signature alone grants nothing.';

COMMENT ON TABLE holdfast.readiness IS 'One row, which the readiness check updates.';
COMMENT ON SEQUENCE holdfast.fencing_token IS 'Supplies tickets, and a lower bound for fencing tokens.';
