package org.example.holdfast;

import static org.example.holdfast.TestService.assertExpiresIn;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.LongStream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The client's methods and gates, with an agent's token. */
class CurationLockClientTest {
  /** Starts above 2^53, so that any conversion to a double changes an id. */
  private static final AtomicLong NEXT_DATASET_ID = new AtomicLong((1L << 62) + 1);

  private static CurationLockClient client;
  private final long datasetId = NEXT_DATASET_ID.getAndIncrement();

  @BeforeAll
  static void createClient() throws Exception {
    String token = TestService.createAgentToken();
    client = new CurationLockClient(TestService.URL + "/", token + "\n", TestService.TIMEOUT);
  }

  @Test
  void acquireReturnsLockThatCurrentReads() {
    assertEquals(Optional.empty(), client.current(datasetId));
    CurationLock lock = client.acquire(datasetId, "alice", false, 10);
    assertEquals(datasetId, lock.datasetId());
    assertEquals("alice", lock.lockedBy());
    assertExpiresIn(600, lock);
    assertEquals(lock.expiresAt(), lock.personHold().expiresAt());
    assertNull(lock.runHold());
    assertNull(lock.stolenAt());
    assertEquals(Optional.of(lock), client.current(datasetId));
  }

  @Test
  void conflictingAcquireThrowsUnlessItSteals() {
    CurationLock lock = client.acquire(datasetId, "alice", false, 30);
    HoldfastException.Locked conflict = assertThrows(
        HoldfastException.Locked.class, () -> client.acquire(datasetId, "bob", false, 30));
    assertEquals(lock, conflict.getLock());

    CurationLock stolen = client.acquire(datasetId, "bob", true, 30);
    assertEquals("bob", stolen.lockedBy());
    assertEquals("alice", stolen.stolenFrom());
    assertNotNull(stolen.stolenAt());
  }

  @Test
  void refreshAndReleaseAffectOnlyTheHolder() {
    assertEquals(Optional.empty(), client.refresh(datasetId, "alice", 30));
    assertEquals(Optional.empty(), client.current(datasetId));

    client.acquire(datasetId, "alice", false, 1);
    assertEquals(Optional.empty(), client.refresh(datasetId, "bob", 30));
    assertFalse(client.release(datasetId, "bob"));
    assertExpiresIn(1800, client.refresh(datasetId, "alice", 30).orElseThrow());
    assertTrue(client.release(datasetId, "alice"));
    assertFalse(client.release(datasetId, "alice"));
  }

  @Test
  void forceReleaseRequiresAdminToken() {
    client.acquire(datasetId, "alice", false, 30);
    HoldfastException error =
        assertThrowsExactly(HoldfastException.class, () -> client.forceRelease(datasetId, "bob"));
    assertTrue(error.getMessage().contains("FORBIDDEN"), error.getMessage());

    var admin =
        new CurationLockClient(TestService.URL, TestService.ADMIN_TOKEN, TestService.TIMEOUT);
    assertTrue(admin.forceRelease(datasetId, "bob"));
    assertFalse(admin.forceRelease(datasetId, "bob"));
  }

  @Test
  void bulkCurrentOmitsFreeDatasetsAndSplitsLongLists() {
    long firstId = Long.MAX_VALUE - 50_000;
    Set<Long> lockedIds = Set.of(firstId, Long.MAX_VALUE - 1, Long.MAX_VALUE);
    lockedIds.forEach(lockedId -> client.acquire(lockedId, "alice", false, 30));
    List<Long> ids = LongStream.rangeClosed(firstId, Long.MAX_VALUE).boxed().toList();
    assertEquals(lockedIds, client.current(ids).keySet());
    assertEquals(Map.of(), client.current(List.of()));
  }

