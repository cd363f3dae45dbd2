-- A permit is a row whose `type` is an operation, and whose `blocked_by` has the lock types that
-- block it. A lock's is null.
ALTER TABLE holdfast.feature_lock
    ADD blocked_by     text[] COLLATE "C",
    ADD granted_at     timestamptz NOT NULL DEFAULT date_trunc('milliseconds', now()),
    ADD last_active_at timestamptz NOT NULL DEFAULT date_trunc('milliseconds', now());

CREATE INDEX feature_lock_permits ON holdfast.feature_lock (feature_id) WHERE blocked_by IS NOT NULL;

-- A row for each entry of a waiting request.
ALTER TABLE holdfast.feature_queue
    ADD type text COLLATE "C",
    ADD blocked_by text[] COLLATE "C",
    DROP CONSTRAINT feature_queue_pkey,
    REPLICA IDENTITY FULL;

CREATE INDEX feature_queue_by_feature ON holdfast.feature_queue (feature_id, ticket);

-- Set while nothing but open guards holds the request up.
ALTER TABLE holdfast.feature_waiter ADD guards_only_since timestamptz;

CREATE INDEX feature_waiter_behind_guards ON holdfast.feature_waiter (guards_only_since)
    WHERE guards_only_since IS NOT NULL;

ALTER TYPE holdfast.feature_entry ADD ATTRIBUTE blocked_by text[] COLLATE "C";

-- Of the entry that was refused.
ALTER TYPE holdfast.feature_conflict ADD ATTRIBUTE type text COLLATE "C", ADD ATTRIBUTE exclusive boolean;

ALTER TABLE holdfast.token ADD feature_prefix text COLLATE "C";

-- routines: f42304bdfd01bf1f
