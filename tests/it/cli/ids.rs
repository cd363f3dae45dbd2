//! How lists of ids are parsed from arguments, files and standard input.

use serde_json::{Value, json};

use super::fixture::{BAD_INPUT, User};
use crate::support::start_service;

fn get_data_keys(reply: &Value) -> Vec<&str> {
    reply["data"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[tokio::test]
async fn ids_are_parsed_with_common_separators_and_encodings() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let utf16 = "\u{feff}1\r\n2\r\n3\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let inputs: [&[u8]; 7] = [
        b"1\n2\n3",
        b"1,2, 3,\n",
        b" 3\t2  1 1\n",
        b"\xef\xbb\xbf1\r\n\r\n2\r\n\xef\xbb\xbf3\r\n",
        b"1\r2\r3\r",
        "1\u{a0}2 003".as_bytes(),
        &Vec::from_iter(utf16),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for input in inputs {
        std::fs::write(&file, input).unwrap();
        let from_file = admin.run_json(&format!("status -f {}", file.path().display())).await;
        assert_eq!(get_data_keys(&from_file), ["1", "2", "3"], "{input:?}");
        assert_eq!(
            admin.run_with_stdin(input, "status --json").await.expect_exit_code(0).parse_json(),
            from_file
        );
    }
    let from_both_sources =
        admin.run_with_stdin(b"3", "status 1,2 - --json").await.expect_exit_code(0);
    assert_eq!(get_data_keys(&from_both_sources.parse_json()), ["1", "2", "3"]);
}

#[tokio::test]
async fn invalid_input_reports_its_line_number_and_locks_nothing() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let invalid_inputs: [(&[u8], &str, &str); 14] = [
        (b"1\r\n\r\nGSE1234\r\n", "lock", "line 3: \"GSE1234\" is not a dataset id"),
        (b"1\n2;3\n", "lock", "line 2: \"2;3\""),
        (b"1\n\x1b[2J\n", "lock", r#"line 2: "\u{1b}[2J""#),
        (b"a\nb;c\n", "feature lock -p job", "line 2: \"b;c\" contains a semicolon"),
        (b"a\nNorth Well 7\n", "feature lock -p job", "line 2: \"North Well 7\" contains a space"),
        (b"a\tb\n", "run --feature-file - -- true", "pass --literal"),
        (b"[a,b]", "feature lock -p job", "line 1: \"[a\" contains a square bracket"),
        (b"[1, 2]", "lock", "line 1: \"[1\" is not a dataset id"),
        (b"1,234\r\n12,045\r\n", "lock", "line 1: \"1,234\" looks like one number"),
        (b"987\n\n1 234 567\n", "lock", "line 3: \"1 234 567\" looks like one number"),
        ("987\n1\u{202f}234".as_bytes(), "lock", "thousands separators"),
        (b"987\n1,234\n", "feature lock -p job", "line 2: \"1,234\" looks like one number"),
        (b"\"a\"\n", "feature lock -p job", "line 1:"),
        (b"a\nbr\xfcnn\n", "feature lock -p job", "line 2: invalid UTF-8"),
    ];
    for (input, command_line, expected_error) in invalid_inputs {
        admin
            .run_with_stdin(input, command_line)
            .await
            .expect_exit_code(BAD_INPUT)
            .expect_stderr(expected_error);
    }
    admin
        .run_command("run -F 'Well 7' -- true")
        .await
        .expect_exit_code(BAD_INPUT)
        .expect_stderr("contains a space");
    admin
        .run_command("lock 1,234 12,045")
        .await
        .expect_exit_code(BAD_INPUT)
        .expect_stderr("thousands separators");
    admin
        .run_command("lock -f /nonexistent")
        .await
        .expect_exit_code(BAD_INPUT)
        .expect_stderr("cannot read /nonexistent");
    assert_eq!(admin.run_json("list").await, json!({"data": []}));
    assert_eq!(admin.run_json("feature list").await, json!({"data": []}));
}

#[tokio::test]
async fn commas_separate_ids_unless_they_may_be_thousands_separators() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let cases: [(&str, &str, &[&str]); 6] = [
        ("", "status 101,102", &["101", "102"]),
        ("", "status 101,102 103", &["101", "102", "103"]),
        ("\u{feff}\r\n101,102\r\n\r\n", "status", &["101", "102"]),
        ("101, 102\n1030,104\n", "status", &["101", "102", "1030", "104"]),
        (" a , b,\nc\n", "feature status", &["a", "b", "c"]),
        ("1,234\n12,045\n", "feature status --literal", &["1,234", "12,045"]),
    ];
    for (input, command_line, expected_ids) in cases {
        let reply = admin
            .run_with_stdin(input.as_bytes(), &format!("{command_line} --json"))
            .await
            .expect_exit_code(0)
            .parse_json();
        let mut parsed_ids = get_data_keys(&reply);
        parsed_ids.sort_unstable();
        assert_eq!(parsed_ids, expected_ids, "{command_line} {input:?}");
    }
    let run = admin.spawn_run("--literal -F 'Well 7'", "echo ready; cat").await;
    assert_eq!(admin.run_json("feature list").await["data"][0]["featureId"], "Well 7");
    run.close_stdin_and_wait().await.expect_exit_code(0);
}

