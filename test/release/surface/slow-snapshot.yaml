# Its snapshot is still under way when the test looks.
namespace: slow
connectors:
  db: { postgres: "${DATABASE_URL}", snapshotRate: 1, tables: { numbers: { partitions: 1 } } }
