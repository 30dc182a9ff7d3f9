-- Generated rows.
CREATE TABLE users (id int PRIMARY KEY, name text, joined timestamptz);
INSERT INTO users SELECT n, 'user ' || n, '2026-01-01Z' FROM generate_series(1, 2) n;

CREATE TABLE numbers (n int PRIMARY KEY);
INSERT INTO numbers SELECT generate_series(1, 1000);

CREATE TABLE keyless (n int);
