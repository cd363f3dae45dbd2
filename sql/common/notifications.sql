-- Sends hints to the watchers and waiters of other instances.
--
-- PostgreSQL commits transactions that called NOTIFY one at a time. So instances call this in a
-- transaction of its own, after the write, and it does not wait for the disk.
CREATE FUNCTION holdfast.send_notifications(schema_version bigint, channel text, payloads text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM holdfast.begin_read(schema_version);
    SET LOCAL synchronous_commit = off;
    PERFORM pg_notify(channel, payload) FROM unnest(payloads) payload;
END $$;
