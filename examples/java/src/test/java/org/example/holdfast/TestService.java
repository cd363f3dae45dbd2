package org.example.holdfast;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.time.Duration;
import java.time.Instant;

/** Access to the service that scripts/with-service starts. */
final class TestService {
  static final String URL = System.getenv("HOLDFAST_URL");
  static final String ADMIN_TOKEN = System.getenv("HOLDFAST_TOKEN");
  /** Longer than the client's default, because tests share the machine with other jobs. */
  static final Duration TIMEOUT = Duration.ofSeconds(30);

  private TestService() {}

  static JsonNode postAsAdmin(String path, String body) throws IOException, InterruptedException {
    HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(URL + "/v1" + path));
    request.header("Authorization", "Bearer " + ADMIN_TOKEN).POST(BodyPublishers.ofString(body));
    HttpResponse<String> response =
        HttpClient.newHttpClient().send(request.timeout(TIMEOUT).build(), BodyHandlers.ofString());
    assertEquals(2, response.statusCode() / 100, response.body());
    return new ObjectMapper().readTree(response.body());
  }

  static String createAgentToken() throws IOException, InterruptedException {
    String body = "{\"name\": \"gemma\", \"role\": \"agent\"}";
    return postAsAdmin("/admin/tokens", body).required("token").textValue();
  }

  /** Asserts the remaining lease of a lock, with a tolerance of 30 s. */
  static void assertExpiresIn(long expectedSeconds, CurationLock lock) {
    long seconds = Duration.between(Instant.now(), lock.expiresAt()).toSeconds();
    assertTrue(Math.abs(seconds - expectedSeconds) <= 30,
        "expected a lease of " + expectedSeconds + " s, got " + seconds + " s");
  }
}
