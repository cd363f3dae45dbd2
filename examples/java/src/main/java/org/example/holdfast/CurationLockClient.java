package org.example.holdfast;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.System.Logger.Level;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * A thread-safe client for holdfast's curation locks. Share one instance.
 *
 * <p>A method with a {@code runId} acts on that batch run's hold. If {@code runId} is null or
 * omitted, it acts only on the person's hold. No request is retried. In an outage, every method
 * except {@code canCommit} throws {@link HoldfastException.Unavailable}.
 */
public final class CurationLockClient {
  public static final int DEFAULT_TTL_MINUTES = 30;
  /** Short, because a person waits for each response. */
  public static final Duration DEFAULT_TIMEOUT = Duration.ofSeconds(2);

  private static final int MAX_IDS_PER_QUERY = 50_000;
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final System.Logger LOG = System.getLogger(CurationLockClient.class.getName());

  private final HttpClient httpClient;
  private final String apiUrl;
  private final String token;
  private final Duration timeout;

  /** Creates a client with the default timeout. {@code token} needs the role agent or admin. */
  public CurationLockClient(String serviceUrl, String token) {
    this(serviceUrl, token, DEFAULT_TIMEOUT);
  }

  /** Creates a client whose requests each take at most {@code timeout}, including connecting. */
  public CurationLockClient(String serviceUrl, String token, Duration timeout) {
    // Checked here, because HttpRequest's exception for an invalid header contains the value.
    if (!token.strip().matches("[!-~]+")) {
      throw new IllegalArgumentException("token must be one or more visible ASCII characters");
    }
    this.apiUrl = serviceUrl.replaceFirst("/+$", "") + "/v1";
    this.token = token.strip();
    this.timeout = timeout;
    this.httpClient = HttpClient.newBuilder()
                          .version(HttpClient.Version.HTTP_1_1)
                          .connectTimeout(timeout)
                          .build();
  }

  /** Acquires a person's hold. Throws {@link HoldfastException.Locked} on a conflict. */
  public CurationLock acquire(long datasetId, String holder, boolean steal, int ttlMinutes) {
    return acquire(datasetId, holder, steal, ttlMinutes, null, null);
  }

  /** Acquires a run's hold. {@code agentName} is an optional label for the run's program. */
  public CurationLock acquire(long datasetId, String holder, boolean steal, int ttlMinutes,
      String runId, String agentName) {
    if (runId != null && runId.isBlank()) {
      throw new IllegalArgumentException("runId must not be blank; pass null for a person");
    }
    if (agentName != null && runId == null) {
      throw new IllegalArgumentException("agentName requires a runId, which identifies the hold");
    }
    String query = "?onBehalfOf=" + encodeName(holder) + "&steal=" + steal + "&ttlMinutes="
        + ttlMinutes + encodeOptional("runId", runId) + encodeOptional("agentName", agentName);
    JsonNode response = sendRequest("POST", buildLockPath(datasetId) + query, "");
    if (response.has("error")) {
      String message = response.at("/error/message").asText();
      throw new HoldfastException.Locked(message, CurationLock.parseLock(response));
    }
    return CurationLock.parseLock(response);
  }

  /** Refreshes the person's hold. Returns empty if there is none; it never acquires a lock. */
  public Optional<CurationLock> refresh(long datasetId, String holder, int ttlMinutes) {
    return refresh(datasetId, holder, ttlMinutes, null);
  }

  /** Refreshes the hold of {@code runId}. Returns empty if it has expired or was stolen. */
  public Optional<CurationLock> refresh(
      long datasetId, String holder, int ttlMinutes, String runId) {
    String query =
        "?onBehalfOf=" + encodeName(holder) + "&ttlMinutes=" + ttlMinutes + selectHold(runId);
    JsonNode response = sendRequest("POST", buildLockPath(datasetId) + "/refresh" + query, "");
    return response.has("error") ? Optional.empty() : Optional.of(CurationLock.parseLock(response));
  }

  /** Ends the person's hold, and returns whether there was one. */
  public boolean release(long datasetId, String holder) {
    return release(datasetId, holder, null);
  }

  /** Ends the hold of {@code runId}, and returns whether there was one. */
  public boolean release(long datasetId, String holder, String runId) {
    String query = "?onBehalfOf=" + encodeName(holder) + selectHold(runId);
    return getBoolean(sendRequest("DELETE", buildLockPath(datasetId) + query, ""), "released");
  }

  /**
   * Ends every hold on the dataset, and returns whether there was one. It needs an admin token. The
   * service logs {@code requestedBy} as the person who requested it.
   */
  public boolean forceRelease(long datasetId, String requestedBy) {
    String path = "/admin" + buildLockPath(datasetId) + "?onBehalfOf=" + encodeName(requestedBy);
    return getBoolean(sendRequest("DELETE", path, ""), "released");
  }

  /** Returns the dataset's live lock, or empty if it is free. */
  public Optional<CurationLock> current(long datasetId) {
    JsonNode lock = sendRequest("GET", buildLockPath(datasetId), "");
    return getBoolean(lock, "locked") ? Optional.of(CurationLock.parseLock(lock))
                                      : Optional.empty();
  }

