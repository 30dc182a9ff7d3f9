# Untested: this has not been applied to a cluster. It needs your own Postgres, Kafka, OpenSearch and image, and:
#   kubectl create secret generic evert --from-literal=DATABASE_URL=… --from-literal=KAFKA_BROKERS=… \
#     --from-literal=OPENSEARCH_URL=… --from-literal=EVERT_TOKEN=…
apiVersion: v1
kind: ConfigMap
metadata:
  name: evert
data:
  evert.yaml: |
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
    backends:
      # Not SQLite, which only the replica that owns the index could serve.
      search: { opensearch: "${OPENSEARCH_URL}" }
    indexes:
      notes: { from: notes, backend: search, fields: { body: text } }
---
apiVersion: v1
kind: Service
metadata:
  name: evert
spec:
  selector: { app: evert }
  ports:
    - { name: http, port: 7400, targetPort: http }
---
# A pod keeps its name and its disk, so after a restart it gets its tasks back and reads only the tail of its tables.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: evert
spec:
  serviceName: evert
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: evert }
  template:
    metadata:
      labels: { app: evert }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      containers:
        - name: evert
          # Your own registry: no image of Evert is published.
          image: registry.example.com/evert:0.1.0
          args: [run, --log-format, json]
          envFrom:
            - secretRef: { name: evert }
          ports:
            - { name: http, containerPort: 7400 }
          livenessProbe:
            httpGet: { path: /v1/health, port: http }
            initialDelaySeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /v1/ready, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: config
          configMap: { name: evert }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
