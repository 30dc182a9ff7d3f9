-- Generated rows, enough to put some in every partition.
CREATE TABLE users (id bigint PRIMARY KEY, name text, email text, company_id int, joined timestamptz, score numeric);
INSERT INTO users SELECT n, 'user ' || n, n || '@example.com', n % 2, '2026-01-01Z', n FROM generate_series(1, 8) n;

CREATE TABLE companies (id int PRIMARY KEY, name text, owner_id bigint);
INSERT INTO companies SELECT n, 'company ' || n, n + 1 FROM generate_series(0, 1) n;

CREATE TABLE positions (id int PRIMARY KEY, user_id bigint, title text, started date);
INSERT INTO positions SELECT n, n, 'title ' || n, '2026-01-01' FROM generate_series(1, 4) n;

CREATE TABLE prices (page text, region int, amount numeric, PRIMARY KEY (page, region));
INSERT INTO prices VALUES ('home', 1, 9.5);

CREATE TABLE devices (id uuid PRIMARY KEY, kind text);
INSERT INTO devices VALUES ('00000000-0000-0000-0000-000000000001', 'phone');
