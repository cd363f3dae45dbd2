CREATE TABLE holdfast.token (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text COLLATE "C" NOT NULL,
    role        text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT holdfast.clock(),
    secret_hash bytea NOT NULL UNIQUE,
    CONSTRAINT known_role CHECK (role IN ('viewer', 'curator', 'agent', 'application', 'admin'))
);

CREATE PROCEDURE holdfast.create_token(
    name text, role text, secret_hash bytea, OUT id bigint, OUT created_at timestamptz
) LANGUAGE plpgsql AS $$
BEGIN
    CALL holdfast.begin_write();
    INSERT INTO holdfast.token AS t (name, role, secret_hash) VALUES (name, role, secret_hash)
    RETURNING t.id, t.created_at INTO id, created_at;
    COMMIT;
END $$;

CREATE PROCEDURE holdfast.revoke_token(token_id bigint, OUT revoked boolean)
LANGUAGE plpgsql AS $$
BEGIN
    CALL holdfast.begin_write();
    DELETE FROM holdfast.token WHERE id = token_id;
    revoked := FOUND;
    COMMIT;
END $$;

CREATE FUNCTION holdfast.all_tokens() RETURNS SETOF holdfast.token
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM holdfast.begin_read();
    RETURN QUERY SELECT * FROM holdfast.token ORDER BY id;
END $$;
