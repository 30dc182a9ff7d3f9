import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/** A relay to one broker that can be cut. It rewrites the broker's address in replies, so clients keep to it. */
export async function kafkaProxy(broker) {
  const [host, port] = broker.split(':');
  const sockets = new Set();
  const addressBytes = (somePort) =>
    Buffer.concat([Buffer.from(host), Buffer.from([0, 0, somePort >> 8, somePort & 0xff])]);
  const proxy = {
    isCut: false,
    /** The next request with this API key gets through, and its connection is cut in place of the reply. */
    loseReplyTo: undefined,
    /** Is awaited before each whole request goes on. If it gives true, the connection is cut in place of that. */
    intercept: undefined,
    /** May change each piece of a reply in place. */
    rewrite: undefined,
    cut() {
      proxy.isCut = true;
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer((client) => {
    if (proxy.isCut) return client.destroy();
    const upstream = connect(Number(port), host).setNoDelay(true);
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      socket.on('error', () => undefined).on('close', () => sockets.delete(socket) && other.destroy());
    }
    let isDoomed = false;
    client.setNoDelay(true).on('data', async (chunk) => {
      const apiKey = chunk.length >= 6 && chunk.readInt32BE(0) === chunk.length - 4 ? chunk.readInt16BE(4) : -1;
      if (apiKey === proxy.loseReplyTo) [isDoomed, proxy.loseReplyTo] = [true, undefined];
      if (proxy.intercept && apiKey >= 0 && (await proxy.intercept(apiKey, chunk))) client.destroy();
      else upstream.write(chunk);
    });
    upstream.on('data', (chunk) => {
      if (isDoomed) return client.destroy();
      const at = chunk.indexOf(addressBytes(Number(port)));
      if (at >= 0) addressBytes(server.address().port).copy(chunk, at);
      proxy.rewrite?.(chunk);
      client.write(chunk);
    });
  });
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => {
    proxy.cut();
    server.close();
  });
  return Object.assign(proxy, { address: `${host}:${server.address().port}` });
}
