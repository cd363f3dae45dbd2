CREATE FUNCTION holdfast.lock_types() RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY['featureData', 'observationModification', 'observationDeletion', 'observationCreation'];

-- A request that names no type means all four.
CREATE FUNCTION holdfast.types_meant(type text) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN type IS NULL THEN holdfast.lock_types() ELSE ARRAY[type] END;

CREATE TABLE holdfast.feature_lock (
    expires_at    timestamptz NOT NULL,
    fencing_token bigint NOT NULL,
    exclusive     boolean NOT NULL,
    feature_id    text COLLATE "C" NOT NULL,
    -- A digest of token_name and process. All three names together can outgrow an index entry.
    holder        bytea NOT NULL,
    type          text COLLATE "C" NOT NULL,
    token_name    text COLLATE "C" NOT NULL,
    process       text COLLATE "C" NOT NULL,
    PRIMARY KEY (feature_id, holder, type)
) WITH (
    fillfactor = 70,
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 1,
    -- Truncating takes a lock that stops every caller, guards included.
    vacuum_truncate = false
);

CREATE INDEX feature_lock_by_process ON holdfast.feature_lock (token_name, process);

-- Below 2^53, so that JavaScript reads a token exactly. A cache above 1 would hand out tokens out
-- of order across connections.
CREATE SEQUENCE holdfast.fencing_token MAXVALUE 9007199254740991 CACHE 1;

-- Writes to a feature take turns on its stripe, which exists even when the feature has no locks.
-- There are enough stripes that a call with 10,000 features leaves most of them free.
CREATE TABLE holdfast.feature_stripe (
    id      integer NOT NULL,
    version bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 70, vacuum_truncate = false);

INSERT INTO holdfast.feature_stripe (id) SELECT generate_series(0, 65535);
ALTER TABLE holdfast.feature_stripe ADD PRIMARY KEY (id);

-- The advisory lock that guards a feature. The seed keeps it apart from an application's own keys.
CREATE FUNCTION holdfast.feature_key(feature_id text) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN hashtextextended(feature_id COLLATE "C", 1752132708);

CREATE FUNCTION holdfast.stripe_of(feature_id text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN (holdfast.feature_key(feature_id) & 65535)::integer;

-- A request that waits. Tickets rise in arrival order, and its instance keeps alive_until ahead.
CREATE TABLE holdfast.feature_waiter (
    ticket      bigint PRIMARY KEY,
    alive_until timestamptz NOT NULL,
    feature_ids text[] COLLATE "C" NOT NULL,
    exclusive   boolean[] NOT NULL
) WITH (fillfactor = 50, vacuum_truncate = false);

-- The same waiters by feature.
CREATE TABLE holdfast.feature_queue (
    feature_id text COLLATE "C" NOT NULL,
    ticket     bigint NOT NULL,
    holder     bytea NOT NULL,
    exclusive  boolean NOT NULL,
    PRIMARY KEY (feature_id, ticket)
) WITH (vacuum_truncate = false);

-- One line of a request. A null type stands for all four.
CREATE TYPE holdfast.feature_entry AS (
    request       integer,
    feature_id    text COLLATE "C",
    type          text COLLATE "C",
    holder        bytea,
    -- Refresh and release: match only the lock with this token.
    fencing_token bigint,
    -- Acquire and refresh.
    lease         interval,
    -- Acquire. The ticket is the request's place in the queue, if it has one already.
    exclusive     boolean,
    token_name    text COLLATE "C",
    process       text COLLATE "C",
    may_wait      boolean,
    ticket        bigint
);

-- Locks leave the database packed, one after another: see repo/packed.rs.
CREATE FUNCTION holdfast.packed(l holdfast.feature_lock) RETURNS bytea
LANGUAGE sql STABLE
RETURN record_send((l.holder, l.feature_id, l.type, l.exclusive, l.expires_at, l.fencing_token));
