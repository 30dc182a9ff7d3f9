CREATE TABLE profiles (
  id bigint PRIMARY KEY,
  name text NOT NULL,
  headline text,
  title text,
  company text,
  industry text,
  location text
);
