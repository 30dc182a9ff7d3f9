// avsc itself. It compiles each schema once for all seeds, where a process would do so for each plan.
import avro from 'avsc';

const compiled = new Map();

function forSchema(json, options) {
  const text = JSON.stringify(json);
  if (!compiled.has(text)) compiled.set(text, avro.Type.forSchema(json, options));
  return compiled.get(text);
}

export default { ...avro, Type: { forSchema } };
