// A topic's id is only in the later versions of Metadata, whose encoding is the compact one.
import { type Cluster, throwIfFailed } from './cluster.ts';
import { ReplyReader, RequestWriter } from './wire.ts';

const ID_BYTES = 16;

function readTopic(payload: Buffer): { errorCode: number; identity: string } {
  const from = new ReplyReader(payload);
  const varint = (): number => {
    const byte = from.bytes(1)[0]!;
    return byte < 0x80 ? byte : byte - 0x80 + 0x80 * varint();
  };
  const skipString = (): void => void from.bytes(varint() - 1);
  const skipTags = (): void => {
    for (let tags = varint(); tags > 0; tags--) {
      varint();
      from.skip(varint());
    }
  };
  skipTags();
  from.skip(4); // The throttle.
  for (let brokers = varint() - 1; brokers > 0; brokers--) {
    from.skip(4);
    skipString();
    from.skip(4);
    skipString();
    skipTags();
  }
  skipString();
  from.skip(5); // The controller, and the count of one topic.
  const errorCode = from.int16();
  skipString();
  const id = from.bytes(ID_BYTES).toString('base64url');
  from.skip(1);
  return { errorCode, identity: `${id}/${varint() - 1}` };
}

export async function identifyTopic(cluster: Cluster, topic: string): Promise<string> {
  const body = new RequestWriter().byte(0).byte(2).int64(0).int64(0);
  const length = topic.length + 1;
  if (length < 0x80) body.byte(length);
  else body.byte(0x80 | (length & 0x7f)).byte(length >> 7);
  // No tags, no creation, no list of rights, no tags.
  body.utf8(topic).int32(0);
  const read = (payload: Buffer) => ({ reply: readTopic(payload), throttleMs: 0 });
  const { errorCode, identity } = await cluster.askAny((connection) =>
    connection.send({ apiName: 'Metadata', apiKey: 3, apiVersion: 11, body: body.pieces(), read }),
  );
  throwIfFailed(errorCode, topic);
  return identity;
}
