package org.example.holdfast;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTimeout;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.ProcessBuilder.Redirect;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/**
 * The client's behaviour in an outage. Each test starts its own service, where alice has a lock.
 */
@Timeout(120)
class OutageTest {
  private static final long DATASET_ID = 42;

  private Process service;
  private CurationLockClient client;
  private CurationLockClient defaultTimeoutClient;

  @BeforeEach
  void startService() throws Exception {
    var command = new ProcessBuilder(System.getenv("HOLDFAST_BIN"), "serve", "--ephemeral");
    service = command.redirectError(Redirect.DISCARD).start();
    JsonNode settings = new ObjectMapper().readTree(service.inputReader().readLine());
    String url = settings.required("url").textValue();
    String token = settings.required("token").textValue();
    client = new CurationLockClient(url, token, TestService.TIMEOUT);
    defaultTimeoutClient = new CurationLockClient(url, token);
    client.acquire(DATASET_ID, "alice", false, 30);
  }

  @AfterEach
  void stopService() throws InterruptedException {
    service.destroy();
    service.waitFor();
  }

  @Test
  void stoppedServiceAllowsCommitAndFailsOtherCalls() throws Exception {
    stopService();
    assertTrue(client.canCommit(DATASET_ID, "bob"));
    List<Runnable> calls = new ArrayList<>();
    calls.add(() -> client.canSignOff(DATASET_ID, "alice"));
    calls.add(() -> client.acquire(DATASET_ID, "alice", false, 30));
    calls.add(() -> client.refresh(DATASET_ID, "alice", 30));
    calls.add(() -> client.release(DATASET_ID, "alice"));
    calls.add(() -> client.forceRelease(DATASET_ID, "alice"));
    calls.add(() -> client.current(DATASET_ID));
    calls.add(() -> client.current(List.of(DATASET_ID)));
    calls.forEach(call -> assertThrows(HoldfastException.Unavailable.class, call::run));
  }

  @Test
  void suspendedServiceTimesOutAndClientRecovers() throws Exception {
    sendSignal("STOP", List.of(service.toHandle()));
    try {
      Duration limit = CurationLockClient.DEFAULT_TIMEOUT.plusSeconds(2);
      assertTrue(assertTimeout(limit, () -> defaultTimeoutClient.canCommit(DATASET_ID, "bob")));
      assertThrows(HoldfastException.Unavailable.class,
          () -> defaultTimeoutClient.canSignOff(DATASET_ID, "alice"));
    } finally {
      sendSignal("CONT", List.of(service.toHandle()));
    }
    assertFalse(client.canCommit(DATASET_ID, "bob"));
  }

  @Test
  void databaseOutageThrowsUnavailable() throws Exception {
    // The service's descendants are PostgreSQL and the watchdog.
    List<ProcessHandle> processes = service.descendants().toList();
    try {
      sendSignal("STOP", processes);
      HoldfastException error = assertThrows(
          HoldfastException.Unavailable.class, () -> client.canSignOff(DATASET_ID, "alice"));
      assertTrue(error.getMessage().contains("returned 503"), error.getMessage());
    } finally {
      sendSignal("CONT", processes);
    }
  }

  /** Uses the shell's kill, which succeeds if at least one of the processes still exists. */
  private static void sendSignal(String signal, List<ProcessHandle> processes) throws Exception {
    StringBuilder command = new StringBuilder("kill -" + signal);
    processes.forEach(process -> command.append(' ').append(process.pid()));
    assertEquals(0, new ProcessBuilder("bash", "-c", command.toString()).start().waitFor());
  }
}
