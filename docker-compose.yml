# This file needs two secrets, in the environment or in a .env file beside this one:
#   printf 'POSTGRES_PASSWORD=%s\nHOLDFAST_ADMIN_TOKEN=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) > .env
services:
  holdfast:
    build: .
    environment:
      DATABASE_URL: postgres://holdfast@postgres/holdfast
      # The password is separate from the URL, so that it needs no percent-encoding.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      HOLDFAST_ADMIN_TOKEN: ${HOLDFAST_ADMIN_TOKEN:?choose an admin token of 32 or more characters}
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: holdfast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # The check uses TCP, because the image's first start runs a temporary server that listens only
      # on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=holdfast]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
