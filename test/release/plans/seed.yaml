# The config that writes the seed. Its extra stream stands in for another program that writes a table's topic.
namespace: plans
include: sources.yaml
streams:
  tariff-feed: { schema: tally.avsc, format: json, key: page, partitions: 1, topic: billing.tariffs }
