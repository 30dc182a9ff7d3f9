# Its check fails, since the table has no primary key.
namespace: unfit
connectors:
  db: { postgres: "${DATABASE_URL}", tables: { keyless: {} } }
