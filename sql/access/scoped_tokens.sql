-- Scoped tokens: short-lived tokens for browsers, limited to given datasets and features.

-- Creates a token that expires after `ttl_seconds`, or at `not_after` if that is earlier. If
-- `not_after` has passed, it creates nothing and `expires_at` is null.
CREATE PROCEDURE holdfast.create_scoped_token(
    schema_version bigint, secret_hash bytea, name text, role text, dataset_ids bigint[],
    feature_fingerprints bigint[], ttl_seconds bigint, not_after timestamptz,
    OUT expires_at timestamptz
) LANGUAGE plpgsql AS $$
DECLARE
    now pg_catalog.timestamptz;
BEGIN
    CALL holdfast.begin_write(schema_version);
    now := holdfast.read_clock();
    -- Garbage collection: each new token deletes up to 64 expired ones.
    DELETE FROM holdfast.scoped_token WHERE ctid = ANY (ARRAY(
        SELECT token.ctid FROM holdfast.scoped_token token WHERE token.expires_at <= now
        ORDER BY token.expires_at LIMIT 64 FOR UPDATE SKIP LOCKED
    ));
    IF not_after IS NULL OR not_after > now THEN
        expires_at := least(now + make_interval(secs => ttl_seconds), not_after);
        INSERT INTO holdfast.scoped_token
            (secret_hash, name, role, expires_at, dataset_ids, feature_fingerprints)
        VALUES (secret_hash, name, role, expires_at, dataset_ids, feature_fingerprints);
    END IF;
    IF holdfast.prepare_commit() THEN COMMIT; END IF;
END $$;

-- The stored expiry is checked too, because whoever can read the signing key can sign a later one.
CREATE FUNCTION holdfast.find_scoped_token(schema_version bigint, requested_hash bytea)
RETURNS TABLE (name text, role text, dataset_ids bigint[], feature_fingerprints bigint[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now timestamptz := holdfast.begin_read(schema_version);
BEGIN
    RETURN QUERY
    SELECT token.name, token.role, token.dataset_ids, token.feature_fingerprints
    FROM holdfast.scoped_token token WHERE token.secret_hash = requested_hash AND token.expires_at > now;
END $$;
