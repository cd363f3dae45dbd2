-- API tokens. Only the hash of a token's secret is stored.

CREATE PROCEDURE holdfast.create_token(
    schema_version bigint, name text, role text, secret_hash bytea, expires_at timestamptz,
    feature_prefix text, OUT id bigint, OUT created_at timestamptz
) LANGUAGE plpgsql AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    INSERT INTO holdfast.token (name, role, secret_hash, expires_at, feature_prefix)
    VALUES (name, role, secret_hash, expires_at, feature_prefix)
    RETURNING token.id, token.created_at INTO id, created_at;
    IF holdfast.prepare_commit() THEN COMMIT; END IF;
END $$;

CREATE PROCEDURE holdfast.revoke_token(schema_version bigint, token_id bigint, OUT revoked boolean)
LANGUAGE plpgsql AS $$
BEGIN
    CALL holdfast.begin_write(schema_version);
    DELETE FROM holdfast.token WHERE id = token_id;
    revoked := FOUND;
    IF holdfast.prepare_commit() THEN COMMIT; END IF;
END $$;

-- Returns what an instance caches to authenticate requests. `digest` changes whenever the tokens or
-- the signing key do, and `tokens` is null if it equals `known_digest`. All results come from one
-- snapshot, so the digest always matches the tokens.
CREATE FUNCTION holdfast.list_tokens(
    schema_version bigint, known_digest bigint,
    OUT now timestamptz, OUT digest bigint, OUT signing_key bytea, OUT tokens bytea
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    now := holdfast.begin_read(schema_version);
    SELECT current_digest, key, (
        SELECT string_agg(
            record_send((secret_hash, id, name, role, created_at, expires_at, feature_prefix)), ''
            ORDER BY id
        ) FROM holdfast.token WHERE current_digest IS DISTINCT FROM known_digest
    ) INTO digest, signing_key, tokens
    FROM (
        SELECT key, hashtextextended(key::text, 0) # coalesce((
            SELECT bit_xor(hashtextextended(concat(secret_hash, extract(epoch FROM expires_at), feature_prefix), id))
            FROM holdfast.token
        ), 0) FROM holdfast.signing_key OFFSET 0
    ) key_and_digest (key, current_digest);
END $$;
