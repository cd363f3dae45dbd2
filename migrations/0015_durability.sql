-- A fencing token is above this mark on each of its features' stripes, and raises it.
ALTER TABLE holdfast.feature_stripe RENAME version TO highest_token;

ALTER TABLE holdfast.feature_waiter DROP exclusive;

-- One row, which the readiness check writes.
CREATE TABLE holdfast.readiness (
    is_the_row boolean PRIMARY KEY DEFAULT true,
    checked_at timestamptz NOT NULL
) WITH (vacuum_truncate = false);
