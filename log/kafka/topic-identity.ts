// Asks for a topic's id, which only the flexible versions of Metadata have. kafkajs has none of those.
import { type Cluster, throwIfFailed } from './cluster.ts';
import type { RawRequest } from './connection.ts';
import { FlexibleReader, FlexibleWriter } from './wire.ts';

const ID_BYTES = 16;

interface IdentityReply {
  readonly errorCode: number;
  readonly identity: string;
}

function identityRequest(topic: string): RawRequest<IdentityReply> {
  const body = new FlexibleWriter();
  // An id of zero asks for the topic by its name.
  body.array([topic], (name) => body.int64(0).int64(0).string(name));
  // The broker is to create no topic, and to list no authorized operations.
  body.byte(0).byte(0).noTags();
  const read: RawRequest<IdentityReply>['read'] = (payload) => ({ reply: readIdentity(payload), throttleMs: 0 });
  return { apiName: 'Metadata', apiKey: 3, apiVersion: 11, body: body.pieces(), read };
}

function readIdentity(payload: Buffer): IdentityReply {
  const from = new FlexibleReader(payload);
  from.skip(4); // The throttle time.
  from.array(() => ({ id: from.int32(), host: from.string(), port: from.int32(), rack: from.string() }));
  from.string(); // The cluster's id.
  from.skip(4); // The controller's id.
  from.compactLength(); // There is one topic.
  const errorCode = from.int16();
  from.string(); // The topic's name.
  const id = from.bytes(ID_BYTES).toString('base64url');
  from.skip(1); // Whether the topic is internal.
  const partitions = from.compactLength();
  return { errorCode, identity: `${id}/${partitions}` };
}

/** Returns the topic's id and its number of partitions, with a slash between them. Cuts and ledgers store this text. */
export async function identifyTopic(cluster: Cluster, topic: string): Promise<string> {
  const request = identityRequest(topic);
  const { errorCode, identity } = await cluster.askAny((connection) => connection.send(request));
  throwIfFailed(errorCode, topic);
  return identity;
}
