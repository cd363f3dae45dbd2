-- Entries: the items of a feature lock request, and when two of them conflict.
--
-- An entry and a row of `feature_lock` describe either a lock or a write permit. For a permit, `type`
-- is the operation, and `blocked_by` has the lock types that block it. For a lock, `blocked_by` is null.

CREATE TYPE holdfast.feature_entry AS (
    -- The entry's request within the batch, numbered from 1.
    request_number   integer,
    feature_id       text COLLATE "C",
    -- Null means all four lock types.
    type             text COLLATE "C",
    holder           bytea,
    -- In a refresh or release, match only the lock with this token.
    fencing_token    bigint,
    -- In an acquire or refresh; see `choose_lease`.
    lease            interval,
    is_default_lease boolean,
    exclusive        boolean,
    token_name       text COLLATE "C",
    process          text COLLATE "C",
    may_wait         boolean,
    -- The request's queue position, if it is already waiting.
    ticket           bigint,
    blocked_by       text[] COLLATE "C"
);

-- Returns an entry's `blocked_by`: null unless `type` is an operation.
CREATE FUNCTION holdfast.get_permit_blocking_types(type text) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE WHEN type <> ALL (holdfast.list_lock_types()) THEN holdfast.get_blocking_types(type) END;

-- The only constructor of `feature_entry`. Call it with named arguments; the planner inlines it.
CREATE FUNCTION holdfast.build_entry(
    feature_id text, type text, holder bytea, request_number integer DEFAULT NULL,
    fencing_token bigint DEFAULT NULL, lease interval DEFAULT NULL, is_default_lease boolean DEFAULT NULL,
    exclusive boolean DEFAULT NULL, token_name text DEFAULT NULL, process text DEFAULT NULL,
    may_wait boolean DEFAULT NULL, ticket bigint DEFAULT NULL
) RETURNS holdfast.feature_entry
LANGUAGE sql STABLE
RETURN ROW(
    request_number, feature_id, type, holder, fencing_token, lease, is_default_lease, exclusive,
    token_name, process, may_wait, ticket, holdfast.get_permit_blocking_types(type)
)::holdfast.feature_entry;

-- Returns the row types that an entry's `type` stands for.
CREATE FUNCTION holdfast.expand_lock_types(type text) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN type IS NULL THEN holdfast.list_lock_types() ELSE ARRAY[type] END;

-- Whether an entry with `entry_type` refers to a row. A null `entry_type` matches locks, not permits.
CREATE FUNCTION holdfast.matches_lock_type(entry_type text, row_type text, row_blocked_by text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(row_type = entry_type, row_blocked_by IS NULL);

-- Whether two locks or permits on one feature exclude each other if they belong to different processes.
CREATE FUNCTION holdfast.entries_conflict(
    type text, exclusive boolean, blocked_by text[],
    other_type text, other_exclusive boolean, other_blocked_by text[]
) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN blocked_by IS NOT NULL THEN holdfast.expand_lock_types(other_type) && blocked_by
            WHEN other_blocked_by IS NOT NULL THEN holdfast.expand_lock_types(type) && other_blocked_by
            ELSE exclusive OR other_exclusive END;
