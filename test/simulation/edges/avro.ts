// The real avsc, with a cache. Compiling each schema once for all seeds saves much of the time of a run.
import avro from 'avsc';

const compiled = new Map();

function forSchema(json, options) {
  const text = JSON.stringify(json);
  if (!compiled.has(text)) compiled.set(text, avro.Type.forSchema(json, options));
  return compiled.get(text);
}

export default { ...avro, Type: { forSchema } };