  /** Returns the live locks by dataset id, with one request per 50,000 ids. Omits free datasets. */
  public Map<Long, CurationLock> current(Collection<Long> datasetIds) {
    List<Long> ids = List.copyOf(datasetIds);
    Map<Long, CurationLock> locks = new HashMap<>();
    for (int start = 0; start < ids.size(); start += MAX_IDS_PER_QUERY) {
      List<Long> chunk = ids.subList(start, Math.min(start + MAX_IDS_PER_QUERY, ids.size()));
      String body = JSON.valueToTree(Map.of("datasetIds", chunk)).toString();
      JsonNode response = sendRequest("POST", "/datasets/curation/locks/query", body);
      for (JsonNode entry : response.required("data")) {
        CurationLock lock = CurationLock.parseLock(entry);
        locks.put(lock.datasetId(), lock);
      }
    }
    return locks;
  }

  /** Returns whether {@code username} holds the dataset in person. It is false for null. */
  public boolean isHeldBy(long datasetId, String username) {
    return isHeldBy(datasetId, username, null);
  }

  /** Returns whether {@code runId} holds the dataset under the name {@code username}. */
  public boolean isHeldBy(long datasetId, String username, String runId) {
    return username != null && getBoolean(getHeldStatus(datasetId, username, runId), "held");
  }

  /** The commit gate: true unless another name, or one of the curator's runs, holds the dataset. */
  public boolean canCommit(long datasetId, String curator) {
    return canCommit(datasetId, curator, null);
  }

  /**
   * The commit gate for a run, whose own hold is not a conflict. In an outage it logs a warning and
   * returns true, because the application's version check is what makes a commit safe.
   */
  public boolean canCommit(long datasetId, String curator, String runId) {
    try {
      JsonNode status = getHeldStatus(datasetId, curator, runId);
      return !getBoolean(status, "heldByOther") && !getBoolean(status, "heldByOwnRun");
    } catch (HoldfastException.Unavailable error) {
      LOG.log(Level.WARNING, "allowing a commit without a lock check: " + error.getMessage());
      return true;
    }
  }

  /** The sign-off gate: true if the curator holds the dataset in person. Throws in an outage. */
  public boolean canSignOff(long datasetId, String curator) {
    return isHeldBy(datasetId, curator);
  }

  private JsonNode getHeldStatus(long datasetId, String username, String runId) {
    String query = "?username=" + encodeName(username) + selectHold(runId);
    return sendRequest("GET", buildLockPath(datasetId) + "/held" + query, "");
  }

  /** Returns the body of a 200 or 409 response, and throws for any other result. */
  private JsonNode sendRequest(String method, String path, String body) {
    HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(apiUrl + path));
    request.header("Authorization", "Bearer " + token).header("Content-Type", "application/json");
    request.method(method, BodyPublishers.ofString(body));
    String description = method + " " + apiUrl + path;
    // Future.get limits the whole exchange. HttpRequest.timeout does not cover the response body.
    Future<HttpResponse<String>> pending =
        httpClient.sendAsync(request.build(), BodyHandlers.ofString());
    try {
      return parseResponse(description, pending.get(timeout.toMillis(), TimeUnit.MILLISECONDS));
    } catch (TimeoutException error) {
      String message = description + " timed out after " + timeout.toMillis() + " ms";
      throw new HoldfastException.Unavailable(message, error);
    } catch (ExecutionException error) {
      Throwable cause = error.getCause();
      throw new HoldfastException.Unavailable(description + " failed: " + cause, cause);
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
      throw new HoldfastException(description + " was interrupted", error);
    } finally {
      pending.cancel(true);
    }
  }

  private static JsonNode parseResponse(String description, HttpResponse<String> response) {
    int status = response.statusCode();
    if (status != 200 && status != 409) {
      String message = description + " returned " + status + ": " + response.body();
      throw status >= 500 ? new HoldfastException.Unavailable(message, null)
                          : new HoldfastException(message, null);
    }
    try {
      return JSON.readTree(response.body());
    } catch (JsonProcessingException error) {
      throw new HoldfastException(description + " returned a body that is not JSON", error);
    }
  }

  private static boolean getBoolean(JsonNode response, String field) {
    return response.required(field).booleanValue();
  }

  private static String buildLockPath(long datasetId) {
    return "/datasets/" + datasetId + "/curation/lock";
  }

  /** Without kind=person, a person's request could refresh or release the hold of their run. */
  private static String selectHold(String runId) {
    return runId == null ? "&kind=person" : encodeOptional("runId", runId);
  }

  private static String encodeName(String name) {
    return URLEncoder.encode(Objects.requireNonNull(name, "name is null"), StandardCharsets.UTF_8);
  }

  private static String encodeOptional(String key, String value) {
    return value == null ? "" : "&" + key + "=" + URLEncoder.encode(value, StandardCharsets.UTF_8);
  }
}