#[tokio::test]
async fn literal_ids_keep_their_spaces_and_commas() {
    let (_database, instance) = start_service().await;
    let command_line = "feature status --literal --json 'a, b' -";
    let output = User::admin(&instance)
        .run_with_stdin(b"St John's well\r\n\r\n", command_line)
        .await
        .expect_exit_code(0);
    assert_eq!(get_data_keys(&output.parse_json()), ["St John's well", "a, b"]);
}

#[tokio::test]
async fn empty_id_list_selects_nothing() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("lock 1 --run nightly").await;
    admin.run_successfully("feature lock a -p job").await;

    admin
        .run_successfully("unlock - --run nightly")
        .await
        .expect_stderr("the list of ids is empty");
    assert_eq!(admin.run_json("feature unlock - -p job").await, json!({"released": 0}));
    admin
        .run_command("unlock --run nightly")
        .await
        .expect_exit_code(BAD_INPUT)
        .expect_stderr("no ids");
    admin
        .run_command("run --dataset-file - -- true")
        .await
        .expect_exit_code(BAD_INPUT)
        .expect_stderr("nothing to lock");
    admin.spawn_command("watch -f /dev/null").wait_for_output("0 held now").await;
    assert_eq!(admin.run_command("list").await.parse_rows(1), ["1"]);
}

#[tokio::test]
async fn ids_above_the_request_limit_are_chunked_except_for_a_feature_acquire() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let build_id_lines = |count: u32| (1..=count).map(|id| format!("{id}\n")).collect::<String>();
    admin.run_successfully("lock 1 50001 50002").await;

    let mut watch = admin.spawn_command("watch -");
    watch.write_stdin(build_id_lines(50_001).as_bytes()).await;
    watch.close_stdin();
    watch.wait_for_output("2 held now").await;
    let released = admin
        .run_with_stdin(build_id_lines(50_001).as_bytes(), "unlock --json")
        .await
        .expect_exit_code(0)
        .parse_json();
    assert_eq!(
        (get_data_keys(&released).len(), &released["data"]["50001"]),
        (50_001, &json!(true))
    );
    assert_eq!(admin.run_command("list").await.parse_rows(1), ["50002"]);

    let feature_ids = build_id_lines(10_001);
    let status = admin
        .run_with_stdin(feature_ids.as_bytes(), "feature status --json")
        .await
        .expect_exit_code(0);
    assert_eq!(get_data_keys(&status.parse_json()).len(), 10_001);
    let refused = admin.run_with_stdin(feature_ids.as_bytes(), "feature lock -p job").await;
    refused.expect_exit_code(BAD_INPUT).expect_stderr("10001 feature locks atomically");
}
