-- The captured tables, with generated rows. Postgres leaves an unchanged bio out of an update, so it needs the mirror.
CREATE TABLE teams (id int PRIMARY KEY, name text);
CREATE TABLE users (id int PRIMARY KEY, name text, team_id int, bio text);
ALTER TABLE users ALTER bio SET STORAGE EXTERNAL;
CREATE TABLE outbox (id serial PRIMARY KEY, type text, payload json);
INSERT INTO teams SELECT n, 'team ' || n FROM generate_series(1, 4) n;
INSERT INTO users SELECT n, 'user ' || n, n % 4 + 1, repeat(md5(n::text), 100) FROM generate_series(1, 20) n;

-- The rest is not captured. It is Postgres's own record, from which the test takes its expected values.
CREATE TABLE user_edits (number serial, op text, id int, before text, after text);
CREATE FUNCTION record_edit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO user_edits (op, id, before, after) VALUES (lower(TG_OP), coalesce(NEW.id, OLD.id), OLD.name, NEW.name);
  RETURN NULL;
END $$;
CREATE TRIGGER record_edit AFTER INSERT OR UPDATE OR DELETE ON users FOR EACH ROW EXECUTE FUNCTION record_edit();

-- A visit keeps the names that its user and their team had at its time.
CREATE TABLE visits (n serial, at timestamptz, "userId" int, page text, ms int, name text, team text);
CREATE FUNCTION visit(user_id int, ms int) RETURNS json LANGUAGE sql AS $$
  INSERT INTO visits (at, "userId", page, ms, name, team)
  SELECT date_trunc('milliseconds', clock_timestamp()), user_id, 'page ' || ms, ms, users.name, teams.name
  FROM (SELECT) one LEFT JOIN users ON users.id = user_id LEFT JOIN teams ON teams.id = users.team_id
  RETURNING json_build_object('n', n, 'at', at, 'userId', "userId", 'page', page, 'ms', ms)
$$;

-- Plays lie in the past, so that the test decides when a window closes and a timer fires.
CREATE TABLE plays (n serial, at timestamptz, "userId" int, game text, ms int, is_late boolean);
CREATE FUNCTION play(minute int, user_id int) RETURNS json LANGUAGE sql AS $$
  INSERT INTO plays (at, "userId", game, ms, is_late)
  SELECT due, user_id, 'game ' || minute % 3, minute * 7 % 100, EXISTS (SELECT FROM plays WHERE at > due + '1 hour')
  FROM (SELECT timestamptz '2026-01-01Z' + minute * interval '1 minute' AS due) one
  RETURNING json_build_object('n', n, 'at', at, 'userId', "userId", 'game', game, 'ms', ms)
$$;
