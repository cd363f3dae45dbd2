-- Lets a deferred trigger on an application's table find out whether COMMIT fired it, or SET CONSTRAINTS
-- ALL IMMEDIATE. PostgreSQL does not expose the mode, so this fires a deferred trigger and sees whether it ran.

CREATE FUNCTION holdfast.record_immediate_mode() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('holdfast.is_immediate_mode', 'true', true);
    RETURN NULL;
END $$;

-- Nothing else updates this table.
CREATE CONSTRAINT TRIGGER record_immediate_mode AFTER UPDATE ON holdfast.pending_check
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION holdfast.record_immediate_mode();

CREATE FUNCTION holdfast.is_immediate_mode() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    ignored text := set_config('holdfast.is_immediate_mode', 'false', true);
    probe_tid tid;
BEGIN
    -- A row with a `previous` fires neither trigger of the check at commit.
    INSERT INTO holdfast.pending_check (previous) VALUES ('(0,0)') RETURNING ctid INTO probe_tid;
    UPDATE holdfast.pending_check SET previous = previous WHERE ctid = probe_tid RETURNING ctid INTO probe_tid;
    DELETE FROM holdfast.pending_check WHERE ctid = probe_tid;
    RETURN current_setting('holdfast.is_immediate_mode')::boolean;
END $$;
