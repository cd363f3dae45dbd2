openapi: 3.1.0
info:
  title: holdfast
  description: |-
    Curation locks show who is working on a dataset. Feature locks prevent changes to a feature's data during a job. The two kinds are independent.

    Every lock is a lease: it is live until the database's clock reaches `expiresAt`. `ttlMinutes` or `ttlSeconds` sets the lease's duration. Without either, an existing lock reuses its last duration, and a new lock gets 30 minutes.

    An unknown parameter or field is a 400. An optional field may be null, which is the same as omitting it. After a 503 or a lost response, a write may or may not have been applied. Retrying it is safe, except that a retried steal or force-release without `seenAt` can affect a newer holder, and a retried token request creates a second token.

    An operation with `x-priority: high` is still served when other requests have reached an instance's connection or memory limits.
  license:
    name: Apache-2.0
    identifier: Apache-2.0
  version: 0.2.0
servers:
- url: .
paths:
  /healthz:
    get:
      tags:
      - service
      summary: Check whether the process is running
      operationId: check_live
      responses:
        '200':
          description: The process is running
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      security:
      - {}
      x-priority: high
  /metrics:
    get:
      tags:
      - service
      summary: Scrape this instance's metrics
      description: Accepts any token except a scoped one, even while the database is down.
      operationId: get_metrics
      responses:
        '200':
          description: Prometheus text
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            text/plain:
              schema:
                type: string
              example: |
                # TYPE holdfast_watchers gauge
                holdfast_watchers 2
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /readyz:
    get:
      tags:
      - service
      summary: Check whether the database accepts durable writes
      operationId: check_ready
      responses:
        '200':
          description: The instance is ready
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      security:
      - {}
  /v1/admin/datasets/curation/locks/release:
    post:
      tags:
      - admin
      summary: Force-release the locks of many datasets, regardless of their holders
      operationId: force_release_locks
      parameters:
      - name: lockedBy
        in: query
        description: Release the lock only if this name holds it.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: seenAt
        in: query
        description: Do not release a lock that has a live hold which was acquired after this time.
        required: false
        schema:
          $ref: '#/components/schemas/Timestamp'
      - name: onBehalfOf
        in: query
        description: The person who asked for the force-release. It is only logged.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ForceReleaseDatasets'
        required: true
      responses:
        '200':
          description: For each id, the lock that was released, if any
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ForceReleasedById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/admin/datasets/{id}/curation/lock:
    delete:
      tags:
      - admin
      summary: Force-release a dataset's lock, regardless of its holder
      operationId: force_release_lock
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/DatasetId'
        example: 42
      - name: lockedBy
        in: query
        description: Release the lock only if this name holds it.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: seenAt
        in: query
        description: Do not release a lock that has a live hold which was acquired after this time.
        required: false
        schema:
          $ref: '#/components/schemas/Timestamp'
      - name: onBehalfOf
        in: query
        description: The person who asked for the force-release. It is only logged.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      responses:
        '200':
          description: The lock that was released, if any
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ForceReleased'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/admin/feature-locks:
    get:
      tags:
      - admin
      summary: List the features that have locks or permits, ordered by id
      operationId: list_locked_features
      parameters:
      - name: limit
        in: query
        description: If omitted, the whole list is returned.
        required: false
        schema:
          $ref: '#/components/schemas/Limit'
      - name: after
        in: query
        description: Return the entries after this id.
        required: false
        schema:
          $ref: '#/components/schemas/FeatureId'
      responses:
        '200':
          description: Lock counts, without holders
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            Link:
              schema:
                type: string
              description: '`rel="next"`, if there are more than `limit` entries'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LockedFeatureList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/admin/feature-locks/release:
    post:
      tags:
      - admin
      summary: Force-release the feature locks of one process or token name
      operationId: force_release_process
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DeadJob'
        required: true
      responses:
        '200':
          description: How many locks were released
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReleasedCount'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/admin/feature-processes:
    get:
      tags:
      - admin
      summary: List the processes that hold feature locks or permits, ordered by name
      operationId: list_feature_processes
      parameters:
      - name: limit
        in: query
        description: If omitted, the whole list is returned.
        required: false
        schema:
          $ref: '#/components/schemas/Limit'
      - name: after
        in: query
        description: Return the entries after this cursor, which the `Link` header provides.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: Feature counts, without feature ids
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            Link:
              schema:
                type: string
              description: '`rel="next"`, if there are more than `limit` entries'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FeatureProcessList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/admin/feature-readers:
    get:
      tags:
      - admin
      summary: List the readers that have read rights, ordered by name
      operationId: list_feature_readers
      parameters:
      - name: limit
        in: query
        description: If omitted, the whole list is returned.
        required: false
        schema:
          $ref: '#/components/schemas/Limit'
      - name: after
        in: query
        description: Return the entries after this name.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      responses:
        '200':
          description: Feature counts, without feature ids
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            Link:
              schema:
                type: string
              description: '`rel="next"`, if there are more than `limit` entries'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FeatureReaderList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/admin/feature-readers/grant:
    post:
      tags:
      - admin
      summary: Grant read rights on features
      operationId: grant_read_rights
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RightsChange'
        required: true
      responses:
        '204':
          description: Granted
          headers:
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/admin/feature-readers/revoke:
    post:
      tags:
      - admin
      summary: Revoke read rights
      description: |-
        Revoking `allFeatures` removes every right. While a reader has `allFeatures`, single
        features cannot be revoked.
      operationId: revoke_read_rights
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RightsChange'
        required: true
      responses:
        '204':
          description: Revoked
          headers:
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/admin/feature-readers/{reader}:
    get:
      tags:
      - admin
      summary: Get one reader's rights
      operationId: get_read_rights
      parameters:
      - name: reader
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/Name'
        example: alice
      responses:
        '200':
          description: The reader's rights, which may be empty
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReaderRights'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/admin/features/{id}/locks:
    delete:
      tags:
      - admin
      summary: Force-release every lock and permit on a feature
      operationId: force_release_feature
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/FeatureId'
        example: well-7
      - name: seenAt
        in: query
        description: |-
          Release only the locks granted at or before this time. Pass the `seenAt` from the list of
          locked features. Must not be empty.
        required: false
        schema:
          $ref: '#/components/schemas/Timestamp'
      responses:
        '200':
          description: How many locks were released
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReleasedCount'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/admin/tokens:
    get:
      tags:
      - admin
      summary: List the tokens, without their secrets
      operationId: list_tokens
      responses:
        '200':
          description: Oldest first, expired ones included
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TokenList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
    post:
      tags:
      - admin
      summary: Create a token
      operationId: create_token
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TokenRequest'
        required: true
      responses:
        '201':
          description: The token, with its secret
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/NewToken'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/admin/tokens/{id}:
    delete:
      tags:
      - admin
      summary: Revoke a token
      description: It stops working on every instance within 5 s, and so do the scoped tokens that it issued.
      operationId: revoke_token
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/TokenId'
        example: 3
      responses:
        '204':
          description: Revoked
          headers:
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/datasets/curation/locks:
    get:
      tags:
      - curation
      summary: Read the locks of many datasets, listed in the URL
      operationId: get_locks
      parameters:
      - name: datasets
        in: query
        description: Comma-separated or repeated. For more than a few thousand, use `POST .../query`.
        required: true
        schema:
          type: array
          items:
            $ref: '#/components/schemas/DatasetId'
          maxItems: 50000
        explode: false
        example:
        - 42
      responses:
        '200':
          description: The locks of the datasets that are locked
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LocksById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
    post:
      tags:
      - curation
      summary: Acquire the locks of many datasets
      description: Each id has its own outcome. Requires a curator, agent or admin token.
      operationId: acquire_locks
      parameters:
      - name: onBehalfOf
        in: query
        description: The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: steal
        in: query
        description: Acquire the lock even if someone else holds it.
        required: false
        schema:
          type: boolean
          default: false
      - name: ifHeldBy
        in: query
        description: Steal the lock only from this holder. A free dataset is acquired too. Requires `steal=true`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: seenAt
        in: query
        description: |-
          Do not steal a lock that has a live hold which was acquired after this time. Requires
          `steal=true`.
        required: false
        schema:
          $ref: '#/components/schemas/Timestamp'
      - name: ttlMinutes
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlMinutes'
      - name: ttlSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlSeconds'
      - name: runId
        in: query
        description: The batch run that acquires the lock.
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: agentName
        in: query
        description: The program that acquires the lock. Like `runId`, it makes the hold a `runHold`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Datasets'
        required: true
      responses:
        '200':
          description: An outcome for each id
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/AcquiredById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/datasets/curation/locks/active:
    get:
      tags:
      - curation
      summary: List the live locks, ordered by dataset id
      operationId: list_active_locks
      parameters:
      - name: lockedBy
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: runId
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: agentName
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: kind
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/HolderKind'
      - name: limit
        in: query
        description: If omitted, the whole list is returned.
        required: false
        schema:
          $ref: '#/components/schemas/Limit'
      - name: after
        in: query
        description: Return the entries after this id.
        required: false
        schema:
          $ref: '#/components/schemas/DatasetId'
      responses:
        '200':
          description: The locks that match every filter
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            Link:
              schema:
                type: string
              description: '`rel="next"`, if there are more than `limit` entries'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LockList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/datasets/curation/locks/query:
    post:
      tags:
      - curation
      summary: Read the locks of many datasets
      operationId: query_locks
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Datasets'
        required: true
      responses:
        '200':
          description: The locks of the datasets that are locked
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LocksById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/datasets/curation/locks/refresh:
    post:
      tags:
      - curation
      summary: Refresh the caller's locks on many datasets
      description: Requires a curator, agent or admin token.
      operationId: refresh_locks
      parameters:
      - name: onBehalfOf
        in: query
        description: The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: ttlMinutes
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlMinutes'
      - name: ttlSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlSeconds'
      - name: idleSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/IdleSeconds'
      - name: runId
        in: query
        description: Refresh only the hold of this run.
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: kind
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/HoldKind'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Datasets'
        required: true
      responses:
        '200':
          description: An outcome for each id
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RefreshedById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/datasets/curation/locks/release:
    post:
      tags:
      - curation
      summary: Release the caller's locks on many datasets
      description: Requires a curator, agent or admin token.
      operationId: release_locks
      parameters:
      - name: onBehalfOf
        in: query
        description: The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: runId
        in: query
        description: Release only the hold of this run.
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: kind
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/HoldKind'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Datasets'
        required: true
      responses:
        '200':
          description: For each id, whether a lock was released
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReleasedById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/datasets/curation/locks/watch:
    post:
      tags:
      - curation
      summary: Watch locks for changes
      description: |-
        The first event is `snapshot`, with the held locks. Each `change` event has the datasets whose
        lock differs from the last one sent; a dataset that became free has `locked: false`. The data of
        both events is a `LocksById`. A keep-alive comment is sent every 15 s. When the stream ends,
        reconnect to get a new snapshot.
      operationId: watch_locks
      parameters:
      - name: kind
        in: query
        description: 'Watch only the locks of this kind. A lock that no longer matches is sent as `locked: false`.'
        required: false
        schema:
          $ref: '#/components/schemas/HolderKind'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/WatchedDatasets'
        required: false
      responses:
        '200':
          description: Server-sent events, in UTF-8
          headers:
            Cache-Control:
              schema:
                type: string
              description: '`no-store, no-transform`, so that no proxy compresses it'
            X-Accel-Buffering:
              schema:
                type: string
              description: '`no`, so that nginx does not buffer events'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            text/event-stream:
              example: |+
                event: snapshot
                data: {"data":{}}

        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/datasets/{id}/curation/lock:
    get:
      tags:
      - curation
      summary: Read a dataset's lock
      operationId: get_lock
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/DatasetId'
        example: 42
      responses:
        '200':
          description: 'The lock, or `locked: false`'
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Lock'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
    post:
      tags:
      - curation
      summary: Acquire a dataset's lock
      description: |-
        If the caller already holds it, its lease restarts, but its expiry never moves earlier. Requires a
        curator, agent or admin token.
      operationId: acquire_lock
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/DatasetId'
        example: 42
      - name: onBehalfOf
        in: query
        description: The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: steal
        in: query
        description: Acquire the lock even if someone else holds it.
        required: false
        schema:
          type: boolean
          default: false
      - name: ifHeldBy
        in: query
        description: Steal the lock only from this holder. A free dataset is acquired too. Requires `steal=true`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: seenAt
        in: query
        description: |-
          Do not steal a lock that has a live hold which was acquired after this time. Requires
          `steal=true`.
        required: false
        schema:
          $ref: '#/components/schemas/Timestamp'
      - name: ttlMinutes
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlMinutes'
      - name: ttlSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlSeconds'
      - name: runId
        in: query
        description: The batch run that acquires the lock.
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: agentName
        in: query
        description: The program that acquires the lock. Like `runId`, it makes the hold a `runHold`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      responses:
        '200':
          description: The caller's lock
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Lock'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '409':
          description: '`HELD_BY_ANOTHER`, with the holder''s lock'
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LockRefusal'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
    delete:
      tags:
      - curation
      summary: Release a lock that the caller holds
      description: |-
        Never releases another holder's lock, even for an admin. Requires a curator, agent or admin
        token.
      operationId: release_lock
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/DatasetId'
        example: 42
      - name: onBehalfOf
        in: query
        description: The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: runId
        in: query
        description: Release only the hold of this run.
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: kind
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/HoldKind'
      responses:
        '200':
          description: Whether a lock was released
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Released'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/datasets/{id}/curation/lock/held:
    get:
      tags:
      - curation
      summary: Check whether a user holds a dataset's lock
      operationId: is_lock_held
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/DatasetId'
        example: 42
      - name: username
        in: query
        description: The holder to check for. If omitted, `held` is false, and every holder counts as another.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: runId
        in: query
        description: Check only the hold of this run. For an agent, that is the run of its own token name.
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: kind
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/HoldKind'
      responses:
        '200':
          description: Whether `username` holds the lock
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Held'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/datasets/{id}/curation/lock/refresh:
    post:
      tags:
      - curation
      summary: Refresh a lock that the caller holds
      description: |-
        Never creates or steals a lock, and never restores an expired one. Requires a curator, agent or
        admin token.
      operationId: refresh_lock
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/DatasetId'
        example: 42
      - name: onBehalfOf
        in: query
        description: The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      - name: ttlMinutes
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlMinutes'
      - name: ttlSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlSeconds'
      - name: idleSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/IdleSeconds'
      - name: runId
        in: query
        description: Refresh only the hold of this run.
        required: false
        schema:
          $ref: '#/components/schemas/RunId'
      - name: kind
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/HoldKind'
      responses:
        '200':
          description: The refreshed lock
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Lock'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '409':
          description: '`NOT_HELD`, with the current lock'
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LockRefusal'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/feature-locks:
    post:
      tags:
      - features
      summary: Acquire feature locks and write permits, all or none
      description: |-
        Requesting a lock that the process already holds refreshes or upgrades it.
        Requires an application or admin token.
      operationId: acquire_feature_locks
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AcquireFeatures'
        required: true
      responses:
        '200':
          description: Every lock, in the order requested
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FeatureLockList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '409':
          description: '`FEATURE_LOCKED`: nothing was acquired'
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FeatureRefusal'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/feature-locks/check:
    post:
      tags:
      - features
      summary: Check whether one operation is allowed on many features
      description: |-
        The result is a snapshot: a lock can be acquired immediately afterwards.
        Requires read rights on every feature.
      operationId: check_operation
      parameters:
      - name: onBehalfOf
        in: query
        description: Apply this person's read rights. Requires an application or admin token. Must not be empty.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/OperationCheck'
        required: true
      responses:
        '200':
          description: A verdict for every id
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/VerdictsById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/feature-locks/query:
    post:
      tags:
      - features
      summary: Read many features' lock counts
      description: Requires read rights on every feature.
      operationId: query_feature_status
      parameters:
      - name: onBehalfOf
        in: query
        description: Apply this person's read rights. Requires an application or admin token. Must not be empty.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Features'
        required: true
      responses:
        '200':
          description: A status for every id
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/StatusById'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/feature-locks/refresh:
    post:
      tags:
      - features
      summary: Refresh feature locks
      description: Never restores an expired lock or changes a lock's mode. Requires an application or admin token.
      operationId: refresh_feature_locks
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RefreshFeatures'
        required: true
      responses:
        '200':
          description: Every lock
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FeatureLockList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '409':
          description: '`LOCK_LOST`: the locks that are not in `lost` were refreshed'
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LocksLost'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/feature-locks/release:
    post:
      tags:
      - features
      summary: Release feature locks
      description: Requires an application or admin token.
      operationId: release_feature_locks
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ReleaseFeatures'
        required: true
      responses:
        '200':
          description: How many locks were released
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReleasedCount'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/features/{id}/locks:
    get:
      tags:
      - features
      summary: Read a feature's lock counts
      description: Requires read rights on the feature.
      operationId: get_feature_status
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/FeatureId'
        example: well-7
      - name: onBehalfOf
        in: query
        description: Apply this person's read rights. Requires an application or admin token. Must not be empty.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      responses:
        '200':
          description: Counts by type and mode
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/features/{id}/operations:
    get:
      tags:
      - features
      summary: Check which operations are allowed on a feature
      description: |-
        The result is a snapshot: a lock can be acquired immediately afterwards.
        Requires read rights on the feature.
      operationId: get_feature_operations
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/FeatureId'
        example: well-7
      - name: process
        in: query
        description: The requesting process. Every operation is allowed if it has locked the feature exclusively.
        required: false
        schema:
          $ref: '#/components/schemas/ProcessName'
      - name: onBehalfOf
        in: query
        description: Apply this person's read rights. Requires an application or admin token. Must not be empty.
        required: false
        schema:
          $ref: '#/components/schemas/Name'
      responses:
        '200':
          description: A verdict for each of the 14 operations
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FeatureOperations'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/me:
    get:
      tags:
      - service
      summary: Get the caller's name and roles
      operationId: get_me
      responses:
        '200':
          description: The token's name and roles
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Me'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/runs:
    get:
      tags:
      - curation
      summary: List the runs that hold datasets, ordered by run id and token name
      description: For a scoped token, only the datasets in its scope count. A job without a `runId` is not listed.
      operationId: list_runs
      parameters:
      - name: limit
        in: query
        description: If omitted, the whole list is returned.
        required: false
        schema:
          $ref: '#/components/schemas/Limit'
      - name: after
        in: query
        description: The position to continue from, as given in the `Link` header.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: Dataset counts, without dataset ids
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            Link:
              schema:
                type: string
              description: '`rel="next"`, if there are more than `limit` entries'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/runs/{runId}/refresh:
    post:
      tags:
      - curation
      summary: Refresh every lock of a run
      description: Requires an agent or admin token. An agent affects only the holds that its token name acquired.
      operationId: refresh_run
      parameters:
      - name: runId
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/RunId'
        example: run-2027-01-02
      - name: ttlMinutes
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlMinutes'
      - name: ttlSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/TtlSeconds'
      - name: idleSeconds
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/IdleSeconds'
      responses:
        '200':
          description: The datasets that the run still holds
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DatasetList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/runs/{runId}/release:
    post:
      tags:
      - curation
      summary: Release every lock of a run
      description: Requires an agent or admin token. An agent affects only the holds that its token name acquired.
      operationId: release_run
      parameters:
      - name: runId
        in: path
        required: true
        schema:
          $ref: '#/components/schemas/RunId'
        example: run-2027-01-02
      responses:
        '200':
          description: The datasets that were released
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DatasetList'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
      x-priority: high
  /v1/time:
    get:
      tags:
      - service
      summary: Get the database's time, which determines when leases expire
      operationId: get_time
      responses:
        '200':
          description: The database's time
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Clock'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
  /v1/tokens:
    post:
      tags:
      - service
      summary: Issue a short-lived token for named datasets and features
      description: |-
        An agent may grant access to datasets, an application may grant a viewer access to features, and
        an admin may grant both. The token can access only the ids that the request lists. It stops
        working when it expires, or when the caller's own token expires or is revoked.
      operationId: issue_scoped_token
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ScopedTokenRequest'
        required: true
      responses:
        '201':
          description: The token
          headers:
            Cache-Control:
              $ref: '#/components/headers/Cache-Control'
            X-Request-Id:
              $ref: '#/components/headers/X-Request-Id'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ScopedToken'
        '400':
          $ref: '#/components/responses/BadRequest'
        '401':
          $ref: '#/components/responses/Unauthorized'
        '403':
          $ref: '#/components/responses/Forbidden'
        '404':
          $ref: '#/components/responses/NotFound'
        '405':
          $ref: '#/components/responses/MethodNotAllowed'
        '413':
          $ref: '#/components/responses/PayloadTooLarge'
        '500':
          $ref: '#/components/responses/InternalServerError'
        '503':
          $ref: '#/components/responses/ServiceUnavailable'
