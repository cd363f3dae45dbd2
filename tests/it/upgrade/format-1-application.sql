-- The table and row trigger in the first release's manual.
CREATE TABLE observations (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    feature_id text NOT NULL,
    value      numeric NOT NULL
);

CREATE FUNCTION guard_observation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.feature_id = NEW.feature_id THEN
        PERFORM holdfast.guard(NEW.feature_id, 'modifyObservation');
        RETURN NEW;
    END IF;
    -- A move to another feature is a deletion and a creation.
    IF TG_OP <> 'INSERT' THEN
        PERFORM holdfast.guard(OLD.feature_id, 'deleteObservation');
    END IF;
    IF TG_OP <> 'DELETE' THEN
        PERFORM holdfast.guard(NEW.feature_id, 'createObservation');
    END IF;
    RETURN coalesce(NEW, OLD);
END $$;

CREATE TRIGGER guard_observation BEFORE INSERT OR UPDATE OR DELETE ON observations
FOR EACH ROW EXECUTE FUNCTION guard_observation();
