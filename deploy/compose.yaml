# Untested: this has not been run. Postgres, one broker and Evert, to try them on one machine:
#   export EVERT_TOKEN=$(openssl rand -hex 24) POSTGRES_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f deploy/compose.yaml up --build
name: evert
services:
  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?export POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./notes.sql:/docker-entrypoint-initdb.d/notes.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 10s
      retries: 12

  evert:
    build: { context: .., dockerfile: deploy/Dockerfile }
    # With the same host name and data folder, a restarted process takes its parts back at once.
    hostname: evert
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
      kafka: { condition: service_healthy }
    environment:
      DATABASE_URL: postgres://postgres:${POSTGRES_PASSWORD}@postgres/postgres
      KAFKA_BROKERS: kafka:9092
      EVERT_TOKEN: ${EVERT_TOKEN:?export EVERT_TOKEN}
    ports: ["127.0.0.1:7400:7400"]
    volumes:
      - ./evert.yaml:/config/evert.yaml:ro
      - evert:/data

volumes:
  postgres:
  kafka:
  evert:
