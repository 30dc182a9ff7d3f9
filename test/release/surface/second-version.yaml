# It makes the version that evert.yaml has run an old one.
include: streams.yaml
joins:
  long-visits: { stream: visits, where: ms > 50, version: 2 }
