-- Time and lease lengths, for both lock families.

-- Returns the current time in whole milliseconds, so that a time in a response equals the stored time.
CREATE OR REPLACE FUNCTION holdfast.read_clock() RETURNS timestamptz
LANGUAGE sql VOLATILE
RETURN date_trunc('milliseconds', clock_timestamp());

-- Returns the lease length for a write. If the request named none, `requested_lease` is the default
-- and `is_default_lease` is true, and an existing lock keeps its `current_lease`.
CREATE FUNCTION holdfast.choose_lease(
    requested_lease interval, is_default_lease boolean, current_lease interval
) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN coalesce(CASE WHEN is_default_lease THEN current_lease END, requested_lease);
