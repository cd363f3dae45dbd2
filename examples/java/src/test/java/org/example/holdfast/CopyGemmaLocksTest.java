package org.example.holdfast;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.example.holdfast.TestService.assertExpiresIn;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Runs copy-gemma-locks on a MariaDB whose time zone is neither UTC nor the table's. */
@Timeout(120)
class CopyGemmaLocksTest {
  /** West of UTC, and without daylight saving time. */
  private static final String TIME_ZONE = "America/Phoenix";

  private static Process database;
  private static String socketOption;
  private static String token;
  private static CurationLockClient client;

  /** The exit code of a command, and its standard output and standard error. */
  private record Result(int exitCode, String output) {}

  @BeforeAll
  @Timeout(120)
  static void startDatabase(@TempDir Path directory) throws Exception {
    Path log = directory.resolve("log");
    socketOption = "--socket=" + directory.resolve("socket");
    var command = new ProcessBuilder("/usr/sbin/mariadbd", "--no-defaults", socketOption,
        "--datadir=" + directory, "--user=" + System.getProperty("user.name"), "--skip-networking",
        "--skip-grant-tables", "--default-time-zone=+09:00", "--innodb-log-file-size=4M");
    database = command.redirectErrorStream(true).redirectOutput(log.toFile()).start();
    while (runSql("CREATE DATABASE gemd").exitCode() != 0) {
      assertTrue(database.isAlive(), Files.readString(log));
      Thread.sleep(100);
    }
    token = TestService.createAgentToken();
    client = new CurationLockClient(TestService.URL, token, TestService.TIMEOUT);
  }

  @AfterAll
  static void stopDatabase() throws InterruptedException {
    database.destroyForcibly().waitFor();
  }

  @BeforeEach
  void createTable() throws Exception {
    // AGENT_NAME is latin1, to test the conversion to UTF-8.
    executeSql("CREATE OR REPLACE TABLE gemd.CURATION_LOCK (INVESTIGATION_FK BIGINT PRIMARY KEY,"
        + " LOCKED_BY VARCHAR(255) NOT NULL, LOCKED_AT DATETIME(3) NOT NULL,"
        + " EXPIRES_AT DATETIME(3) NOT NULL, RUN_ID VARCHAR(255),"
        + " AGENT_NAME VARCHAR(255) CHARACTER SET latin1) CHARACTER SET utf8mb4");
  }

  @Test
  void copiesLiveLocksWithTheirNamesRunsAndLeases() throws Exception {
    String name = "Zoë \"O'Neil\" a+b&c=%41 DOMAIN\\t $(id) 🧬";
    long largeId = (1L << 53) + 1;
    insertLock(largeId, name, 600, null, null);
    insertLock(101, "NULL", 7200, "nightly 9/é", "étiqueteur");
    insertLock(102, "expired", -60, null, null);
    insertLock(103, "carol", 600, null, "tagger");
    insertLock(104, "dave", 40 * 86_400, null, null);

    var expected = new Result(0, "copied 4 of 4 live locks; skipped 1 expired\n");
    assertEquals(expected, copyLocks(TIME_ZONE));
    assertEquals(expected, copyLocks(TIME_ZONE), "the command must be repeatable");

    Map<Long, CurationLock> locks = client.current(List.of(largeId, 101L, 102L, 103L, 104L));
    assertEquals(name, locks.get(largeId).lockedBy());
    assertExpiresIn(600, locks.get(largeId));
    assertTrue(client.canSignOff(largeId, name));
    assertEquals("étiqueteur", locks.get(101L).agentName());
    assertExpiresIn(7200, locks.get(101L));
    assertTrue(client.release(101, "NULL", "nightly 9/é"));
    assertNull(locks.get(102L));
    assertNull(locks.get(103L).personHold());
    assertExpiresIn(30 * 86_400, locks.get(104L));
  }

  @Test
  void copiedLockKeepsItsShortLeaseUntilRefreshSendsTtl() throws Exception {
    insertLock(201, "alice", 45, null, null);
    assertEquals(0, copyLocks(TIME_ZONE).exitCode());
    TestService.postAsAdmin("/datasets/201/curation/lock/refresh?onBehalfOf=alice", "");
    assertExpiresIn(45, client.current(201).orElseThrow());
    assertExpiresIn(1800, client.refresh(201, "alice", 30).orElseThrow());
  }

  @Test
  void reportsRejectedLocksAndCopiesTheOthers() throws Exception {
    client.acquire(301, "bob", false, 30);
    insertLock(301, "alice", 600, null, null);
    insertLock(302, "control\tcharacter", 600, null, null);
    insertLock(303, "alice", 600, null, null);

    Result result = copyLocks(TIME_ZONE);
    assertEquals(1, result.exitCode());
    for (String expected : List.of("/301/", "HELD_BY_ANOTHER", "/302/", "copied 1 of 3")) {
      assertTrue(result.output().contains(expected), result.output());
    }
    assertTrue(client.isHeldBy(301, "bob"));
    assertTrue(client.isHeldBy(303, "alice"));
  }

  @Test
  void rejectsUnknownTimeZoneAndOneWithFutureLocks() throws Exception {
    insertLock(401, "alice", 600, null, null);
    assertEquals(2, copyLocks("America/Pheonix").exitCode());
    assertEquals(2, copyLocks("Pacific/Honolulu").exitCode());
    assertEquals(Optional.empty(), client.current(401));
  }

  @Test
  void succeedsForEmptyTableAndFailsForMissingTable() throws Exception {
    assertEquals(new Result(0, "copied 0 of 0 live locks; skipped 0 expired\n"), copyLocks("UTC"));
    executeSql("DROP TABLE gemd.CURATION_LOCK");
    assertEquals(1, copyLocks("UTC").exitCode());
  }

  private static void insertLock(long datasetId, String holder, int remainingSeconds, String runId,
      String agentName) throws Exception {
    LocalDateTime now = LocalDateTime.now(ZoneId.of(TIME_ZONE)).truncatedTo(ChronoUnit.MILLIS);
    String values = String.join(", ", Long.toString(datasetId), quoteSql(holder),
        quoteSql(now.minusMinutes(20)), quoteSql(now.plusSeconds(remainingSeconds)),
        quoteSql(runId), quoteSql(agentName));
    executeSql("INSERT INTO gemd.CURATION_LOCK VALUES (" + values + ")");
  }

  private static String quoteSql(Object value) {
    if (value == null) {
      return "NULL";
    }
    return "'" + value.toString().replace("\\", "\\\\").replace("'", "''") + "'";
  }

  private static Result copyLocks(String timeZone) throws Exception {
    var command = new ProcessBuilder(
        "examples/java/copy-gemma-locks", timeZone, "--no-defaults", socketOption, "gemd");
    command.environment().put("HOLDFAST_TOKEN", token);
    return runCommand(command, "");
  }

  private static void executeSql(String sql) throws Exception {
    assertEquals(new Result(0, ""), runSql(sql));
  }

  private static Result runSql(String sql) throws Exception {
    String charsetOption = "--default-character-set=utf8mb4";
    return runCommand(
        new ProcessBuilder("mysql", "--no-defaults", socketOption, charsetOption), sql);
  }

  private static Result runCommand(ProcessBuilder command, String input) throws Exception {
    Path inputFile = Files.writeString(Files.createTempFile("holdfast-", ".sql"), input);
    try {
      Process process = command.redirectInput(inputFile.toFile()).redirectErrorStream(true).start();
      String output = new String(process.getInputStream().readAllBytes(), UTF_8);
      return new Result(process.waitFor(), output);
    } finally {
      Files.delete(inputFile);
    }
  }
}
