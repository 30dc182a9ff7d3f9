import { connector, newProject } from '../support/project.ts';

const TABLES = `CREATE TABLE companies (id int PRIMARY KEY, name text, parent_id int, code text UNIQUE, unused int);
  CREATE TABLE people (id int PRIMARY KEY, name text, company_id int, code text, unused int);
  CREATE TABLE positions (id int PRIMARY KEY, person_id int, company_id int, pay numeric, title text, unused int)`;
const CONNECTORS = connector({ companies: { partitions: 3 }, people: { partitions: 4 }, positions: { partitions: 5 } });
export const COMPANY = { table: 'companies', on: 'company_id', fields: ['name', 'parent_id'] };

export const newJoined = (kind, joins, more) =>
  newProject(kind, { connectors: CONNECTORS, streams: {}, joins, ...more }, { tables: TABLES });
