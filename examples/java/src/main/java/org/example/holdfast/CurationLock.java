package org.example.holdfast;

import com.fasterxml.jackson.databind.JsonNode;
import java.time.Instant;
import java.time.OffsetDateTime;

/**
 * A live lock on a dataset. A person and one batch run can hold it together under one name.
 *
 * @param datasetId the locked dataset
 * @param lockedBy the holder's name, as the service normalised it
 * @param lockedAt when the lock was acquired
 * @param expiresAt when the last of its holds expires
 * @param stolenFrom the previous holder, or null if the lock was not stolen
 * @param stolenAt when the lock was stolen, or null
 * @param runId the run that holds the lock, or null
 * @param agentName the program of that run, or null
 * @param personHold the person's hold, or null
 * @param runHold the run's hold, or null
 */
public record CurationLock(long datasetId, String lockedBy, Instant lockedAt, Instant expiresAt,
    String stolenFrom, Instant stolenAt, String runId, String agentName, Hold personHold,
    Hold runHold) {
  /** The times of a person's or a run's claim on a lock. */
  public record Hold(Instant lockedAt, Instant lastActiveAt, Instant expiresAt) {}

  static CurationLock parseLock(JsonNode lock) {
    return new CurationLock(lock.required("datasetId").longValue(),
        lock.required("lockedBy").textValue(), parseTime(lock, "lockedAt"),
        parseTime(lock, "expiresAt"), lock.required("stolenFrom").textValue(),
        parseTime(lock, "stolenAt"), lock.required("runId").textValue(),
        lock.required("agentName").textValue(), parseHold(lock.required("personHold")),
        parseHold(lock.required("runHold")));
  }

  private static Hold parseHold(JsonNode hold) {
    if (hold.isNull()) {
      return null;
    }
    return new Hold(
        parseTime(hold, "lockedAt"), parseTime(hold, "lastActiveAt"), parseTime(hold, "expiresAt"));
  }

  private static Instant parseTime(JsonNode parent, String field) {
    String time = parent.required(field).textValue();
    return time == null ? null : OffsetDateTime.parse(time).toInstant();
  }
}
