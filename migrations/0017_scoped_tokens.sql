ALTER TABLE holdfast.token ADD expires_at timestamptz;

-- Rows are never updated, so the index on expires_at costs nothing later.
CREATE TABLE holdfast.scoped_token (
    secret_hash          bytea PRIMARY KEY,
    name                 text COLLATE "C" NOT NULL,
    role                 text NOT NULL CHECK (role IN ('viewer', 'curator')),
    expires_at           timestamptz NOT NULL,
    -- Null is every dataset.
    dataset_ids          bigint[],
    -- See src/auth/scope.rs.
    feature_fingerprints bigint[] NOT NULL
);

CREATE INDEX scoped_token_by_expiry ON holdfast.scoped_token (expires_at);

-- One row. A signature only makes a scoped token worth looking up, so this key alone opens nothing.
CREATE TABLE holdfast.signing_key (
    is_the_row boolean PRIMARY KEY DEFAULT true CHECK (is_the_row),
    key        bytea NOT NULL
);

INSERT INTO holdfast.signing_key (key)
VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));
