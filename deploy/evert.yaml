# The config of compose.yaml.
data: /data
log:
  kafka: { brokers: "${KAFKA_BROKERS}" }
server:
  listen: 0.0.0.0:7400
  tokens:
    admin: { token: "${EVERT_TOKEN}", rights: [query, ingest, operate] }
connectors:
  db:
    postgres: ${DATABASE_URL}
    tables:
      notes: { from: public.notes }
indexes:
  notes: { from: notes, fields: { body: text } }
