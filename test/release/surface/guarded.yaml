include: streams.yaml
server:
  tokens:
    reader: { token: a-token-for-this-test, rights: [query] }