components:
  schemas:
    AcquireFeatures:
      type: object
      required:
      - process
      - locks
      properties:
        process:
          $ref: '#/components/schemas/ProcessName'
        locks:
          type: array
          items:
            $ref: '#/components/schemas/WantedLock'
          maxItems: 10000
        waitSeconds:
          $ref: '#/components/schemas/WaitSeconds'
        renew:
          type: boolean
          description: |-
            If false, the request is refused if the process already holds one of the locks. If true,
            which is the default, that lock is refreshed.
        ttlMinutes:
          $ref: '#/components/schemas/TtlMinutes'
        ttlSeconds:
          $ref: '#/components/schemas/TtlSeconds'
      additionalProperties: false
      examples:
      - locks:
        - featureId: well-7
          mode: shared
        process: job-1
        ttlMinutes: 30
    Acquired:
      type: object
      required:
      - granted
      - reason
      - lock
      properties:
        granted:
          type: boolean
        reason:
          oneOf:
          - $ref: '#/components/schemas/RefusalReason'
          - type: 'null'
        lock:
          $ref: '#/components/schemas/Lock'
          description: The caller's lock if it was granted, and otherwise the current holder's.
      examples:
      - granted: true
        lock:
          agentName: null
          datasetId: 42
          expiresAt: '2027-01-02T16:52:34.968+00:00'
          inPerson: true
          lastActiveAt: '2027-01-02T16:22:34.968+00:00'
          locked: true
          lockedAt: '2027-01-02T16:22:34.968+00:00'
          lockedBy: alice
          personHold:
            expiresAt: '2027-01-02T16:52:34.968+00:00'
            lastActiveAt: '2027-01-02T16:22:34.968+00:00'
            lockedAt: '2027-01-02T16:22:34.968+00:00'
          runHold: null
          runId: null
          stolenAt: null
          stolenFrom: null
        reason: null
    AcquiredById:
      type: object
      required:
      - data
      properties:
        data:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/Acquired'
      examples:
      - data:
          '42':
            granted: true
            lock:
              agentName: null
              datasetId: 42
              expiresAt: '2027-01-02T16:52:34.968+00:00'
              inPerson: true
              lastActiveAt: '2027-01-02T16:22:34.968+00:00'
              locked: true
              lockedAt: '2027-01-02T16:22:34.968+00:00'
              lockedBy: alice
              personHold:
                expiresAt: '2027-01-02T16:52:34.968+00:00'
                lastActiveAt: '2027-01-02T16:22:34.968+00:00'
                lockedAt: '2027-01-02T16:22:34.968+00:00'
              runHold: null
              runId: null
              stolenAt: null
              stolenFrom: null
            reason: null
    Cause:
      type: string
      description: |-
        Why a request was refused: conflicting `locks`, conflicting write `permits`, or earlier
        `waiters`. `held` means that the process already holds the lock and sent `renew: false`.
      enum:
      - held
      - locks
      - permits
      - waiters
    Clock:
      type: object
      required:
      - now
      properties:
        now:
          $ref: '#/components/schemas/Timestamp'
    Conflict:
      allOf:
      - $ref: '#/components/schemas/Status'
      - type: object
        required:
        - cause
        properties:
          cause:
            $ref: '#/components/schemas/Cause'
    Counts:
      type: object
      required:
      - shared
      - exclusive
      properties:
        shared:
          type: integer
          format: int64
          minimum: 0
        exclusive:
          type: integer
          format: int64
          minimum: 0
    CountsByType:
      type: object
      required:
      - featureData
      - observationModification
      - observationDeletion
      - observationCreation
      properties:
        featureData:
          $ref: '#/components/schemas/Counts'
        observationModification:
          $ref: '#/components/schemas/Counts'
        observationDeletion:
          $ref: '#/components/schemas/Counts'
        observationCreation:
          $ref: '#/components/schemas/Counts'
    DatasetId:
      type: integer
      format: int64
      description: A dataset's numeric id. In a body it may also be a string of digits.
      examples:
      - 42
      maximum: 9223372036854775807
      minimum: 0
    DatasetList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/DatasetId'
      examples:
      - data:
        - 42
    Datasets:
      type: object
      required:
      - datasetIds
      properties:
        datasetIds:
          type: array
          items:
            $ref: '#/components/schemas/DatasetId'
          description: Repeated ids count once.
          maxItems: 50000
      additionalProperties: false
      examples:
      - datasetIds:
        - 42
        - 43
    DeadJob:
      type: object
      required:
      - tokenName
      properties:
        tokenName:
          $ref: '#/components/schemas/Name'
        process:
          $ref: '#/components/schemas/ProcessName'
          description: If omitted, the locks of every process of `tokenName` are released.
        seenAt:
          $ref: '#/components/schemas/Timestamp'
          description: |-
            Release only the locks granted at or before this time. Pass the `lastActiveAt` from the list
            of processes.
      additionalProperties: false
      examples:
      - process: job-1
        tokenName: importer
    ErrorDetail:
      type: object
      required:
      - reason
      - message
      - location
      properties:
        reason:
          $ref: '#/components/schemas/Reason'
        message:
          type: string
        location:
          type:
          - string
          - 'null'
          description: The name of the invalid parameter or field.
    ErrorReply:
      type: object
      required:
      - error
      properties:
        error:
          $ref: '#/components/schemas/Problem'
    FeatureId:
      type: string
      description: A feature's id, compared byte for byte. A JSON integer is converted to its decimal digits.
      examples:
      - well-7
      maxLength: 255
      minLength: 1
      pattern: ^[^\x00-\x1F\x7F-\x9F]+$
    FeatureLock:
      type: object
      required:
      - featureId
      - mode
      - expiresAt
      - fencingToken
      - renewed
      properties:
        featureId:
          $ref: '#/components/schemas/FeatureId'
        type:
          $ref: '#/components/schemas/LockType'
          description: Present for a lock, and absent for a write permit.
        operation:
          $ref: '#/components/schemas/Operation'
          description: Present for a write permit, and absent for a lock.
        mode:
          $ref: '#/components/schemas/Mode'
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
        fencingToken:
          $ref: '#/components/schemas/FencingToken'
        renewed:
          type: boolean
          description: |-
            Whether the process already held the lock. If this is true for an acquire that is not a
            retry, two executions are using the same process name.
      examples:
      - expiresAt: '2027-01-02T16:52:34.968+00:00'
        featureId: well-7
        fencingToken: 1798906954968001
        mode: shared
        renewed: false
        type: featureData
    FeatureLockList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/FeatureLock'
      examples:
      - data:
        - expiresAt: '2027-01-02T16:52:34.968+00:00'
          featureId: well-7
          fencingToken: 1798906954968001
          mode: shared
          renewed: false
          type: featureData
    FeatureOperations:
      type: object
      required:
      - featureId
      - operations
      properties:
        featureId:
          $ref: '#/components/schemas/FeatureId'
        operations:
          $ref: '#/components/schemas/VerdictsByOperation'
    FeaturePrefix:
      type: string
      description: |-
        Restricts an application token to the feature ids that start with it, compared byte for
        byte.
      examples:
      - survey/
      maxLength: 255
      minLength: 1
      pattern: ^[^\x00-\x1F\x7F-\x9F]+$
    FeatureProcess:
      type: object
      description: A process that holds live locks or write permits. Its features are not identified.
      required:
      - tokenName
      - process
      - features
      - lastActiveAt
      - expiresAt
      properties:
        tokenName:
          $ref: '#/components/schemas/Name'
        process:
          $ref: '#/components/schemas/ProcessName'
        features:
          type: integer
          format: int64
          description: The number of features on which the process holds a lock or a write permit.
          minimum: 1
        lastActiveAt:
          $ref: '#/components/schemas/Timestamp'
          description: The time of the process's last acquire or refresh.
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
      examples:
      - expiresAt: '2027-01-02T16:52:34.968+00:00'
        features: 3
        lastActiveAt: '2027-01-02T16:22:34.968+00:00'
        process: job-1
        tokenName: importer
    FeatureProcessList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/FeatureProcess'
      examples:
      - data:
        - expiresAt: '2027-01-02T16:52:34.968+00:00'
          features: 3
          lastActiveAt: '2027-01-02T16:22:34.968+00:00'
          process: job-1
          tokenName: importer
    FeatureReader:
      type: object
      description: A name that has read rights.
      required:
      - reader
      - allFeatures
      - features
      properties:
        reader:
          $ref: '#/components/schemas/Name'
        allFeatures:
          type: boolean
        features:
          type: integer
          format: int64
          description: The number of features that the reader may read, or 0 if `allFeatures` is true.
          minimum: 0
      examples:
      - allFeatures: false
        features: 3
        reader: alice
    FeatureReaderList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/FeatureReader'
      examples:
      - data:
        - allFeatures: false
          features: 3
          reader: alice
    FeatureRefusal:
      type: object
      required:
      - error
      - conflicts
      properties:
        error:
          $ref: '#/components/schemas/Problem'
        conflicts:
          type: array
          items:
            $ref: '#/components/schemas/Conflict'
    Features:
      type: object
      required:
      - featureIds
      properties:
        featureIds:
          type: array
          items:
            $ref: '#/components/schemas/FeatureId'
          maxItems: 10000
      additionalProperties: false
      examples:
      - featureIds:
        - well-7
    FencingToken:
      type: integer
      format: int64
      description: |-
        A number that is greater than every earlier fencing token of the feature. It is not a
        secret.
      examples:
      - 1798906954968001
      maximum: 9007199254740991
      minimum: 0
    ForceReleaseDatasets:
      type: object
      required:
      - datasetIds
      properties:
        datasetIds:
          type: array
          items:
            $ref: '#/components/schemas/DatasetId'
          description: Repeated ids count once.
          maxItems: 50000
        lockedBy:
          $ref: '#/components/schemas/Name'
          description: The same as the query parameter.
        seenAt:
          $ref: '#/components/schemas/Timestamp'
          description: The same as the query parameter.
      additionalProperties: false
      examples:
      - datasetIds:
        - 42
        - 43
    ForceReleased:
      type: object
      required:
      - released
      - lock
      properties:
        released:
          type: boolean
        lock:
          oneOf:
          - $ref: '#/components/schemas/Lock'
            description: The lock that was released.
          - type: 'null'
      examples:
      - lock:
          agentName: null
          datasetId: 42
          expiresAt: '2027-01-02T16:52:34.968+00:00'
          inPerson: true
          lastActiveAt: '2027-01-02T16:22:34.968+00:00'
          locked: true
          lockedAt: '2027-01-02T16:22:34.968+00:00'
          lockedBy: alice
          personHold:
            expiresAt: '2027-01-02T16:52:34.968+00:00'
            lastActiveAt: '2027-01-02T16:22:34.968+00:00'
            lockedAt: '2027-01-02T16:22:34.968+00:00'
          runHold: null
          runId: null
          stolenAt: null
          stolenFrom: null
        released: true
    ForceReleasedById:
      type: object
      required:
      - data
      properties:
        data:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/ForceReleased'
      examples:
      - data:
          '42':
            lock:
              agentName: null
              datasetId: 42
              expiresAt: '2027-01-02T16:52:34.968+00:00'
              inPerson: true
              lastActiveAt: '2027-01-02T16:22:34.968+00:00'
              locked: true
              lockedAt: '2027-01-02T16:22:34.968+00:00'
              lockedBy: alice
              personHold:
                expiresAt: '2027-01-02T16:52:34.968+00:00'
                lastActiveAt: '2027-01-02T16:22:34.968+00:00'
                lockedAt: '2027-01-02T16:22:34.968+00:00'
              runHold: null
              runId: null
              stolenAt: null
              stolenFrom: null
            released: true
    Health:
      type: object
      required:
      - status
      properties:
        status:
          type: string
          examples:
          - ok
    Held:
      type: object
      description: |-
        Who holds a dataset, relative to `username`. That user may commit if neither `heldByOther` nor
        `heldByOwnRun` is true.
      required:
      - held
      - heldByOther
      - heldByOwnRun
      properties:
        held:
          type: boolean
        heldByOther:
          type: boolean
          description: Whether a name other than `username` holds the lock.
        heldByOwnRun:
          type: boolean
          description: Whether a run holds the lock under `username`, other than the run that the request selects.
    HoldKind:
      type: string
      description: |-
        `person` selects only the person's hold. `job` selects only the run's hold, for a job that
        has no `runId`.
      enum:
      - person
      - job
    HoldTimes:
      type: object
      description: |-
        The times of one live hold. `lockedAt` is its last acquire. `lastActiveAt` is its last acquire or
        refresh, less the refresh's `idleSeconds`.
      required:
      - lockedAt
      - lastActiveAt
      - expiresAt
      properties:
        lockedAt:
          $ref: '#/components/schemas/Timestamp'
        lastActiveAt:
          $ref: '#/components/schemas/Timestamp'
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
      examples:
      - expiresAt: '2027-01-02T16:52:34.968+00:00'
        lastActiveAt: '2027-01-02T16:22:34.968+00:00'
        lockedAt: '2027-01-02T16:22:34.968+00:00'
    HolderKind:
      type: string
      description: '`person` matches locks that have a `personHold`, and `job` those that have a `runHold`.'
      enum:
      - person
      - job
    IdleSeconds:
      type: integer
      format: int64
      description: |-
        How many seconds ago the holder was last active. The hold's `lastActiveAt` becomes that time,
        unless it is already later. The lease still starts now.
      examples:
      - 20
      minimum: 0
    Limit:
      type: integer
      format: int64
      description: The maximum number of entries in a page.
      examples:
      - 100
      maximum: 50000
      minimum: 1
    Lock:
      type: object
      description: |-
        A dataset's curation lock. On a free dataset, `locked` and `inPerson` are false and the lock's
        other fields are null.

        A lock has up to two holds under the name `lockedBy`, each with its own lease: the person's, and
        one batch run's. `personHold` and `runHold` have the times of each while it is live, and the
        lock's own `lockedAt`, `lastActiveAt` and `expiresAt` are the later of the two. `runId` and
        `agentName` describe the run's hold. `stolenFrom` and `stolenAt` are set if the holder stole the
        lock.
      required:
      - datasetId
      - locked
      - lockedBy
      - lockedAt
      - lastActiveAt
      - expiresAt
      - stolenFrom
      - stolenAt
      - runId
      - agentName
      - inPerson
      - personHold
      - runHold
      properties:
        datasetId:
          $ref: '#/components/schemas/DatasetId'
        locked:
          type: boolean
        lockedBy:
          oneOf:
          - $ref: '#/components/schemas/Name'
          - type: 'null'
        lockedAt:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
          - type: 'null'
        lastActiveAt:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
          - type: 'null'
        expiresAt:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
          - type: 'null'
        stolenFrom:
          oneOf:
          - $ref: '#/components/schemas/Name'
          - type: 'null'
        stolenAt:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
          - type: 'null'
        runId:
          oneOf:
          - $ref: '#/components/schemas/RunId'
          - type: 'null'
        agentName:
          oneOf:
          - $ref: '#/components/schemas/Name'
          - type: 'null'
        inPerson:
          type: boolean
          description: Whether the person's hold is live. A run may hold the lock at the same time.
        personHold:
          oneOf:
          - $ref: '#/components/schemas/HoldTimes'
          - type: 'null'
        runHold:
          oneOf:
          - $ref: '#/components/schemas/HoldTimes'
          - type: 'null'
      examples:
      - agentName: null
        datasetId: 42
        expiresAt: '2027-01-02T16:52:34.968+00:00'
        inPerson: true
        lastActiveAt: '2027-01-02T16:22:34.968+00:00'
        locked: true
        lockedAt: '2027-01-02T16:22:34.968+00:00'
        lockedBy: alice
        personHold:
          expiresAt: '2027-01-02T16:52:34.968+00:00'
          lastActiveAt: '2027-01-02T16:22:34.968+00:00'
          lockedAt: '2027-01-02T16:22:34.968+00:00'
        runHold: null
        runId: null
        stolenAt: null
        stolenFrom: null
    LockList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/Lock'
      examples:
      - data:
        - agentName: null
          datasetId: 42
          expiresAt: '2027-01-02T16:52:34.968+00:00'
          inPerson: true
          lastActiveAt: '2027-01-02T16:22:34.968+00:00'
          locked: true
          lockedAt: '2027-01-02T16:22:34.968+00:00'
          lockedBy: alice
          personHold:
            expiresAt: '2027-01-02T16:52:34.968+00:00'
            lastActiveAt: '2027-01-02T16:22:34.968+00:00'
            lockedAt: '2027-01-02T16:22:34.968+00:00'
          runHold: null
          runId: null
          stolenAt: null
          stolenFrom: null
    LockRef:
      type: object
      description: |-
        Identifies a held lock or write permit. An entry of an acquire's request or response is accepted
        unchanged.
      required:
      - featureId
      properties:
        featureId:
          $ref: '#/components/schemas/FeatureId'
        type:
          $ref: '#/components/schemas/LockType'
          description: If both this and `operation` are omitted, all four lock types are selected.
        operation:
          $ref: '#/components/schemas/Operation'
          description: Selects the write permit for this operation.
        fencingToken:
          $ref: '#/components/schemas/FencingToken'
          description: If present, only a lock with this fencing token is selected.
        mode:
          $ref: '#/components/schemas/Mode'
          description: Ignored.
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
          description: Ignored.
        renewed:
          type: boolean
          description: Ignored.
      additionalProperties: false
    LockRefusal:
      allOf:
      - $ref: '#/components/schemas/Lock'
      - type: object
        required:
        - error
        properties:
          error:
            $ref: '#/components/schemas/Problem'
      description: A refusal, with the fields of the dataset's current lock next to `error`.
    LockType:
      type: string
      description: The part of a feature's data that a lock protects from changes.
      enum:
      - featureData
      - observationModification
      - observationDeletion
      - observationCreation
    LockedFeature:
      allOf:
      - $ref: '#/components/schemas/Status'
      - type: object
        required:
        - seenAt
        properties:
          seenAt:
            $ref: '#/components/schemas/Timestamp'
            description: |-
              When the status was read. Pass it to a force-release to release only the locks granted at or
              before this time.
    LockedFeatureList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/LockedFeature'
    LocksById:
      type: object
      required:
      - data
      properties:
        data:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/Lock'
      examples:
      - data:
          '42':
            agentName: null
            datasetId: 42
            expiresAt: '2027-01-02T16:52:34.968+00:00'
            inPerson: true
            lastActiveAt: '2027-01-02T16:22:34.968+00:00'
            locked: true
            lockedAt: '2027-01-02T16:22:34.968+00:00'
            lockedBy: alice
            personHold:
              expiresAt: '2027-01-02T16:52:34.968+00:00'
              lastActiveAt: '2027-01-02T16:22:34.968+00:00'
              lockedAt: '2027-01-02T16:22:34.968+00:00'
            runHold: null
            runId: null
            stolenAt: null
            stolenFrom: null
    LocksLost:
      type: object
      required:
      - error
      - lost
      properties:
        error:
          $ref: '#/components/schemas/Problem'
        lost:
          type: array
          items:
            $ref: '#/components/schemas/LostLock'
    LostLock:
      type: object
      required:
      - featureId
      properties:
        featureId:
          $ref: '#/components/schemas/FeatureId'
        type:
          $ref: '#/components/schemas/LockType'
          description: Present for a lock, and absent for a write permit.
        operation:
          $ref: '#/components/schemas/Operation'
          description: Present for a write permit, and absent for a lock.
    Me:
      type: object
      required:
      - name
      - role
      - roles
      properties:
        name:
          $ref: '#/components/schemas/Name'
        role:
          $ref: '#/components/schemas/Role'
          description: The last element of `roles`.
        roles:
          type: array
          items:
            $ref: '#/components/schemas/Role'
          description: In the order viewer, curator, agent, application, admin. Only a JWT can have several.
    Mode:
      type: string
      description: |-
        Any number of processes may hold `shared` locks on a feature, but an `exclusive` lock
        excludes every other process. `write` requests a write permit for one operation instead of a
        lock.
      enum:
      - shared
      - exclusive
      - write
    Name:
      type: string
      description: |-
        The name of a person, agent or token. It is trimmed and NFC-normalised, then compared
        exactly.
      examples:
      - alice
      maxLength: 255
      minLength: 1
      pattern: ^[^\x00-\x1F\x7F-\x9F]+$
    NewToken:
      allOf:
      - $ref: '#/components/schemas/Token'
      - type: object
        required:
        - token
        properties:
          token:
            type: string
            description: The secret. It is returned only in this response.
            examples:
            - THE-SECRET
    Operation:
      type: string
      description: An operation that an application performs on a feature or its observations.
      enum:
      - readFeature
      - readObservations
      - modifyBaseData
      - modifyCalculationData
      - modifyTypeSpecificData
      - modifySpatialData
      - approveFeature
      - commentFeature
      - deleteFeature
      - createObservation
      - modifyObservation
      - approveObservations
      - commentObservation
      - deleteObservation
    OperationCheck:
      type: object
      required:
      - featureIds
      - operation
      properties:
        featureIds:
          type: array
          items:
            $ref: '#/components/schemas/FeatureId'
          maxItems: 10000
        operation:
          $ref: '#/components/schemas/Operation'
        process:
          $ref: '#/components/schemas/ProcessName'
          description: |-
            The requesting process. Every operation is allowed on a feature that it has locked
            exclusively.
      additionalProperties: false
      examples:
      - featureIds:
        - well-7
        operation: deleteFeature
    Problem:
      type: object
      required:
      - code
      - message
      - errors
      properties:
        code:
          type: integer
          format: int32
          description: The HTTP status.
          maximum: 599
          minimum: 400
        message:
          type: string
          description: A human-readable description of the cause and its remedy. Its wording may change.
        errors:
          type: array
          items:
            $ref: '#/components/schemas/ErrorDetail'
      examples:
      - code: 409
        errors:
        - location: null
          message: dataset 42 is held by alice
          reason: HELD_BY_ANOTHER
        message: dataset 42 is held by alice
    ProcessName:
      type: string
      description: |-
        The name of one execution of a job, compared byte for byte. Each token name has its own
        namespace of processes.
      examples:
      - job-1
      maxLength: 255
      minLength: 1
      pattern: ^[^\x00-\x1F\x7F-\x9F]+$
    ReaderRights:
      type: object
      required:
      - reader
      - allFeatures
      - featureIds
      properties:
        reader:
          $ref: '#/components/schemas/Name'
        allFeatures:
          type: boolean
        featureIds:
          type: array
          items:
            $ref: '#/components/schemas/FeatureId'
          description: Empty if `allFeatures` is true.
      examples:
      - allFeatures: false
        featureIds:
        - well-7
        reader: alice
    Reason:
      type: string
      description: A stable, machine-readable error code.
      enum:
      - INVALID_ARGUMENT
      - UNKNOWN_QUERY_PARAMETER
      - UNAUTHENTICATED
      - FORBIDDEN
      - NOT_FOUND
      - METHOD_NOT_ALLOWED
      - HELD_BY_ANOTHER
      - NOT_HELD
      - FEATURE_LOCKED
      - LOCK_LOST
      - TOO_LARGE
      - INTERNAL
      - OVERLOADED
      - DATABASE_UNAVAILABLE
      - ISSUER_UNAVAILABLE
    RefreshFeatures:
      type: object
      required:
      - process
      - locks
      properties:
        process:
          $ref: '#/components/schemas/ProcessName'
        locks:
          type: array
          items:
            $ref: '#/components/schemas/LockRef'
          description: The entries may refer to at most 10,000 features.
          maxItems: 40000
        ttlMinutes:
          $ref: '#/components/schemas/TtlMinutes'
        ttlSeconds:
          $ref: '#/components/schemas/TtlSeconds'
      additionalProperties: false
      examples:
      - locks:
        - featureId: well-7
        process: job-1
    Refreshed:
      type: object
      required:
      - refreshed
      - lock
      properties:
        refreshed:
          type: boolean
        lock:
          $ref: '#/components/schemas/Lock'
          description: The dataset's current lock, whether or not it was refreshed.
      examples:
      - lock:
          agentName: null
          datasetId: 42
          expiresAt: '2027-01-02T16:52:34.968+00:00'
          inPerson: true
          lastActiveAt: '2027-01-02T16:22:34.968+00:00'
          locked: true
          lockedAt: '2027-01-02T16:22:34.968+00:00'
          lockedBy: alice
          personHold:
            expiresAt: '2027-01-02T16:52:34.968+00:00'
            lastActiveAt: '2027-01-02T16:22:34.968+00:00'
            lockedAt: '2027-01-02T16:22:34.968+00:00'
          runHold: null
          runId: null
          stolenAt: null
          stolenFrom: null
        refreshed: true
    RefreshedById:
      type: object
      required:
      - data
      properties:
        data:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/Refreshed'
      examples:
      - data:
          '42':
            lock:
              agentName: null
              datasetId: 42
              expiresAt: '2027-01-02T16:52:34.968+00:00'
              inPerson: true
              lastActiveAt: '2027-01-02T16:22:34.968+00:00'
              locked: true
              lockedAt: '2027-01-02T16:22:34.968+00:00'
              lockedBy: alice
              personHold:
                expiresAt: '2027-01-02T16:52:34.968+00:00'
                lastActiveAt: '2027-01-02T16:22:34.968+00:00'
                lockedAt: '2027-01-02T16:22:34.968+00:00'
              runHold: null
              runId: null
              stolenAt: null
              stolenFrom: null
            refreshed: true
    RefusalReason:
      type: string
      enum:
      - heldByAnother
    ReleaseFeatures:
      type: object
      required:
      - process
      properties:
        process:
          $ref: '#/components/schemas/ProcessName'
        locks:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/LockRef'
          description: If omitted, every lock and write permit of the process is released.
          maxItems: 40000
      additionalProperties: false
      examples:
      - locks:
        - featureId: well-7
        process: job-1
    Released:
      type: object
      required:
      - released
      properties:
        released:
          type: boolean
    ReleasedById:
      type: object
      required:
      - data
      properties:
        data:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/WasReleased'
      examples:
      - data:
          '42': true
    ReleasedCount:
      type: object
      required:
      - released
      properties:
        released:
          type: integer
          format: int64
          description: How many live locks were released.
          minimum: 0
    RightsChange:
      type: object
      description: 'Pass `featureIds` or `allFeatures: true`, not both.'
      required:
      - reader
      properties:
        reader:
          $ref: '#/components/schemas/Name'
        featureIds:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/FeatureId'
          maxItems: 10000
        allFeatures:
          type: boolean
      additionalProperties: false
      examples:
      - featureIds:
        - well-7
        reader: alice
    Role:
      type: string
      description: What a token may do.
      enum:
      - viewer
      - curator
      - agent
      - application
      - admin
    Run:
      type: object
      description: |-
        A batch run that holds datasets. `runId` and `tokenName` together identify it. `lastActiveAt` and
        `expiresAt` are the latest among its holds. `tokenName` is null for holds that were acquired before
        holdfast recorded it.
      required:
      - runId
      - agentName
      - tokenName
      - datasetCount
      - lastActiveAt
      - expiresAt
      properties:
        runId:
          $ref: '#/components/schemas/RunId'
        agentName:
          oneOf:
          - $ref: '#/components/schemas/Name'
          - type: 'null'
        tokenName:
          oneOf:
          - $ref: '#/components/schemas/Name'
          - type: 'null'
        datasetCount:
          type: integer
          format: int64
          minimum: 1
        lastActiveAt:
          $ref: '#/components/schemas/Timestamp'
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
      examples:
      - agentName: tagger
        datasetCount: 250
        expiresAt: '2027-01-02T16:52:34.968+00:00'
        lastActiveAt: '2027-01-02T16:22:34.968+00:00'
        runId: run-2027-01-02
        tokenName: curation-agent
    RunId:
      type: string
      description: The id of one execution of a batch job, compared byte for byte.
      examples:
      - run-2027-01-02
      maxLength: 255
      minLength: 1
      pattern: ^[^\x00-\x1F\x7F-\x9F]+$
    RunList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/Run'
      examples:
      - data:
        - agentName: tagger
          datasetCount: 250
          expiresAt: '2027-01-02T16:52:34.968+00:00'
          lastActiveAt: '2027-01-02T16:22:34.968+00:00'
          runId: run-2027-01-02
          tokenName: curation-agent
    ScopedRole:
      type: string
      description: What a scoped token may do within its scope.
      enum:
      - viewer
      - curator
    ScopedToken:
      type: object
      required:
      - token
      - expiresAt
      properties:
        token:
          type: string
          description: The secret. It is returned only in this response.
          examples:
          - THE-SECRET
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
          description: Earlier than `ttlSeconds` implies if the caller's own token expires first.
    ScopedTokenRequest:
      type: object
      description: '`datasetIds` and `featureIds` may have at most 50,000 ids combined.'
      required:
      - name
      - role
      properties:
        name:
          $ref: '#/components/schemas/Name'
          description: The holder of the locks that the token acquires.
        role:
          $ref: '#/components/schemas/ScopedRole'
        ttlSeconds:
          $ref: '#/components/schemas/TokenTtlSeconds'
        datasetIds:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/DatasetId'
          description: 'Pass this or `allDatasets: true`, not both.'
          maxItems: 50000
        allDatasets:
          type: boolean
        featureIds:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/FeatureId'
          description: The features that the token may read, regardless of the read rights of `name`.
          maxItems: 50000
      additionalProperties: false
      examples:
      - datasetIds:
        - 42
        - 43
        name: alice
        role: curator
    Status:
      type: object
      description: A feature's lock counts. They do not identify the holders.
      required:
      - featureId
      - locked
      - expiresAt
      - writing
      - waiting
      - locks
      properties:
        featureId:
          $ref: '#/components/schemas/FeatureId'
        locked:
          type: boolean
        expiresAt:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
            description: When the feature's last lock expires, unless it is refreshed.
          - type: 'null'
        writing:
          type: boolean
          description: Whether the feature has a live write permit.
        waiting:
          type: integer
          format: int64
          description: The number of requests that are waiting for this feature.
          minimum: 0
        locks:
          $ref: '#/components/schemas/CountsByType'
      examples:
      - expiresAt: null
        featureId: well-7
        locked: false
        locks:
          featureData:
            exclusive: 0
            shared: 0
          observationCreation:
            exclusive: 0
            shared: 0
          observationDeletion:
            exclusive: 0
            shared: 0
          observationModification:
            exclusive: 0
            shared: 0
        waiting: 0
        writing: false
    StatusById:
      type: object
      required:
      - data
      properties:
        data:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/Status'
      examples:
      - data:
          well-7:
            expiresAt: null
            featureId: well-7
            locked: false
            locks:
              featureData:
                exclusive: 0
                shared: 0
              observationCreation:
                exclusive: 0
                shared: 0
              observationDeletion:
                exclusive: 0
                shared: 0
              observationModification:
                exclusive: 0
                shared: 0
            waiting: 0
            writing: false
    Timestamp:
      type: string
      format: date-time
      description: A time on the database's clock, in UTC with millisecond precision.
      examples:
      - '2027-01-02T16:22:34.968+00:00'
    Token:
      type: object
      description: A token's metadata, without its secret.
      required:
      - id
      - name
      - role
      - createdAt
      properties:
        id:
          $ref: '#/components/schemas/TokenId'
        name:
          $ref: '#/components/schemas/Name'
        role:
          $ref: '#/components/schemas/Role'
        createdAt:
          $ref: '#/components/schemas/Timestamp'
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
          description: Omitted if the token never expires.
        featurePrefix:
          $ref: '#/components/schemas/FeaturePrefix'
          description: Omitted if the token may access any feature.
      examples:
      - createdAt: '2027-01-02T16:22:34.968+00:00'
        id: 3
        name: alice
        role: curator
    TokenId:
      type: integer
      format: int64
      description: A token's numeric id. It is not a secret.
      examples:
      - 3
      minimum: 0
    TokenList:
      type: object
      required:
      - data
      properties:
        data:
          type: array
          items:
            $ref: '#/components/schemas/Token'
      examples:
      - data:
        - createdAt: '2027-01-02T16:22:34.968+00:00'
          id: 3
          name: alice
          role: curator
    TokenRequest:
      type: object
      required:
      - name
      - role
      properties:
        name:
          $ref: '#/components/schemas/Name'
          description: Several tokens may share a name, so that they can be rotated.
        role:
          $ref: '#/components/schemas/Role'
        expiresAt:
          $ref: '#/components/schemas/Timestamp'
          description: If omitted, the token is valid until it is revoked.
        featurePrefix:
          $ref: '#/components/schemas/FeaturePrefix'
          description: Restricts an application token to the features whose ids start with this prefix.
      additionalProperties: false
      examples:
      - name: alice
        role: curator
    TokenTtlSeconds:
      type: integer
      format: int64
      description: A scoped token's lifetime in seconds, up to an hour. The default is 15 minutes.
      examples:
      - 900
      maximum: 3600
      minimum: 1
    TtlMinutes:
      type: integer
      format: int64
      description: A lease in minutes, up to 30 days. Zero or less means the default of 30 minutes.
      examples:
      - 30
      maximum: 43200
    TtlSeconds:
      type: integer
      format: int64
      description: A lease in seconds, up to 30 days. Pass this or `ttlMinutes`, not both.
      examples:
      - 90
      maximum: 2592000
      minimum: 1
    Verdict:
      type: object
      required:
      - allowed
      - blockedBy
      - blockedUntil
      properties:
        allowed:
          type: boolean
        blockedBy:
          type: array
          items:
            $ref: '#/components/schemas/LockType'
          description: The types of the live locks that block the operation.
        blockedUntil:
          oneOf:
          - $ref: '#/components/schemas/Timestamp'
            description: |-
              The expiry of the last lock that blocks the operation, or null if it is allowed. The holder
              may release or refresh that lock before then.
          - type: 'null'
      examples:
      - allowed: false
        blockedBy:
        - featureData
        blockedUntil: '2027-01-02T16:52:34.968+00:00'
    VerdictsById:
      type: object
      required:
      - data
      properties:
        data:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/Verdict'
      examples:
      - data:
          well-7:
            allowed: false
            blockedBy:
            - featureData
            blockedUntil: '2027-01-02T16:52:34.968+00:00'
    VerdictsByOperation:
      type: object
      required:
      - readFeature
      - readObservations
      - modifyBaseData
      - modifyCalculationData
      - modifyTypeSpecificData
      - modifySpatialData
      - approveFeature
      - commentFeature
      - deleteFeature
      - createObservation
      - modifyObservation
      - approveObservations
      - commentObservation
      - deleteObservation
      properties:
        readFeature:
          $ref: '#/components/schemas/Verdict'
        readObservations:
          $ref: '#/components/schemas/Verdict'
        modifyBaseData:
          $ref: '#/components/schemas/Verdict'
        modifyCalculationData:
          $ref: '#/components/schemas/Verdict'
        modifyTypeSpecificData:
          $ref: '#/components/schemas/Verdict'
        modifySpatialData:
          $ref: '#/components/schemas/Verdict'
        approveFeature:
          $ref: '#/components/schemas/Verdict'
        commentFeature:
          $ref: '#/components/schemas/Verdict'
        deleteFeature:
          $ref: '#/components/schemas/Verdict'
        createObservation:
          $ref: '#/components/schemas/Verdict'
        modifyObservation:
          $ref: '#/components/schemas/Verdict'
        approveObservations:
          $ref: '#/components/schemas/Verdict'
        commentObservation:
          $ref: '#/components/schemas/Verdict'
        deleteObservation:
          $ref: '#/components/schemas/Verdict'
    WaitSeconds:
      type: integer
      format: int64
      description: How many seconds a request may wait for its locks.
      examples:
      - 10
      maximum: 300
      minimum: 0
    WantedLock:
      type: object
      required:
      - featureId
      - mode
      properties:
        featureId:
          $ref: '#/components/schemas/FeatureId'
        type:
          $ref: '#/components/schemas/LockType'
          description: The lock type. If omitted, all four types are requested. A write permit has none.
        mode:
          $ref: '#/components/schemas/Mode'
        operation:
          $ref: '#/components/schemas/Operation'
          description: |-
            The operation that a write permit allows. Required with the mode `write`, and invalid
            otherwise.
      additionalProperties: false
    WasReleased:
      type: boolean
      description: Whether a lock was released.
      examples:
      - true
    WatchedDatasets:
      type: object
      properties:
        datasetIds:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/DatasetId'
          description: If omitted, every dataset is watched.
          maxItems: 50000
        renewals:
          type: boolean
          description: If false, changes that affect only a lock's timestamps are not sent.
          default: true
        kind:
          $ref: '#/components/schemas/HolderKind'
          description: The same as the query parameter.
      additionalProperties: false
      examples:
      - datasetIds:
        - 42
        - 43
  responses:
    BadRequest:
      description: '`INVALID_ARGUMENT` or `UNKNOWN_QUERY_PARAMETER`'
      headers:
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            INVALID_ARGUMENT:
              value:
                error:
                  code: 400
                  errors:
                  - location: null
                    message: 'ttlMinutes: pass ttlMinutes or ttlSeconds, not both'
                    reason: INVALID_ARGUMENT
                  message: 'ttlMinutes: pass ttlMinutes or ttlSeconds, not both'
            UNKNOWN_QUERY_PARAMETER:
              value:
                error:
                  code: 400
                  errors:
                  - location: null
                    message: unknown query parameter "ttl"; this route has no query parameters
                    reason: UNKNOWN_QUERY_PARAMETER
                  message: unknown query parameter "ttl"; this route has no query parameters
    Forbidden:
      description: '`FORBIDDEN`'
      headers:
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            FORBIDDEN:
              value:
                error:
                  code: 403
                  errors:
                  - location: null
                    message: this token's role is viewer; this route requires admin
                    reason: FORBIDDEN
                  message: this token's role is viewer; this route requires admin
    InternalServerError:
      description: '`INTERNAL`'
      headers:
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            INTERNAL:
              value:
                error:
                  code: 500
                  errors:
                  - location: null
                    message: internal error; the service's log has the details
                    reason: INTERNAL
                  message: internal error; the service's log has the details
    MethodNotAllowed:
      description: '`METHOD_NOT_ALLOWED`'
      headers:
        Allow:
          schema:
            type: string
          description: The methods that the route supports
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            METHOD_NOT_ALLOWED:
              value:
                error:
                  code: 405
                  errors:
                  - location: null
                    message: this route does not support the method PUT
                    reason: METHOD_NOT_ALLOWED
                  message: this route does not support the method PUT
    NotFound:
      description: '`NOT_FOUND`'
      headers:
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            NOT_FOUND:
              value:
                error:
                  code: 404
                  errors:
                  - location: null
                    message: no route matches this path; see /docs for the list
                    reason: NOT_FOUND
                  message: no route matches this path; see /docs for the list
    PayloadTooLarge:
      description: '`TOO_LARGE`'
      headers:
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            TOO_LARGE:
              value:
                error:
                  code: 413
                  errors:
                  - location: null
                    message: the body has at least 5000000 bytes (limit 4 MiB); split the request
                    reason: TOO_LARGE
                  message: the body has at least 5000000 bytes (limit 4 MiB); split the request
    ServiceUnavailable:
      description: '`OVERLOADED` or `DATABASE_UNAVAILABLE` or `ISSUER_UNAVAILABLE`'
      headers:
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        Retry-After:
          schema:
            type: integer
          description: Seconds to wait before retrying
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            DATABASE_UNAVAILABLE:
              value:
                error:
                  code: 503
                  errors:
                  - location: null
                    message: the database is unreachable or does not accept writes
                    reason: DATABASE_UNAVAILABLE
                  message: the database is unreachable or does not accept writes
            ISSUER_UNAVAILABLE:
              value:
                error:
                  code: 503
                  errors:
                  - location: null
                    message: the sign-on issuer's keys cannot be fetched
                    reason: ISSUER_UNAVAILABLE
                  message: the sign-on issuer's keys cannot be fetched
            OVERLOADED:
              value:
                error:
                  code: 503
                  errors:
                  - location: null
                    message: too many queued requests (limit 2048, each for at most 2 s)
                    reason: OVERLOADED
                  message: too many queued requests (limit 2048, each for at most 2 s)
    Unauthorized:
      description: '`UNAUTHENTICATED`'
      headers:
        Cache-Control:
          $ref: '#/components/headers/Cache-Control'
        WWW-Authenticate:
          schema:
            type: string
          description: A `Bearer` challenge
        X-Request-Id:
          $ref: '#/components/headers/X-Request-Id'
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ErrorReply'
          examples:
            UNAUTHENTICATED:
              value:
                error:
                  code: 401
                  errors:
                  - location: null
                    message: 'the header `Authorization: Bearer TOKEN` is required'
                    reason: UNAUTHENTICATED
                  message: 'the header `Authorization: Bearer TOKEN` is required'
  headers:
    Cache-Control:
      schema:
        type: string
      description: '`no-store`'
    X-Request-Id:
      schema:
        type: string
      description: The request's `X-Request-Id` if it has 1 to 128 visible ASCII characters, and otherwise a generated id. A request that sends an id is logged with it.
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: An API token, from `POST /v1/admin/tokens` or `holdfast token create`; a scoped token, from `POST /v1/tokens`; or a JWT from the single sign-on issuer. Any role is accepted unless the operation lists the roles that it requires.
security:
- bearer: []
tags:
- name: curation
  description: Advisory leases on datasets, which can be stolen
- name: features
  description: Shared and exclusive locks on features
- name: admin
  description: Tokens, read rights and force-releases. Requires an admin token.
- name: service
  description: Scoped tokens, the caller, the clock and the service's health
