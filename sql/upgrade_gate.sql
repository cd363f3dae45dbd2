-- Returns the statements that add the gate to the installed guard functions, whichever release they are
-- from. src/db/schema/gate.rs explains the gate. $1 is the key of its advisory lock.
--
-- An advisory lock does not make a session notice catalog changes, but a table lock does. The gate then
-- reads its own definition, which is current even in a transaction whose snapshot is older than the upgrade.
SELECT replace(pg_get_functiondef(pg_proc.oid), prosrc, format(
    $body$
BEGIN
    %1$s
    PERFORM pg_advisory_xact_lock_shared(%2$s);
    LOCK holdfast.migration IN ACCESS SHARE MODE;
    IF strpos(pg_get_functiondef(%3$L::regprocedure), %1$L) = 0 THEN
        %4$s holdfast.%5$I(%6$s);
        RETURN;
    END IF;
%7$s;
END $body$,
    marker, $1::bigint, pg_proc.oid::regprocedure,
    CASE WHEN proretset THEN 'RETURN QUERY SELECT * FROM' ELSE 'PERFORM' END, proname,
    (SELECT string_agg('$' || number, ', ' ORDER BY number) FROM generate_series(1, pronargs) number),
    rtrim(prosrc, E'; \n')
))
FROM pg_proc JOIN pg_language ON pg_language.oid = prolang, CAST('-- upgrade gate' AS text) marker
WHERE pronamespace = 'holdfast'::regnamespace AND proname IN ('guard', 'guard_all', 'find_blocked_features')
  AND lanname = 'plpgsql' AND strpos(prosrc, marker) = 0
