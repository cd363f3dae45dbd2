-- The database check behind `/readyz`.

-- Returns false if the disk is full. Updating a row needs no new space, so this function writes a
-- small temporary file.
CREATE FUNCTION holdfast.has_free_disk_space() RETURNS boolean
LANGUAGE plpgsql SET work_mem = '64kB' SET temp_tablespaces = '' AS $$
BEGIN
    PERFORM FROM unnest(array_fill(repeat('x', 8192), ARRAY[16]));
    RETURN true;
EXCEPTION
    WHEN disk_full THEN RETURN false;
    -- `temp_file_limit` forbids temporary files, so free space cannot be checked.
    WHEN configuration_limit_exceeded THEN RETURN true;
END $$;

-- Commits a durable write. While the synchronous standby is down, the first check waits for it and
-- later checks time out on that check's row lock, so only one backend waits for the standby.
CREATE PROCEDURE holdfast.check_ready(schema_version bigint, OUT has_free_disk_space boolean)
LANGUAGE plpgsql AS $$
BEGIN
    CALL holdfast.begin_write(schema_version, 500);
    has_free_disk_space := holdfast.has_free_disk_space();
    INSERT INTO holdfast.readiness (checked_at) VALUES (holdfast.read_clock())
    ON CONFLICT (is_the_row) DO UPDATE SET checked_at = excluded.checked_at;
    IF holdfast.prepare_commit() THEN COMMIT; END IF;
END $$;