  @ParameterizedTest
  @ValueSource(strings = {"a+b@example.org", "Zoë O'Neil", "x&steal=true#?", "100%", "研究/🧬"})
  void namesAndRunIdsAreUrlEncoded(String name) {
    CurationLock lock = client.acquire(datasetId, name, false, 30, name, name);
    assertEquals(
        List.of(name, name, name), List.of(lock.lockedBy(), lock.runId(), lock.agentName()));
    assertTrue(client.isHeldBy(datasetId, name, name));
    assertTrue(client.refresh(datasetId, name, 30, name).isPresent());
    assertTrue(client.release(datasetId, name, name));
  }

  @Test
  void runHoldIsSelectedOnlyByItsRunId() {
    client.acquire(datasetId, "alice", false, 5, "nightly-1", "tagger");
    for (String runId : new String[] {null, "nightly-2"}) {
      assertFalse(client.isHeldBy(datasetId, "alice", runId));
      assertEquals(Optional.empty(), client.refresh(datasetId, "alice", 30, runId));
      assertFalse(client.release(datasetId, "alice", runId));
    }

    CurationLock joined = client.acquire(datasetId, "alice", false, 30);
    assertTrue(joined.runHold().expiresAt().isBefore(joined.personHold().expiresAt()));
    assertTrue(client.release(datasetId, "alice", "nightly-1"));
    assertTrue(client.isHeldBy(datasetId, "alice"));
  }

  @Test
  void freeDatasetAllowsCommitButNotSignOff() {
    assertTrue(client.canCommit(datasetId, "alice"));
    assertFalse(client.canSignOff(datasetId, "alice"));
  }

  @Test
  void gatesAllowOnlyTheHolderWhoseNameTheServiceNormalised() {
    String unnormalisedName = " Zoe\u0308 ";
    assertEquals("Zoë", client.acquire(datasetId, unnormalisedName, false, 30).lockedBy());
    assertTrue(client.canCommit(datasetId, unnormalisedName));
    assertTrue(client.canSignOff(datasetId, unnormalisedName));
    assertFalse(client.canCommit(datasetId, "bob"));
    assertFalse(client.canSignOff(datasetId, "bob"));
    assertFalse(client.canSignOff(datasetId, null));
  }

  @Test
  void runBlocksCommitsOfItsCuratorAndOfOtherRuns() {
    client.acquire(datasetId, "alice", false, 30, "nightly-1", null);
    assertTrue(client.canCommit(datasetId, "alice", "nightly-1"));
    assertFalse(client.canCommit(datasetId, "alice", "nightly-2"));
    assertFalse(client.canCommit(datasetId, "alice"));
    assertFalse(client.canSignOff(datasetId, "alice"));

    client.acquire(datasetId, "alice", false, 30);
    assertFalse(client.canCommit(datasetId, "alice"));
    client.release(datasetId, "alice", "nightly-1");
    assertTrue(client.canCommit(datasetId, "alice"));
  }

  @Test
  void commitGateThrowsForUnknownToken() {
    var unauthenticated = new CurationLockClient(TestService.URL, "unknown", TestService.TIMEOUT);
    assertThrowsExactly(HoldfastException.class, () -> unauthenticated.canCommit(datasetId, "bob"));
  }

  @Test
  void invalidArgumentsAcquireNothing() {
    assertThrows(NullPointerException.class, () -> client.acquire(datasetId, null, false, 30));
    assertThrowsExactly(HoldfastException.class, () -> client.acquire(datasetId, "", false, 30));
    assertThrows(IllegalArgumentException.class,
        () -> client.acquire(datasetId, "alice", false, 30, null, "tagger"));
    assertThrows(IllegalArgumentException.class,
        () -> client.acquire(datasetId, "alice", false, 30, "", null));
    assertEquals(Optional.empty(), client.current(datasetId));
  }

  @Test
  void invalidTokenIsNotInErrorMessage() {
    IllegalArgumentException error = assertThrows(IllegalArgumentException.class,
        () -> new CurationLockClient(TestService.URL, "secret\nsecret"));
    assertFalse(error.getMessage().contains("secret"));
  }
}
