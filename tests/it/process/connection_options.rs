//! The server options that each database connection starts with.

use super::{execute_sql, run_expecting_failure};
use crate::support::{Cluster, Instance};

/// Makes the migration fail with a message that lists its session's settings.
const REPORT_SETTINGS_SQL: &str = "
    CREATE FUNCTION report_settings() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
        RAISE '[% % % % %]', current_setting('application_name'), current_setting('work_mem'),
            (SELECT reset_val FROM pg_settings WHERE name = 'lock_timeout'),
            (SELECT reset_val FROM pg_settings WHERE name = 'statement_timeout'),
            current_setting('client_connection_check_interval');
    END $$;
    CREATE EVENT TRIGGER report_settings ON ddl_command_start EXECUTE FUNCTION report_settings();
    ALTER DATABASE postgres SET statement_timeout = '7s'";

#[tokio::test]
async fn holdfast_options_override_database_defaults_and_user_options() {
    let cluster = Cluster::create();
    cluster.start("-c fsync=off");
    let url = cluster.url("postgres", "postgres");
    execute_sql(&url, REPORT_SETTINGS_SQL).await;

    let user_query =
        "?application_name=mine&options=-c%20statement_timeout%3D8s&options[work_mem]=5MB";
    for (query, expected) in [
        ("", "[holdfast 4MB 9000 0 250ms]"),
        (user_query, "[mine 5MB 9000 0 250ms]"),
        // This error has the same SQLSTATE as a server's rejection of holdfast's own options.
        ("?options[work_mem]=much", "invalid value for parameter \"work_mem\""),
    ] {
        let mut serve = Instance::build_command(&format!("{url}{query}"));
        let stderr = run_expecting_failure(serve.env("PGOPTIONS", "-c lock_timeout=9s")).await;
        assert!(stderr.contains(expected), "{stderr}");
    }
}
